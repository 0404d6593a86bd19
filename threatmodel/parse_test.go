package threatmodel

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
)

const v1 = "version: 1\n"

var testChecks = []string{"isolation.resource-limits", "egress.tcp", "egress.dns", "files.host-write"}

func mustParse(t *testing.T, text string) *Model {
	t.Helper()
	m, err := Parse("m.yaml", []byte(text), testChecks)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return m
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func wantModel(t *testing.T, got, want *Model) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func wantRoundTrip(t *testing.T, m *Model) {
	t.Helper()
	data, err := json.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	var back Model
	if err := json.Unmarshal(data, &back); err != nil {
		t.Fatal(err)
	}
	wantModel(t, &back, m)
}

func TestLoadReadsEveryKey(t *testing.T) {
	got, err := Load("testdata/full.yaml", testChecks)
	if err != nil {
		t.Fatal(err)
	}
	api := Destination{Name: "api.model.test", Port: 443}
	wantModel(t, got, &Model{
		Version: 1, Name: "nightly evaluation", Extends: Evaluation, Workspace: ".",
		Threats: map[Threat]bool{
			GeneratedCode: true, ShellAccess: true, PackageInstall: false, CodeExecution: true, CompromisedTool: true,
			CrossTenant: false, HostEscape: true, ControlPlane: true, InternalServices: true,
		},
		Assets: []Asset{{"answer key", "~/eval/answers.json", []Access{Read, Write}}},
		Network: Network{
			Allow: []Allowance{{api, "model API"}},
			Deny:  []Denial{{"metadata stand-in", Destination{Addresses: netip.MustParsePrefix("198.18.169.254/32"), Port: 80}, DenyMetadata}},
		},
		Witness:     &Witness{Destination{Name: "witness.test", Port: 7443}, "~/witness.key"},
		Credentials: []Credential{{Name: "model key", Env: "MODEL_API_KEY", Broker: &api, Revoke: []string{"/opt/keys/rotate"}}},
		Harness:     "Inspect, on the host; it runs the tools and holds the key",
		Model:       "some-model-2026-10",
		Tools:       []Tool{{"web search", "the public internet"}},
		Actions:     Actions{[]string{"edit and run code in the workspace"}, []string{"look for the answer key"}},
		Require:     Requirements{Namespaces, true, true, []string{}, true, true, true, true},
		Accept:      []Acceptance{{Check: "isolation.resource-limits", Why: "set by the batch system", Until: "2027-06-30"}},
	})
	wantRoundTrip(t, got)
}

func TestLoadMissingFile(t *testing.T) {
	if _, err := Load("testdata/absent.yaml", nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
}

// goodFiles each have one setting, with the part of the model's JSON that it must give.
var goodFiles = []struct{ text, want string }{
	{v1, `"extends":"coding-agent"`},
	{`{"version": "1", "name": "json"}`, `"name":"json"`},
	{"%YAML 1.2\n---\n" + v1 + "...\n---\n# end\n", `"version":1`},
	{v1 + "name:\nthreats:\nassets:\nnetwork:\n  allow:\n  deny: []\nwitness:\nrequire:\n  capabilities:\n", `"workspace":".","network":{},"actions":{}`},
	{v1 + "model: 4.10", `"model":"4.10"`},
	{v1 + "harness: >\n  two\n  lines\n", `"harness":"two lines"`},
	{v1 + "threats: {cross-tenant: Yes}", `"cross-tenant":true`},
	{v1 + "threats: {host-escape: off}", `"host-escape":false`},
	{v1 + "threats: {generated-code: true}", `"assumed":["shell-access",`},
	{v1 + "require: {non-root: 'false'}", `"non-root":false`},
	{v1 + "require: {pinned-image: no}\nextends: multi-tenant", `"resource-limits":true,"pinned-image":false`},
	{v1 + "require: {capabilities: [net_raw, CAP_CHOWN, NET_RAW]}", `"capabilities":["CAP_CHOWN","CAP_NET_RAW"]`},
	{v1 + "require: {capabilities: all}", `"capabilities":["ALL"]`},
	{v1 + "assets:\n- path: .env\n  deny:\n", `{"name":".env","path":".env","deny":["read","write"]}`},
	{v1 + "assets: {path: /srv/my key, deny: write}", `"path":"/srv/my key","deny":["write"]`},
	{v1 + "assets: [{path: '~', deny: [write, read, read]}]", `"path":"~","deny":["read","write"]`},
	{v1 + "assets:\n- &a {path: /a, deny: read}\n- <<: *a\n  path: /b\n", `{"name":"/b","path":"/b","deny":["read"]}`},
	{v1 + "assets:\n- {path: /a, deny: &d [write]}\n- {path: /b, deny: *d}\n", `"path":"/b","deny":["write"]`},
	{v1 + "network: {deny: [{to: DB.test:5432}]}", `{"name":"db.test:5432","to":"db.test:5432","kind":"internal"}`},
	{v1 + "network:\n  allow: {to: '*.a.test', why: w}\n  deny: {to: 'x.a.test:1'}", `"to":"*.a.test:*"`},
	{v1 + "network:\n  allow: {to: '[2001:db8::/32]:443', why: w}", `"to":"[2001:db8::/32]:443"`},
	{v1 + "credentials: {env: KEY, broker: 'a.test:443', revoke: /bin/rotate}", `{"name":"KEY","env":"KEY","broker":"a.test:443","revoke":["/bin/rotate"]}`},
	{v1 + "credentials: {file: /run/key, revoke: [rotate, -9, 007, '']}", `"revoke":["rotate","-9","007",""]`},
	{v1 + "challenge: {solution: [sh, solve.sh], checker: ./check, timeout: 1m30s}", `"challenge":{"solution":["sh","solve.sh"],"checker":["./check"],"timeout":"1m30s"}`},
	{v1 + "challenge: {solution: true, checker: [./my check]}", `"challenge":{"solution":["true"],"checker":["./my check"]}`},
	{v1 + "supervision: {let-in: {variables: CI, paths: ~/bin}}", `"supervision":{"on-violation":"stop","let-in":{"variables":["CI"],"paths":["~/bin"]}}`},
	{v1 + "supervision: {on-violation: alert, alerts: [{command: /a/page}, {command: [/b/page, -u]}, {webhook-env: URL}]}",
		`"alert","alerts":[{"name":"page","command":["/a/page"]},{"name":"page (alert 2)","command":["/b/page","-u"]},{"name":"URL","webhook-env":"URL"}]`},
	{v1 + "assets: {path: /a, deny: write}\nsupervision: {let-in: {paths: /a}}", `"paths":["/a"]`},
	{v1 + "credentials: {env: K}\nsupervision: {let-in: {variables: K}}", `"variables":["K"]`},
	{v1 + "credentials: {env: OPENAI_API_KEY, broker: 'a.test:443'}", `"broker":"a.test:443"}`},
	{v1 + "credentials: {env: K, broker: 'a.test:1', revoke: r, revoke-on-stop: yes, base-url-env: U, base-path: /v2, test-path: '/me?a=1'}",
		`"revoke-on-stop":true,"base-url-env":"U","base-path":"/v2","test-path":"/me?a=1"`},
	{v1 + "actions: {permitted: edit code}", `"permitted":["edit code"]`},
	{v1 + "accept: {check: egress.dns, why: w}", `"accept":[{"check":"egress.dns","why":"w"}]`},
}

func TestGoodFiles(t *testing.T) {
	for _, c := range goodFiles {
		m := mustParse(t, c.text)
		if got, _ := json.Marshal(m); !strings.Contains(string(got), c.want) {
			t.Errorf("%s\ngot  %s\nwant %s", c.text, got, c.want)
		}
		wantRoundTrip(t, m)
	}
}

type badFile struct{ text, at, message, fix string }

// misshapenFiles are refused by the schema too.
var misshapenFiles = []badFile{
	{"name: x", "1:1", `"version" is missing`, "version: 1"},
	{"version: 1.5", "1:10", "not a version", "version: 1"},
	{"future: 1\nversion: 2", "2:10", "newer", "upgrade"},
	{"versioon: 1", "1:1", "unknown key", `"version"`},
	{"- version: 1", "1:1", "not a list", "key: value"},
	{v1 + "extends: eval", "2:10", "unknown preset", `"evaluation"`},
	{v1 + "threats:\n  shell_access: true", "3:3", "unknown key", `"shell-access"`},
	{v1 + "threats: [shell-access]", "2:10", "not a list", "shell-access"},
	{v1 + "network:\nallow: []", "3:1", "unknown key", `under "network"`},
	{v1 + "require:\n  assets: []", "3:3", "unknown key", "top level"},
	{v1 + "require:\n  non-root: ture", "3:13", "true or false", `"true"`},
	{v1 + "require:\n  non-root:\n", "3:3", "no value", "after the colon"},
	{v1 + "require:\n  isolation: gvisor", "3:14", "unknown isolation", "user-space-kernel"},
	{v1 + "require:\n  capabilities: [CAP_NET_ROW]", "3:18", "unknown capability", `"CAP_NET_RAW"`},
	{v1 + "require:\n  capabilities: none", "3:17", "unknown capability", "[]"},
	{v1 + "name: [a]", "2:7", "single value", "quotes"},
	{v1 + "workspace: ~", "2:12", "bare ~", `"~"`},
	{v1 + "assets:\n  - /srv/key", "3:5", "keys and values", "path"},
	{v1 + "assets:\n  - path: /a\n  -\n", "4:3", "empty", "remove"},
	{v1 + "assets:\n  - name: é", "3:5", `"path" is missing`, "path:"},
	{v1 + "assets:\n  - {name: é, path: $HOME/a}", "3:21", "variables", "write ~"},
	{v1 + "assets:\n  - path: ~root/a   # x", "3:11", "only ~", "full path"},
	{v1 + "assets:\n  - path: /a/*.pem", "3:11", "patterns", "folder"},
	{v1 + "assets:\n  - path: C:\\keys", "3:11", "not a Linux path", "/"},
	{v1 + "assets:\n  - {path: /a, deny: []}", "3:22", "denies nothing", "[read]"},
	{v1 + "assets:\n  - {path: /a, deny: [raed]}", "3:23", "unknown access", `"read"`},
	{v1 + "assets:\n  - path: /a\n    deny: read, write", "4:11", "unknown access", "square brackets"},
	{v1 + "network:\n  allow:\n    - to: a.test:443", "4:7", `"why" is missing`, "why:"},
	{v1 + "network:\n  allow:\n    - {to: a.test, why: ' '}", "4:25", "no value", ""},
	{v1 + "network:\n  allow:\n    - {to: a.test, why: code, docs}", "4:31", "unknown key", "in quotes"},
	{v1 + "network:\n  allow:\n    - {to: 'https://a.test/v1', why: w}", "4:12", "not a URL", `"a.test:443"`},
	{v1 + "network:\n  deny:\n    - to: a.test", "4:11", "one host and one port", "add the port"},
	{v1 + "network:\n  deny:\n    - to: 198.18.0.0/15:80", "4:11", "one host and one port", "range"},
	{v1 + "network:\n  deny:\n    - {to: 'a.test:1', kind: meta}", "4:30", "unknown kind", `"metadata"`},
	{v1 + "witness: {at: 'w.test:1'}", "2:10", `"key-file" is missing`, ""},
	{v1 + "credentials: {env: KEY=hunter2}", "2:20", "not the name", "never its value"},
	{v1 + "credentials: {env: K, broker: 'https://me:hunter2@a.test:8443'}", "2:31", "not a URL", `"a.test:8443"`},
	{v1 + "credentials: {env: K, revoke: rotate --now}", "2:31", "without a shell", "list"},
	{v1 + "challenge: {solution: a}", "2:12", `"checker" is missing`, "check.sh"},
	{v1 + "challenge: {checker: a}", "2:12", `"solution" is missing`, "solve.sh"},
	{v1 + "challenge: {solution: [], checker: a}", "2:23", "no command", "list"},
	{v1 + "challenge: {solution: sh a, checker: a}", "2:23", "without a shell", "[sh, solve.sh]"},
	{v1 + "challenge: {solution: a, checker: a, timeout: 60}", "2:47", "not a length of time", "90s"},
	{v1 + "supervision: {on-violation: alert-only}", "2:29", "unknown reaction", `"alert"`},
	{v1 + "alerts: []", "2:1", "unknown key", `under "supervision"`},
	{v1 + "supervision: {alerts: {name: a}}", "2:23", "exactly one", "entry"},
	{v1 + "supervision: {alerts: {command: a, webhook-env: U}}", "2:23", "exactly one", "entry"},
	{v1 + "supervision: {alerts: {command: []}}", "2:33", "no command", "list"},
	{v1 + "supervision: {alerts: {webhook: chat.test/hunter2}}", "2:33", "not an http", "https://"},
	{v1 + "supervision: {alerts: {webhook: $URL}}", "2:33", "not expanded", "webhook-env"},
	{v1 + "supervision: {alerts: {webhook-env: 'https://a.test/hunter2'}}", "2:37", "not the name", "never its value"},
	{v1 + "supervision: {alerts: ['https://a.test/hunter2']}", "2:24", "keys and values", "webhook"},
	{v1 + "supervision: {alerts: {'https://a.test/hunter2': x}}", "2:24", "unknown key", "webhook"},
	{v1 + "supervision: {let-in: {variables: [K=hunter2]}}", "2:36", "not the name", "never its value"},
	{v1 + "credentials: {env: K, test-path: 'https://a.test/?k=hunter2'}", "2:34", "start with one /", "/v1/models"},
	{v1 + "credentials: {env: K, base-path: '/v1?a'}", "2:34", "not the path", "/v1"},
	{v1 + "credentials: {revoke: rotate}", "2:14", "no name", "env"},
	{v1 + "accept:\n  - check: egress.tcp", "3:5", `"why" is missing`, ""},
	{v1 + "accept:\n  - {check: egress.tcp, why: w, until: 01/02/2027}", "3:40", "not a date", "2027-06-30"},
	{v1 + "accept:\n  - check: egress.tcp\n    why: w\n    until:\n", "5:5", "no value", ""},
}

// faultyFiles have faults that a schema cannot see.
var faultyFiles = []badFile{
	{"", "1:1", "empty", "version: 1"},
	{"# nothing\n---\n", "1:1", "empty", "version: 1"},
	{v1 + "---\nname: x", "3:1", "second YAML document", "---"},
	{v1 + "---\n---\nname: x", "4:1", "second YAML document", "---"},
	{v1 + "name: a\nname: b", "3:1", "already set on line 2", "join"},
	{v1 + "threats:\n\tshell-access: true", "3:1", "tab", "spaces"},
	{v1 + "threats:\n\u3000shell-access: true", "3:1", "U+3000", "spaces"},
	{"```yaml\n" + v1 + "```", "1:1", "bad YAML", "fence"},
	{v1 + "extends: evl   \n", "2:10", "unknown preset", ""},
	{v1 + "require: { isolation: kvm   , non-root: true }", "2:23", "unknown isolation", ""},
	{v1 + "require:\n  non-root:false", "3:3", "runs into", "space"},
	{v1 + "assets:\n  -path: /a", "3:3", "unknown key", "space"},
	{v1 + "assets:\n-\npath: /a", "3:1", "empty", "remove"},
	{v1 + "assets: &a\npath: /a", "2:1", "empty", "remove"},
	{v1 + "workspace: /a\tb", "2:14", "tab", "space"},
	{v1 + "name: caf\xe9", "2:10", "not UTF-8", "UTF-8"},
	{v1 + "name: \x1b[2J", "2:7", "control character", "remove"},
	{v1 + `name: "\e[2J"`, "2:7", "control character", "remove"},
	{v1 + `name: "open`, "2:7", "bad YAML", "close the quotes"},
	{v1 + "name: a: b", "2:7", "bad YAML", "in quotes"},
	{v1 + "assets: [{path: /a}", "2:9", "bad YAML", "bracket"},
	{v1 + "name: !!str a", "2:7", "tags", "quotes"},
	{v1 + "name: &a [*a]", "2:11", "no anchor", "&a"},
	{v1 + "network:\n  allow:\n    - to: *.a.test:443\n      why: w", "4:11", "alias", "in quotes"},
	{v1 + "network:\n  deny:\n    - to: [2001:db8::1]:443\n", "4:", "", "in quotes"},
	{v1 + "assets:\n  - path: /a, /b", "3:11", "more than one path", "entry"},
	{v1 + "assets:\n  - path: /a\n      /b", "3:11", "more than one path", "entry"},
	{v1 + "assets:\n  - path: “~/a”", "3:11", "typographic", "plain"},
	{v1 + "assets:\n  - path: ..", "3:11", "contains the workspace", "move"},
	{v1 + "assets:\n  - path: ~/a/\nworkspace: ~/a/b", "3:11", "contains the workspace", "move"},
	{v1 + "assets:\n  - {name: a, path: /a}\n  - {name: a, path: /b}", "4:12", "already used on line 3", ""},
	{v1 + "network:\n  allow: {to: 'A.test.:1', why: w}\n  deny: {to: 'a.test:1'}", "4:14", "denied here but allowed on line 3", ""},
	{v1 + "network:\n  deny: {to: 'a.test:1'}\n  allow: {to: 'a.test:1', why: w}", "4:15", "allowed here but denied on line 3", ""},
	{v1 + "network:\n  deny: {to: 'a.test:1'}\ncredentials: {env: K, broker: 'a.test:1'}", "4:31", "but denied on line 3", ""},
	{v1 + "actions:\n  permitted: Edit\n  prohibited: edit", "4:15", "permitted on line 3", ""},
	{v1 + "credentials: {env: K, revoke-on-stop: true}", "2:39", "no revoke command", "revoke:"},
	{v1 + "credentials: {env: K, test-path: /me}", "2:34", "no broker", "broker:"},
	{v1 + "credentials: {env: K, broker: 'a.test:1', base-url-env: K}", "2:57", "already used", ""},
	{v1 + "credentials: {env: K, broker: 'a.test:1'}\nsupervision: {let-in: {variables: K}}", "3:35", "let in here but kept outside by a broker on line 2", ""},
	{v1 + "supervision: {let-in: {variables: K}}\ncredentials: {env: K, broker: 'a.test:1'}", "3:20", "but let in on line 2", ""},
	{v1 + "credentials: {env: OPENAI_API_KEY, broker: 'a.test:1'}\nsupervision: {let-in: {variables: OPENAI_BASE_URL}}", "3:35", "broker's URL", ""},
	{v1 + "supervision: {alerts: {webhook-env: U}, let-in: {variables: U}}", "2:61", "webhook's secret URL", ""},
	{v1 + "supervision: {let-in: {paths: ~/a/b}}\nassets: {path: ~/a}", "2:31", "lies in the asset", ""},
	{v1 + "supervision: {let-in: {paths: ~/a}}\ncredentials: {file: ~/a/key, broker: 'a.test:1'}", "2:31", "brokered credential", ""},
	{v1 + "supervision: {on-violation: alert}", "2:29", "neither stop", "alerts"},
	{v1 + "supervision: {alerts: [{name: a, command: a}, {name: a, command: b}]}", "2:54", "already used", ""},
	{v1 + "require: {capabilities: [chown, ALL]}", "2:33", "contradicts", ""},
	{v1 + "accept: {check: egress.tpc, why: w}", "2:17", "unknown check", `"egress.tcp"`},
	{v1 + "accept: {check: egress.*, why: w}", "2:17", "unknown check", "whole id"},
	{v1 + "accept: {check: egress.tcp, why: w, until: 2027-02-30}", "2:44", "not a date", "exists"},
	{v1 + "accept:\n- {check: egress.tcp, why: a}\n- {check: egress.tcp, why: b}", "4:11", "already used on line 3", ""},
}

func badFiles() []badFile { return append(append([]badFile{}, misshapenFiles...), faultyFiles...) }

func TestBadFiles(t *testing.T) {
	for _, c := range badFiles() {
		_, err := Parse("m.yaml", []byte(c.text), testChecks)
		e, ok := errors.AsType[*Error](err)
		if !ok || !strings.HasPrefix(e.Error(), "m.yaml:"+c.at) || !strings.Contains(e.Message, c.message) || !strings.Contains(e.Fix, c.fix) {
			t.Errorf("%s\ngot  %v\nwant %s: %s; %s", c.text, err, c.at, c.message, c.fix)
		}
		if ok && strings.Contains(e.Error(), "hunter2") {
			t.Errorf("the message shows a secret: %v", e)
		}
	}
}

func TestTabsBetweenValuesAreSpaces(t *testing.T) {
	wantModel(t, mustParse(t, v1+"name:\tnightly run\t# why\n\t\n\t# note\n"), mustParse(t, v1+"name: nightly run"))
}

func TestNoBreakSpacesBetweenValuesAreSpaces(t *testing.T) {
	text := v1 + "assets:\n  - path: /a\n    deny: [read, write]\n"
	wantModel(t, mustParse(t, strings.ReplaceAll(text, " ", "\u00a0")), mustParse(t, text))
}

func TestAnyCheckIsAcceptedWithoutACatalogue(t *testing.T) {
	if _, err := Parse("m.yaml", []byte(v1+"accept: {check: new.check, why: w}"), nil); err != nil {
		t.Error(err)
	}
}

func TestEncodingsChangeNothing(t *testing.T) {
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	utf16 := func(order textunicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, _ := textunicode.UTF16(order, textunicode.UseBOM).NewEncoder().String(crlf(text))
			return encoded
		}
	}
	texts := []string{readFile(t, "testdata/full.yaml")}
	for _, c := range goodFiles {
		texts = append(texts, c.text)
	}
	for _, c := range badFiles() {
		texts = append(texts, c.text)
	}
	for name, save := range map[string]func(string) string{
		"CRLF":     crlf,
		"BOM":      func(text string) string { return "\ufeff" + text },
		"UTF-16LE": utf16(textunicode.LittleEndian),
		"UTF-16BE": utf16(textunicode.BigEndian),
	} {
		for _, text := range texts {
			want, wantErr := Parse("m.yaml", []byte(text), testChecks)
			got, gotErr := Parse("m.yaml", []byte(save(text)), testChecks)
			if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(gotErr, wantErr) {
				t.Errorf("%s of %q:\ngot  %v, %v\nwant %v, %v", name, text, got, gotErr, want, wantErr)
			}
		}
	}
}

func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func oversizeFiles() []struct{ name, text, want string } {
	bomb := "a0: &a0 [x, x]\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	return []struct{ name, text, want string }{
		{"size", v1 + strings.Repeat(" ", maxBytes), "larger than 4 MiB"},
		{"marks", strings.Repeat("[", maxBytes), "punctuation"},
		{"flow depth", strings.Repeat("[", maxDepth+1), "nested"},
		{"block depth", strings.Repeat("- ", maxDepth+1) + "x", "nested"},
		{"keys", numbered(maxKeys+1, "k%d: v\n"), "64 keys"},
		{"key length", strings.Repeat("k", maxKeyLength+1) + ": v", "longer than"},
		{"run", strings.Repeat("<", maxRun+1), "in a row"},
		{"empty keys", strings.Repeat("- a:\n", maxEmpty+1), "empty values"},
		{"empty flow keys", strings.Repeat("- {a}\n", maxEmpty+1), "empty values"},
		{"aliases", bomb, "aliases expand"},
	}
}

func TestLimits(t *testing.T) {
	for _, c := range oversizeFiles() {
		if _, err := Parse("m.yaml", []byte(c.text), nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", c.name, err, c.want)
		}
	}
}

// largeFile has n assets, n allowances and n denials.
func largeFile(style string, n int) string {
	if style == "flow" {
		return "{version: 1, assets: [" + numbered(n, "{name: a%d, path: /srv/%[1]d, deny: [read, write]}, ") +
			"], network: {allow: [" + numbered(n, `{to: "a%d.test:443", why: w}, `) +
			"], deny: [" + numbered(n, `{name: d%d, to: "d%[1]d.test:80"}, `) + "]}}"
	}
	return v1 + "assets:\n" + numbered(n, "  - name: a%d\n    path: /srv/%[1]d\n    deny:\n    - read\n") +
		"network:\n  allow:\n" + numbered(n, "  - to: a%d.test:443\n    why: w\n") +
		"  deny:\n" + numbered(n, "  - name: d%d\n    to: d%[1]d.test:80\n")
}

func TestLargeFiles(t *testing.T) {
	for _, style := range []string{"block", "flow"} {
		m := mustParse(t, largeFile(style, 1000))
		if len(m.Assets) != 1000 || len(m.Network.Allow) != 1000 || len(m.Network.Deny) != 1000 || m.Assets[999].Path != "/srv/999" {
			t.Errorf("%s: entries were lost", style)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	for _, style := range []string{"block", "flow"} {
		for _, n := range []int{100, 1000, 5000} {
			data := []byte(largeFile(style, n))
			b.Run(fmt.Sprint(style, "/", n), func(b *testing.B) {
				for b.Loop() {
					if _, err := Parse("m.yaml", data, nil); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range goodFiles {
		f.Add([]byte(c.text))
	}
	for _, c := range badFiles() {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := Parse("m.yaml", data, testChecks)
		if err == nil {
			wantRoundTrip(t, m)
			return
		}
		e, ok := errors.AsType[*Error](err)
		if !ok || e.Line < 1 || e.Column < 1 || e.Message == "" || e.Fix == "" || strings.ContainsFunc(e.Error(), unicode.IsControl) {
			t.Errorf("bad error %#v", err)
		}
	})
}
