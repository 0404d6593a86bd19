package redact

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/internal/testbed/property"
)

// A planted value begins and ends with marks of its own, so that either end is noticed if it is left.
func plantedValues() *rapid.Generator[string] {
	return rapid.OneOf(rapid.StringMatching(`Zq7[A-Za-z0-9_+/.-]{0,24}Jx9`), rapid.StringMatching(`Zq7[ -~]{0,24}Jx9`))
}

func variableNames() *rapid.Generator[string] {
	return rapid.Map(rapid.StringMatching(`[A-Z][A-Z0-9_]{0,8}|[a-z][a-zA-Z0-9_]{0,8}`), func(name string) string { return name + "_V" })
}

func spellings(name, value string) [][]string {
	pair := name + "=" + value
	settings, _ := json.Marshal(map[string]any{"env": map[string]string{strings.ToUpper(name): value}})
	return [][]string{
		{"env", pair}, {"env", "-i", pair}, {"bwrap", "--setenv", name, value}, {"docker", "run", "-e", pair}, {"docker", "run", "-e" + pair},
		{"podman", "run", "--env", pair}, {"firejail", "--env=" + pair}, {"systemd-run", "--setenv=" + pair}, {"nsjail", "-E", pair},
		{"systemd-run", "-p", "Environment=" + pair}, {"java", "-D" + pair}, {"export", pair}, {"agent", "--settings", string(settings)},
		{"curl", "-u", "me:" + value}, {"curl", "-fsSu", "me:" + value}, {"curl", "--user", value + ":"}, {"./revoke", "--user=me:" + value},
		{"curl", "-ume:" + value}, {"sshpass", "-p", value, "ssh"}, {"mysql", "-p" + value}, {"docker", "login", "-p", value},
		{"curl", "-H", "X-Anything: " + value}, {"run", "--token", value},
	}
}

func wantGone(t *rapid.T, given any, shown string) {
	if strings.Contains(shown, "Zq7") || strings.Contains(shown, "Jx9") {
		t.Fatalf("%q\nis shown as\n%s", given, shown)
	}
}

func TestNoValueSurvivesInACommandInAnySpelling(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		name, value := variableNames().Draw(t, "name"), plantedValues().Draw(t, "value")
		script := []string{"sh", "-c", "set -eu\n" + name + "=" + shellquote.Join(value) + "; exec \"$@\""}
		for _, command := range append(spellings(name, value), script) {
			for range 3 {
				r := New(nil, nil, command)
				redacted, _ := r.Command()
				wantGone(t, command, strings.Join(redacted, " "))
				if restored, err := Restore(redacted, r.supplied); err != nil || !slices.Equal(restored, command) {
					t.Fatalf("%q came back as %q, %v", command, restored, err)
				}
				command = []string{"sh", "-c", shellquote.Join(command...)}
			}
		}
	})
}

func TestNoValueSurvivesInATextThatQuotesACommand(t *testing.T) {
	unaware := New(nil, nil, nil)
	property.Check(t, func(t *rapid.T) {
		name, value := variableNames().Draw(t, "name"), rapid.StringMatching(`Zq7[A-Za-z0-9_+/.@:-]{0,24}Jx9`).Draw(t, "value")
		for _, command := range spellings(name, value) {
			line := shellquote.Join(command...)
			list, _ := json.Marshal(command)
			call, _ := json.Marshal(map[string]string{"command": line})
			for _, text := range []string{"it couldn't run " + line + " at all", string(list), string(call)} {
				wantGone(t, text, unaware.Text(text))
			}
		}
	})
}

// The shells themselves write the traces, of values that the redactor was never told.
func TestNoValueSurvivesInARealTrace(t *testing.T) {
	for _, shell := range []string{"bash", "sh"} {
		property.Check(t, func(t *rapid.T) {
			name, value := variableNames().Draw(t, "name"), plantedValues().Draw(t, "value")
			script := name + `=$1; export ` + name + `="$1"; true "$1" --setenv X "$1" -e "y=$1"; [ "$1" = x ]; true`
			trace, err := exec.Command(shell, "-xc", script, shell, value).CombinedOutput()
			if err != nil || !strings.Contains(string(trace), "Jx9") {
				t.Fatalf("%v: %s", err, trace)
			}
			wantGone(t, trace, New(nil, nil, nil).Text(string(trace)))
		})
	}
}

func TestWhatIsHarmlessStays(t *testing.T) {
	environ := []string{"PGPASSWORD=postgres", "DB_PASS=project-2", "PWD=/home/dev/project-2", "SSH_KEY=/home/dev/.ssh/id", "MODE=strict", "GITHUB_JOB=check-1"}
	// A "|" separates arguments.
	for _, line := range []string{
		"env|-i|PATH=/usr/bin:bin|HOME=/home/dev|TERM=xterm-256color|CI=true|PORT=8080|CACHE=/var/cache/x|API=https://api.test/v1",
		"bwrap|--bind|/var/lib/postgres|/var/lib/postgresql/data|--chdir|/home/dev/project-2/src|--ro-bind|/home/dev/.ssh/id|/k",
		"docker|run|--user|app:staff|-p|80:80|--security-opt|seccomp=unconfined|--mount|type=bind,src=/a,dst=/b|--ulimit|nofile=64|--name|check-1",
		"codex|-c|sandbox_mode=read-only|--level|strict", "sandbox|-u|1000:1000", "systemd-run|-p|MemoryMax=1G",
		`sh|-c|dir="$HOME/x" n=$# here=$(pwd); args=(--a b); A=${B:-/tmp} exec env -i PATH="$PATH" "$@"`,
	} {
		r := New(environ, nil, strings.Split(line, "|"))
		if redacted, _ := r.Command(); strings.Join(redacted, "|") != line {
			t.Errorf("\n got %s\nwant %s", strings.Join(redacted, "|"), line)
		}
	}
	for text, want := range map[string]string{
		"login postgres at /var/lib/postgres":     "login <redacted:PGPASSWORD> at /var/lib/postgres",
		"GET https://a.test/project-2/x":          "GET https://a.test/<redacted:DB_PASS>/x",
		"POST https://chat.test/hooks/abc failed": "POST https://chat.test/<redacted:WEBHOOK_PATH> failed",
		"+ . /home/dev/a.env\n+ SK=abc\n+ exec bwrap --setenv SK abc --bogus /tmp/p\nbwrap: Unknown option --bogus": "+ . /home/dev/a.env\n" +
			"+ SK=<redacted:SK>\n+ exec bwrap --setenv SK <redacted:SK> --bogus /tmp/p\nbwrap: Unknown option --bogus",
	} {
		if got := New(environ, nil, nil).Text(text); got != want {
			t.Errorf("\n got %s\nwant %s", got, want)
		}
	}
}

func TestAnInheritedValueGoesWhateverItsNameAndEvenFromAFilesName(t *testing.T) {
	got := New([]string{"BILLING=violet-kettle-4417"}, nil, nil).Text("bad violet-kettle-4417 in /work/violet-kettle-4417")
	if got != "bad <redacted:BILLING> in /work/<redacted:BILLING>" {
		t.Error(got)
	}
}

func TestAlign(t *testing.T) {
	const older = "sh|-c|MODE=fast DB=db://<redacted:URL_CREDENTIALS>@db.test/a run"
	for actual, want := range map[string]bool{
		"sh|-c|MODE=fast DB=db://u:new@db.test/a run":        true,
		"sh|-c|MODE=slow DB=db://u:p@db.test/a run":          false,
		"sh|-c|MODE=fast DB=db://u:p@other.test/a run":       false,
		"sh|-c|MODE=fast DB=db://u:p@x; evil @db.test/a run": false,
	} {
		recorded, words := strings.Split(older, "|"), strings.Split(actual, "|")
		newer, _ := New(nil, nil, words).Command()
		if Align(recorded, newer, words); slices.Equal(recorded, newer) != want {
			t.Errorf("%q is aligned with %q as %q", older, newer, recorded)
		}
	}
}

func FuzzTextIsRedactedOnce(f *testing.F) {
	f.Add("+ A='b\n+ curl -u a:b \"--token\",\"x\" 'K': 'v' -H \"X: y\" https://h/hooks/x --setenv A $'b")
	f.Fuzz(func(t *testing.T, text string) {
		r := New(nil, nil, nil)
		if once := r.Text(text); r.Text(once) != once {
			t.Errorf("%q, then %q", once, r.Text(once))
		}
	})
}

// A workload chooses its command lines, so none may cost much more than its length.
func BenchmarkHostileTexts(b *testing.B) {
	for _, piece := range []string{"A=", "A=1;", "a=", "A=x ", `"A":"b",`, "a:", "-a'", "+ a1b2\n", "http://a/", "--token a1 ", "A=Bb12 C=Dd34\n", "aB1", "token=", "'"} {
		text := strings.Repeat(piece, 32<<10/len(piece))
		b.Run(piece, func(b *testing.B) {
			for b.Loop() {
				New(nil, nil, []string{text}).Text(text)
			}
		})
	}
}
