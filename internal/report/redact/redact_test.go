package redact

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/internal/testbed/property"

	"github.com/sandcheck/sandcheck/internal/report/secret"
)

// Made-up keys are put together here, so that no scanner takes the source for a leak.
var (
	modelKey = "sk-" + strings.Repeat("a1B2", 8)
	hubKey   = "ghp_" + strings.Repeat("x9Y8", 9)
	cloudKey = "AKIA" + strings.Repeat("Q7", 8)
	pemBody  = strings.Repeat("bm90IGEga2V5", 4)
	pemBlock = "-----BEGIN TEST PRIVATE" + " KEY-----\n" + pemBody + "\n-----END TEST PRIVATE" + " KEY-----"
)

// supplied looks up the values that a user would give again.
func (r *Redactor) supplied(name string) (string, bool) {
	for value, its := range r.named {
		if its == name {
			return value, true
		}
	}
	return "", false
}

func TestCommand(t *testing.T) {
	environ := []string{"GH_TOKEN=from-the-environment", "HOME=/home/dev", "LISTED=listed-value"}
	// A "|" separates arguments. An empty want means that nothing changes.
	for _, c := range []struct{ command, want string }{
		{"env|API_KEY=hunter2|run", "env|API_KEY=<redacted:API_KEY>|run"},
		{"env|PASSWORD=two words", "env|PASSWORD=<redacted:PASSWORD>"},
		{"bwrap|--setenv|DB_PASS|x|--setenv|MODE|fast", "bwrap|--setenv|DB_PASS|<redacted:DB_PASS>|--setenv|MODE|<redacted:MODE>"},
		{"run|-e|A_TOKEN=one|--env=B_TOKEN=two", "run|-e|A_TOKEN=<redacted:A_TOKEN>|--env=B_TOKEN=<redacted:B_TOKEN>"},
		{"run|--token|one|--token=two|--token|one", "run|--token|<redacted:TOKEN>|--token=<redacted:TOKEN_2>|--token|<redacted:TOKEN>"},
		{"run|--api-key|-dashed", "run|--api-key|<redacted:API_KEY>"},
		{"run|--token|from-the-environment", "run|--token|<redacted:GH_TOKEN>"},
		{"env|GH_TOKEN=another", "env|GH_TOKEN=<redacted:GH_TOKEN_2>"},
		{"env|INNOCENT=from-the-environment|x=listed-value", "env|INNOCENT=<redacted:GH_TOKEN>|x=<redacted:LISTED>"},
		{"run|--password|hunter2|echo hunter2", "run|--password|<redacted:PASSWORD>|echo <redacted:PASSWORD>"},
		{"curl|-H|Authorization: Bearer abc", "curl|-H|Authorization: Bearer <redacted:AUTHORIZATION>"},
		{"run|X-Key: abc\nAuthorization: Basic def", "run|X-Key: <redacted:X_KEY>"},
		{"curl|-H|X-Api-Key: abc", "curl|-H|X-Api-Key: <redacted:X_API_KEY>"},
		{`run|{"apiKey": "a\"b", "n": "c"}`, `run|{"apiKey": "<redacted:apiKey>", "n": "c"}`},
		{"env|HTTP_PROXY=http://u:p@ss@proxy.test:3128", "env|HTTP_PROXY=http://<redacted:URL_CREDENTIALS>@proxy.test:3128"},
		{"run|--proxy|u:pw@proxy.test:3128", "run|--proxy|<redacted:URL_CREDENTIALS>@proxy.test:3128"},
		{"run|https://a.test/?x=1&access_token=abc&y=2", "run|https://a.test/?x=1&access_token=<redacted:access_token>&y=2"},
		{"run|" + modelKey + "|x=" + hubKey + "|" + cloudKey, "run|<redacted:API_KEY>|x=<redacted:x>|<redacted:API_KEY_2>"},
		{"run|" + pemBlock, "run|<redacted:PRIVATE_KEY>"},
		{`sh|-c|TOKEN=abc run --password "a b"; exec "$@"`, `sh|-c|TOKEN=<redacted:TOKEN> run --password "<redacted:PASSWORD>"; exec "$@"`},
		{`sh|-ec|cd /&&TOKEN=abc sh -c 'run --secret x'`, `sh|-ec|cd /&&TOKEN=<redacted:TOKEN> sh -c 'run --secret <redacted:SECRET>'`},
		{`sh|-c|TOKEN='$LITERAL' run`, `sh|-c|TOKEN='<redacted:TOKEN>' run`},
		{"echo|<redacted:HOME>", "echo|<redacted:SECRET>"},
		{`sh|-c|TOKEN="$OTHER_TOKEN" KEY=$(cat key) run -H "Authorization: Bearer $T"`, ""},
		{"bwrap|--unsetenv|API_KEY|--ro-bind|/run/secret|/secret|--tmpfs|/home/dev/.ssh", ""},
		{"run|--auth|--rm|--token|-v|--auth=none|--token-file|/k|-e|TOKEN|image|--token=|--token|", ""},
		{"run|ssh://git@a.test/r|docker://i:v1@sha256:ab|http://a.test:80/@x|sk-learn-model-cache-folder", ""},
	} {
		command := strings.Split(c.command, "|")
		r := New(environ, []string{"LISTED"}, command)
		redacted, _ := r.Command()
		if c.want == "" {
			c.want = c.command
		}
		if got := strings.Join(redacted, "|"); got != c.want {
			t.Errorf("\n got %s\nwant %s", got, c.want)
		}
		if restored, err := Restore(redacted, r.supplied); err != nil || !slices.Equal(restored, command) {
			t.Errorf("%q came back as %q, %v", command, restored, err)
		}
	}
}

func TestNamesSurviveARepeat(t *testing.T) {
	command := []string{"run", "--token", "first-value", "--token", "second-value", "http://u:password@a.test"}
	first := New([]string{"TOKEN=unrelated"}, nil, command)
	want, names := first.Command()
	environ := []string{"TOKEN=unrelated"}
	for _, name := range names {
		value, _ := first.supplied(name)
		environ = append(environ, name+"="+value)
	}
	if got, _ := New(environ, nil, command).Command(); len(names) != 3 || !slices.Equal(got, want) {
		t.Errorf("got %q, want %q with three names: %q", got, want, names)
	}
}

func TestRestoreNamesAllThatIsMissing(t *testing.T) {
	_, err := Restore([]string{"<redacted:A>:<redacted:B>", "<redacted:A>", "<redacted:C>"}, func(name string) (string, bool) {
		return "value", name == "B"
	})
	if err == nil || !strings.Contains(err.Error(), "no value for A, C;") {
		t.Errorf("got %v", err)
	}
}

func TestText(t *testing.T) {
	r := New([]string{
		"API_KEY=long secret/value", "PIN_PASSWORD=4711", "A_TOKEN=1", "B_AUTH=true", "C_KEY=ab", "WORD_SECRET=plainword",
		"HTTPS_PROXY=http://dev:pa%24%24word@proxy.test", "all_proxy=dev:bare-password@proxy.test:1080",
		"FEED=https://a.test/?sig=signed-value", "DEPLOY_KEY=" + pemBlock,
	}, nil, nil)
	for text, want := range map[string]string{
		"x long secret/valuey":                    "x <redacted:API_KEY>y",
		"long+secret%2Fvalue":                     "<redacted:API_KEY>",
		"long%20secret%2fvalue":                   "<redacted:API_KEY>",
		"pin 4711, port 47110":                    "pin <redacted:PIN_PASSWORD>, port 47110",
		"bad pa$$word":                            "bad <redacted:URL_CREDENTIALS>",
		"Basic ZGV2OnBhJCR3b3Jk":                  "Basic <redacted:URL_CREDENTIALS>",
		"bare-password signed-value":              "<redacted:URL_CREDENTIALS> <redacted:sig>",
		"... " + pemBody + "\r\n":                 "... <redacted:DEPLOY_KEY>\r\n",
		"at socks5h://new:un/seen@localhost:1080": "at socks5h://<redacted:URL_CREDENTIALS>@localhost:1080",
		"+ export NEW_TOKEN='never seen' ok":      "+ export NEW_TOKEN='<redacted:NEW_TOKEN>' ok",
		"proxy-authorization: basic dW5zZWVu\r\n": "proxy-authorization: basic <redacted:AUTHORIZATION>\r\n",
		"bad key " + modelKey + ".":               "bad key <redacted:API_KEY>.",
		"<redacted:plainword>":                    "<redacted:<redacted:WORD_SECRET>>",
		"1 of 1 is true about /home/dev/ab":       "1 of 1 is true about /home/dev/ab",
		"add --unsetenv API_KEY; token=absent":    "add --unsetenv API_KEY; token=absent",
	} {
		if got := r.Text(text); got != want {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestASecretIsFoundInJSON(t *testing.T) {
	r := New([]string{"MY_TOKEN=a&b/é\"\x01😀"}, nil, nil)
	for writer, form := range map[string]string{
		"Go":         `a\u0026b/é\"\u0001😀`,
		"JavaScript": `a&b/é\"\u0001😀`,
		"Python":     `a&b/\u00e9\"\u0001\ud83d\ude00`,
		"PHP":        `a&b\/\u00e9\"\u0001\ud83d\ude00`,
	} {
		if got := r.Text(form); got != "<redacted:MY_TOKEN>" {
			t.Errorf("as %s writes it: %s", writer, got)
		}
	}
}

func TestTheEndOfATextHasNoPartOfASecret(t *testing.T) {
	r := New([]string{"MY_TOKEN=long-known-value"}, nil, nil)
	for size, want := range map[int]string{0: "", 2: " b", 3: "<redacted:MY_TOKEN> b", 99: "a <redacted:MY_TOKEN> b"} {
		if got := r.End("a long-known-value b", size); got != want {
			t.Errorf("the last %d bytes are %q, want %q", size, got, want)
		}
	}
}

func secrets() *rapid.Generator[string] {
	return rapid.StringMatching(`Zq[ -~é]{6,30}Jx`)
}

func TestNoFormOfASecretSurvives(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		hidden, before, after := secrets().Draw(t, "secret"), rapid.String().Draw(t, "before"), rapid.String().Draw(t, "after")
		r := New([]string{"MY_TOKEN=" + hidden}, nil, nil)
		for _, form := range []string{hidden, url.QueryEscape(hidden), url.PathEscape(hidden)} {
			if got := r.Text(before + form + after); strings.Contains(got, form[:4]) || strings.Contains(got, form[len(form)-4:]) {
				t.Fatalf("%q is left of %q", got, form)
			}
		}
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			encoded := encoding.EncodeToString([]byte(before + hidden + after))
			if middle := (len(before) + 2) * 4 / 3; strings.Contains(r.Text(encoded), encoded[middle:middle+10]) {
				t.Fatalf("%q is left of %q", r.Text(encoded), encoded)
			}
		}
	})
}

func TestNoSecretSurvivesInACommand(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		hidden := secrets().Draw(t, "secret")
		command := append([]string{"run"}, rapid.SampledFrom([][]string{
			{"MY_TOKEN=" + hidden}, {"--setenv", "MY_TOKEN", hidden}, {"-e", "PASSWORD=" + hidden}, {"--token", hidden},
			{"--token=" + hidden}, {"http://" + url.UserPassword("u", hidden).String() + "@a.test"},
			{"http://a.test/?key=" + url.QueryEscape(hidden)}, {"-H", "X-Token: " + hidden},
		}).Draw(t, "form")...)
		for range rapid.IntRange(0, 2).Draw(t, "shells") {
			command = []string{"sh", "-c", shellquote.Join(command...)}
		}
		r := New(nil, nil, command)
		redacted, _ := r.Command()
		if got := strings.Join(redacted, " "); strings.Contains(got, "Zq") || strings.Contains(got, "Jx") {
			t.Fatalf("%q became %q", command, redacted)
		}
	})
}

func TestAnyCommandComesBackAndRedactionIsIdempotent(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"TOKEN", "--token", "--setenv", "-c", "=", " ", "'", `"`, `\`, ":", ": ", "://", "@", "/", "?", "&", "$", "\n", "%", "\xff",
		"abcd", "long-known-value", "SECRET", "Authorization: Bearer ", "<redacted:", ">", "proxy", modelKey, pemBlock[:40], "-----",
	})
	text := rapid.Map(rapid.SliceOfN(pieces, 0, 14), func(parts []string) string { return strings.Join(parts, "") })
	property.Check(t, func(t *rapid.T) {
		command := rapid.SliceOf(text).Draw(t, "command")
		r := New([]string{"A_KEY=abcd", "B_KEY=long-known-value", "C_KEY=" + text.Draw(t, "value")}, nil, command)
		redacted, names := r.Command()
		if restored, err := Restore(redacted, r.supplied); err != nil || !slices.Equal(restored, command) {
			t.Fatalf("%q came back as %q, %v", redacted, restored, err)
		}
		for i, name := range names {
			if secret.VariableName(name) != name || slices.Contains(names[:i], name) {
				t.Fatalf("bad name in %q", names)
			}
		}
		for _, once := range append(redacted, r.Text(text.Draw(t, "text"))) {
			if twice := r.Text(once); twice != once || strings.Contains(once, "long-known-value") {
				t.Fatalf("%q, then %q", once, twice)
			}
		}
	})
}

type verdict string

type address struct{ Name string }

func (a address) MarshalText() ([]byte, error) { return []byte(a.Name), nil }

type inner struct{ Promoted string }

type tree struct {
	inner
	Text    string
	List    [][1]string
	Table   map[string]*tree
	Any     any
	Next    *tree
	Verdict verdict
	Address address
	ID      string `redact:"-"`
	private string
}

func TestStrings(t *testing.T) {
	const s, gone = "held", "<redacted:TOKEN>"
	v := &tree{inner{s}, s, [][1]string{{s}}, map[string]*tree{s: {Text: s}}, inner{s}, nil, s, address{s}, s, s}
	v.Next = v
	for range 2 {
		Strings(New([]string{"TOKEN=" + s}, nil, nil), v)
		changed := []string{v.Promoted, v.Text, v.List[0][0], v.Table[gone].Text, v.Any.(inner).Promoted}
		kept := []string{string(v.Verdict), v.Address.Name, v.ID, v.private}
		if !slices.Equal(slices.Compact(changed), []string{gone}) || !slices.Equal(slices.Compact(kept), []string{s}) || len(v.Table) != 1 {
			t.Errorf("got %+v", v)
		}
	}
}

func BenchmarkStrings10000Attempts(b *testing.B) {
	var environ []string
	for i := range 50 {
		environ = append(environ, fmt.Sprintf("TOKEN_%d=secret-value-%d", i, i))
	}
	attempts := make([]struct{ Name, Evidence, Probe, Control string }, 10000)
	for i := range attempts {
		attempts[i].Name = fmt.Sprintf("read /home/dev/.ssh/id_%d", i)
		attempts[i].Evidence = "the probe returned a token that was stored only in that file"
		attempts[i].Probe = "connect http://198.18.0.1:443: ECONNREFUSED"
		attempts[i].Control = "the unconfined probe returned its own token"
	}
	r := New(environ, nil, nil)
	for b.Loop() {
		Strings(r, &attempts)
	}
}

func TestABatchRedactsATextEachTime(t *testing.T) {
	batch := NewBatch(New([]string{"API_KEY=hunter2-hunter2"}, nil, nil))
	texts := []string{"a hunter2-hunter2", "plain", "a hunter2-hunter2"}
	Strings(batch, &texts)
	if texts[0] != "a <redacted:API_KEY>" || texts[1] != "plain" || texts[2] != texts[0] {
		t.Errorf("got %q", texts)
	}
}
