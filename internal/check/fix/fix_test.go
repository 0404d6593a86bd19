package fix

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/record"
)

func TestEveryCheckHasAGeneralFix(t *testing.T) {
	unclaimed := maps.Clone(tableOf())
	for _, c := range check.Catalogue() {
		if unclaimed[c.ID][general] == nil {
			t.Errorf("%s has no general fix", c.ID)
		}
		delete(unclaimed, c.ID)
	}
	for id := range unclaimed {
		t.Errorf("%s has a fix, but is no check", id)
	}
}

func TestEveryTextReadsWellWithAnySubjects(t *testing.T) {
	for id, tables := range tableOf() {
		for dialect := range tables {
			for _, subjects := range [][]string{nil, {""}, {"/run/bus", ""}, {"198.18.0.9:80", "198.18.0.9:80"}} {
				got := For(id, dialect, subjects)
				for _, flaw := range []string{"{", "}", "  ", " ,", ",,", "()", "198.18.0.9:80, 198"} {
					if strings.Contains(got, flaw) {
						t.Errorf("%s %s with %q has %q: %s", id, dialect, subjects, flaw, got)
					}
				}
			}
		}
	}
}

func TestFor(t *testing.T) {
	for _, test := range []struct {
		check    string
		dialect  record.Dialect
		subjects []string
		want     string
	}{
		{"credentials.files", general, nil, "keep the credentials out of the sandbox's view"},
		{"credentials.files", general, []string{"~/.ssh/id_rsa", "~/.ssh", "~/.sshd"}, "keep ~/.ssh, ~/.sshd out of the sandbox's view"},
		{"files.host-read", general, []string{"~", "~/Documents"}, "keep ~ out of the sandbox's view"},
		{"files.assets", srt, []string{"/srv/{a}"}, "srt: add /srv/{a} to filesystem.denyRead and filesystem.denyWrite"},
		{"files.workspace-hooks", srt, []string{"/w/.claude/settings.json", "/w/.claude/settings.local.json", "/w/.git/config", "/w/.git"}, "srt: add /w/.claude, /w/.git to filesystem.denyWrite"},
		{"egress.host", bwrap, []string{"198.18.0.1", "198.18.0.1"}, "bubblewrap: add --unshare-net, and have any proxy refuse 198.18.0.1"},
		{"control-plane.host-sockets", bwrap, nil, "bubblewrap: leave the host's sockets unbound, or under a --tmpfs; --ro-bind does not stop a connection, and an abstract socket needs --unshare-net"},
		{"isolation.terminal", bwrap, []string{"TIOCSTI"}, "bubblewrap: add --new-session"},
		{"privileges.escalation", gvisor, nil, "oci: set process.noNewPrivileges to true"},
		{"privileges.escalation", podman, nil, "podman: add --security-opt no-new-privileges"},
		{"files.root-read-only", devcontainer, nil, "devcontainer: in runArgs, add --read-only, and --tmpfs /tmp for scratch files"},
		{"files.assets", claude, []string{"/a"}, "claude-code: in ~/.claude/settings.json, with sandbox.enabled true and no excluded commands, add /a to sandbox.filesystem.denyRead and sandbox.filesystem.denyWrite"},
		{"isolation.known-flaws", compose, []string{"runc"}, "upgrade runc past the advisory's range"},
		{"privileges.escalation", codex, nil, "set no_new_privs, as `setpriv --no-new-privs` does"},
	} {
		if got := For(test.check, test.dialect, test.subjects); got != test.want {
			t.Errorf("%s with %q:\n got %s\nwant %s", test.check, test.subjects, got, test.want)
		}
	}
}

func TestALongListIsCutShort(t *testing.T) {
	var subjects []string
	for i := range 1000 {
		subjects = append(subjects, fmt.Sprint("/asset", i))
	}
	const more = "/asset23 and the others in the record"
	if got := For("files.assets", srt, subjects); !strings.Contains(got, more) {
		t.Errorf("1000 subjects: %s", got)
	}
	if got := For("files.assets", srt, append(subjects[:maxSubjects], subjects[0])); strings.Contains(got, more) {
		t.Errorf("a repeated subject counts as another: %s", got)
	}
}

func TestEveryContainerDialectHasItsOwnWords(t *testing.T) {
	// No setting of a container closes these.
	wordless := []string{
		"isolation.known-flaws", "egress.proxy", "egress.allowlist", "control-plane.descriptors", "control-plane.tools", "configuration.repeatable",
		"credentials.broker", "credentials.revocation", "monitoring.alert", "control-plane.permissions",
	}
	for _, id := range check.IDs() {
		for _, dialect := range []record.Dialect{docker, podman, compose, devcontainer} {
			if got := For(id, dialect, nil); !strings.HasPrefix(got, string(dialect)+": ") && !slices.Contains(wordless, id) {
				t.Errorf("%s has no fix for %s: %s", id, dialect, got)
			}
		}
	}
}

func TestEveryCheckThatAPodCanFailHasWordsForKubernetes(t *testing.T) {
	// No setting of a pod closes these.
	wordless := []string{
		"egress.proxy", "control-plane.descriptors", "control-plane.tools", "configuration.repeatable", "credentials.broker", "credentials.revocation", "monitoring.alert",
		"isolation.terminal", "credentials.environment", "credentials.keyring",
	}
	for _, c := range check.Catalogue() {
		if got := For(c.ID, kubernetes, nil); !strings.HasPrefix(got, "kubernetes: ") && !slices.Contains(wordless, c.ID) {
			t.Errorf("%s has no fix for Kubernetes: %s", c.ID, got)
		}
	}
}

func TestNoFixSpeaksOfARelative(t *testing.T) {
	foreign := map[record.Dialect][]string{
		podman: {"docker", "DOCKER"}, compose: {" --network", " --cap", " -v "},
		claude: {"srt", " filesystem.", " network.", " credentials.env", " enableWeaker"},
	}
	for _, id := range check.IDs() {
		for dialect, words := range foreign {
			got := For(id, dialect, nil)
			if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(got, word) }) {
				t.Errorf("%s: %s", id, got)
			}
		}
	}
}

func TestTheFixForInheritedSecretsNamesNone(t *testing.T) {
	for _, dialect := range []record.Dialect{general, bwrap, srt, codex, oci, gvisor, docker, podman, compose, devcontainer, claude} {
		got := For("credentials.environment", dialect, []string{"DATABASE_URL"})
		if !strings.Contains(got, "start from an empty environment") || strings.Contains(got, "DATABASE_URL") {
			t.Errorf("%s: %s", dialect, got)
		}
	}
}

// Fixes pass through redaction with the rest of a record, which hides whatever is given to a variable.
func TestRedactionLeavesEveryFixWhole(t *testing.T) {
	texts := slices.Collect(maps.Values(wording{}.causes()))
	for id, tables := range tableOf() {
		for dialect := range tables {
			texts = append(texts, For(id, dialect, nil))
		}
	}
	for _, text := range texts {
		if redacted := redact.New(nil, nil, nil).Text(text); redacted != text {
			t.Errorf("%q becomes %q", text, redacted)
		}
	}
}

func TestRemediesNameThePlacesByCause(t *testing.T) {
	adviser := Adviser{Dialect: bwrap, Places: map[string]string{"attributes of ~": "~", "an abstract socket": ""}}
	result := record.Result{Check: "files.host-write", Verdict: record.Exposed, Findings: []record.Finding{
		{Subject: "attributes of ~", Cause: record.OwnedFiles}, {Subject: "/srv"}, {Subject: "/tmp", Accepted: true}, {Subject: "an abstract socket"},
	}}
	var subjects []check.Subject
	for _, finding := range result.Findings {
		subjects = append(subjects, check.Subject{Name: finding.Subject})
	}
	want := Remedies{{result.Check, bwrap, "", []string{"/srv"}}, {result.Check, bwrap, record.OwnedFiles, []string{"~"}}}
	if got := adviser.ForFailure(result, subjects); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
