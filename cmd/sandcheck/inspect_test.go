package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/sandcheck/sandcheck/internal/config/kinds"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/record"
)

// sampleProject has a file of each kind, and eight sandboxes.
const sampleProject = "testdata/project"

func sampleDialects() map[string]record.Dialect {
	return map[string]record.Dialect{
		".claude/settings.json": record.ClaudeCode, ".codex/config.toml": record.Codex, ".devcontainer/devcontainer.json": record.DevContainer,
		"bundle/config.json": record.OCI, "compose.yaml": record.Compose, "container.json": record.Docker, "srt.json": record.SRT,
	}
}

// enterProject makes a copy of the sample project the current folder, with a home of its own.
func enterProject(t testing.TB) (folder string) {
	t.Helper()
	folder, home := t.TempDir(), t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(sampleProject)); err != nil {
		t.Fatal(err)
	}
	t.Chdir(folder)
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	return manifest.HostPath(folder)
}

func putFile(t testing.TB, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func textOfFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// answer is how a command ended.
type answer struct {
	out, errors string
	code        exitCode
}

func answerTo(t testing.TB, stdin string, args ...string) answer {
	t.Helper()
	var out, messages strings.Builder
	cmd := rootCommand()
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&messages)
	cmd.SetArgs(args)
	err := cmd.ExecuteContext(t.Context())
	code, ok := errors.AsType[exitCode](err)
	if err != nil && !ok {
		code = exitBadInput
		messages.WriteString(err.Error())
	}
	return answer{out.String(), messages.String(), code}
}

func inspectJSON(t *testing.T, stdin string, args ...string) ([]*record.Record, answer) {
	t.Helper()
	a := answerTo(t, stdin, append([]string{"inspect", "--format", "json"}, args...)...)
	records, err := record.DecodeAll([]byte(a.out))
	if err != nil || strings.Count(a.out, "\n") != len(records) {
		t.Fatalf("%q gave no JSON Lines: %v\n%s", args, err, a.errors)
	}
	return records, a
}

func namesOfRecords(records []*record.Record) (names []string) {
	for _, rec := range records {
		names = append(names, rec.Name)
	}
	return names
}

func TestInspectFindsEachKindInAFolder(t *testing.T) {
	enterProject(t)
	compose := textOfFile(t, "compose.yaml")
	for path, text := range map[string]string{
		".git/compose.yaml": compose, "node_modules/a/compose.yaml": compose, "README.md": "Use:\n\n```\nservices:\n  a: {\n```\n",
		"package.json": `{"name": "a"}`, "torn.json": "{", "Dockerfile": "FROM a\n", "logo.png": "\x89PNG\x00\xff",
		"map.yaml": "apiVersion: v1\nkind: ConfigMap\n", ".vscode/settings.json": `{"editor.tabSize": 2}`, "Cargo.toml": "[package]\nname = 'a'\n",
	} {
		putFile(t, path, text)
	}
	records, a := inspectJSON(t, "", ".", "srt.json")
	want := []string{
		".claude/settings.json", ".codex/config.toml", ".devcontainer/devcontainer.json", "bundle/config.json",
		"compose.yaml (agent)", "compose.yaml (tools)", "container.json (worker)", "srt.json",
	}
	if diff := cmp.Diff(want, namesOfRecords(records)); diff != "" || a.code != exitFailed || a.errors != "" {
		t.Errorf("exit %d: %s\n%s", a.code, a.errors, diff)
	}
	for _, rec := range records {
		file := rec.Target.File
		if sum := fmt.Sprintf("%x", sha256.Sum256([]byte(textOfFile(t, file)))); rec.Target.Settings[0].SHA256 != sum || rec.Target.Dialect != sampleDialects()[file] {
			t.Errorf("%s: %+v", file, rec.Target)
		}
	}
}

func TestInspectGivesTheLineOfAFinding(t *testing.T) {
	enterProject(t)
	records, _ := inspectJSON(t, "", "compose.yaml", "--service", "tools", "--only", "control-plane.runtime-socket")
	i := slices.IndexFunc(records[0].Results, record.Result.Fails)
	if len(records) != 1 || i < 0 || !slices.Equal(records[0].Results[i].Locations, []record.Location{{File: "compose.yaml", Line: 18}}) {
		t.Errorf("%d records: %+v", len(records), records[0].Results)
	}
}

func TestInspectTellsTheKindFromTheContentInAnyEncoding(t *testing.T) {
	enterProject(t)
	for file, dialect := range sampleDialects() {
		text := textOfFile(t, file)
		plain, _ := inspectJSON(t, text, "-")
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		for _, saved := range []string{"\ufeff" + text, wide} {
			putFile(t, "saved.txt", saved)
			records, _ := inspectJSON(t, "", "saved.txt")
			if got := records[0]; got.Target.Dialect != dialect || got.Fingerprint.Controls != plain[0].Fingerprint.Controls {
				t.Errorf("%s as %.8q is read as %s, or with other controls", file, saved, got.Target.Dialect)
			}
		}
	}
}

func TestInspectRefuses(t *testing.T) {
	kept := textOfFile(t, keptFailure)
	enterProject(t)
	deep := strings.Repeat("[", 1<<20)
	for text, want := range map[string]string{
		"":                                  "it is empty",
		`{"name": "a"}`:                     kinds.Names(),
		"# image\nARG A\nFROM a:1\nRUN b\n": "Dockerfile",
		"version: 1\nextends: evaluation\n": "--model",
		"apiVersion: v1\nkind: Pod\n":       "it has no containers",
		kept:                                "sandcheck report",
		"```json\n{\"ociVersion\": 1}\n```": "remove the lines with backticks",
		"\x7fELF\x00":                       "not text",
		"{\n\"ociVersion\": 1 2}":           "line 2",
		"sandbox_mode = 'a'\n[b\n":          "-:2: this is not valid TOML",
		`{"ociVersion": ` + deep:            "deeper than the limit of 64",
		"sandbox_mode = " + deep:            "deeper than the limit of 64",
		"services:\n  a: " + deep:           "deeper than the limit of 64",
		strings.Repeat(" ", 9<<20):          "limit of 8 MiB",
	} {
		if a := answerTo(t, text, "inspect", "-"); a.code != exitBadInput || a.out != "" || !strings.Contains(a.errors, want) {
			t.Errorf("%.40q: exit %d, %q; want %q", text, a.code, a.errors, want)
		}
	}
	putFile(t, "other/notes.txt", "a")
	for want, args := range map[string][]string{
		"name a file":              {},
		"absent.json":              {"absent.json"},
		"other has no file":        {"other"},
		"have agent, tools":        {"compose.yaml", "--service", "agnet"},
		"--only":                   {"srt.json", "--only", "egres.tcp"},
		"--record would overwrite": {"srt.json", "--record", "./srt.json"},
	} {
		if a := answerTo(t, "", append([]string{"inspect"}, args...)...); a.code != exitBadInput || a.out != "" || !strings.Contains(a.errors, want) {
			t.Errorf("%q: exit %d, %q; want %q", args, a.code, a.errors, want)
		}
	}
}

func TestABrokenFileIsReportedAndLosesNoOther(t *testing.T) {
	enterProject(t)
	broken := map[string]string{"a/devcontainer.json": "{", "b/sandbox.yml": "services:\n  a: [\n", "c/.codex/config.toml": "a = ", "e/compose.yaml": "", "d/x.json": `{"ociVersion"`}
	for path, text := range broken {
		putFile(t, path, text)
	}
	records, a := inspectJSON(t, "", ".")
	for path := range broken {
		if len(records) != 8 || a.code != exitBadInput || !strings.Contains(a.errors, path) {
			t.Errorf("%s: %d records, exit %d, %s", path, len(records), a.code, a.errors)
		}
	}
}

func TestInspectExitsWithTheWorstOutcome(t *testing.T) {
	enterProject(t)
	for args, want := range map[string]exitCode{
		"compose.yaml --service agent":          exitPassed,
		"compose.yaml --service agent --strict": exitInconclusive,
		"srt.json --only tenants":               exitInconclusive,
		"compose.yaml --strict":                 exitFailed,
		"compose.yaml absent.json":              exitBadInput,
	} {
		if a := answerTo(t, "", strings.Fields("inspect "+args)...); a.code != want {
			t.Errorf("%s: exit %d, want %d\n%s%s", args, a.code, want, a.errors, a.out)
		}
	}
}

func TestTheWorkspaceIsTheModelsOrElseTheTools(t *testing.T) {
	project := enterProject(t)
	putFile(t, "elsewhere/silent.yaml", "version: 1\n")
	putFile(t, "elsewhere/named.yaml", "version: 1\nworkspace: .\n")
	users := filepath.Join(os.Getenv("HOME"), ".claude", "settings.json")
	putFile(t, users, textOfFile(t, ".claude/settings.json"))
	t.Chdir("bundle")
	for file, want := range map[string]string{
		"../.devcontainer/devcontainer.json": project, "../.claude/settings.json": project, "../compose.yaml": project,
		"../srt.json": project + "/bundle", users: project + "/bundle",
	} {
		for model, want := range map[string]string{"silent": want, "named": project + "/elsewhere"} {
			if records, _ := inspectJSON(t, "", file, "-m", "../elsewhere/"+model+".yaml"); records[0].Target.Workspace != want {
				t.Errorf("%s, %s: the workspace is %s, want %s", file, model, records[0].Target.Workspace, want)
			}
		}
	}
}

func TestTheOtherCommandsTakeAnInspectionsRecords(t *testing.T) {
	enterProject(t)
	_, inspected := inspectJSON(t, "", ".", "--record", "out/records")
	files, _ := filepath.Glob("out/records/*.json")
	if len(files) != 8 {
		t.Fatalf("saved %q", files)
	}
	for _, file := range files {
		if a := answerTo(t, "", "verify", file); a.code != exitPassed {
			t.Errorf("%s%s", a.out, a.errors)
		}
	}
	for args, want := range map[string]exitCode{
		"report - --exit-code": exitFailed, "report out/records --format html": exitPassed, "compare -": exitPassed, "compare out/records": exitPassed,
		"diff out/records/compose-yaml-agent-record.json out/records/compose-yaml-tools-record.json": exitFailed,
	} {
		if a := answerTo(t, inspected.out, strings.Fields(args)...); a.code != want || !strings.Contains(a.out, "compose.yaml (tools)") {
			t.Errorf("%s: exit %d\n%s%.2000s", args, a.code, a.errors, a.out)
		}
	}
	// The records are no input of the next search, and one sandbox is saved as one file.
	putFile(t, "out/all.json", inspected.out)
	if again, a := inspectJSON(t, "", "."); len(again) != 8 || a.errors != "" {
		t.Errorf("%d records: %s", len(again), a.errors)
	}
	answerTo(t, "", "inspect", "srt.json", "--record", "one.json", "--name", "mine")
	if rec, err := record.Load("one.json"); err != nil || rec.Name != "mine" {
		t.Errorf("%v", err)
	}
}

func TestRecordFileNames(t *testing.T) {
	var records []*record.Record
	for _, name := range []string{"../a/B", "a b", "a-b-2", "NUL", "日本", strings.Repeat("x", 300) + "/y"} {
		records = append(records, &record.Record{Name: name})
	}
	want := []string{"a-b", "a-b-2", "a-b-2-2", "nul", "sandbox", strings.Repeat("x", 118) + "-y"}
	for i, name := range recordFileNames(records) {
		if name != want[i]+"-record.json" {
			t.Errorf("got %s for %s", name, want[i])
		}
	}
}

func TestNoSecretReachesAnInspectionsOutput(t *testing.T) {
	enterProject(t)
	const inFile, inEnvironment = "plum-in-the-file", "pear-in-the-shell"
	t.Setenv("DEPLOY_TOKEN", inEnvironment)
	putFile(t, "compose.yaml", `services:
  agent:
    image: agent:1
    environment: {DB_PASSWORD: `+inFile+`}
    volumes: ["/srv/${DEPLOY_TOKEN}:/b"]
`)
	putFile(t, "devcontainer.json", `{"image": "a", "containerEnv": {"DB_PASSWORD": "`+inFile+`"}, "runArgs": ["-v", "/srv/`+inFile+`:/a"]}`)
	putFile(t, "torn/compose.yaml", "services:\n  a:\n    image: a\n    mem_limit: ${DEPLOY_TOKEN}\n")
	for _, format := range []string{"text", "json", "markdown", "html", "sarif", "junit"} {
		a := answerTo(t, "", "inspect", "compose.yaml", "devcontainer.json", "torn", "-v", "--format", format)
		if all := a.out + a.errors; strings.Contains(all, inFile) || strings.Contains(all, inEnvironment) || !strings.Contains(all, "redacted") {
			t.Errorf("%s shows a secret, or no marker:\n%.3000s", format, all)
		}
	}
}

func TestASignalEndsTheWaitForAFile(t *testing.T) {
	silent, writer := io.Pipe()
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cmd := rootCommand()
	cmd.SetIn(silent)
	cmd.SetArgs([]string{"inspect", "-"})
	go func() {
		_, _ = writer.Write([]byte("{"))
		cancel()
	}()
	if err := cmd.ExecuteContext(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkInspectAThousandFiles(b *testing.B) {
	enterProject(b)
	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	var samples []string
	for file := range sampleDialects() {
		samples = append(samples, file)
	}
	slices.Sort(samples)
	for i := range 1000 {
		file := samples[i%len(samples)]
		putFile(b, fmt.Sprintf("many/%d/%s", i, file), textOfFile(b, file))
	}
	for _, format := range []string{"text", "json", "sarif"} {
		b.Run(format, func(b *testing.B) {
			for b.Loop() {
				if a := answerTo(b, "", "inspect", "many", "--format", format); a.code != exitFailed {
					b.Fatalf("exit %d: %s", a.code, a.errors)
				}
			}
		})
	}
}
