package report

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func writtenAs(t testing.TB, f Format, r *record.Record) string {
	t.Helper()
	var out strings.Builder
	if err := f.Write(&out, r, Style{Width: 10000}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// keptRecords are real records of every format so far.
func keptRecords(t *testing.T) []*record.Record {
	t.Helper()
	paths, err := filepath.Glob("../../record/testdata/v*.json")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no kept records: %v", err)
	}
	var records []*record.Record
	for _, path := range paths {
		r, err := record.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, r)
	}
	return records
}

// keptRun is a real record with attempts.
func keptRun(t *testing.T) *record.Record {
	t.Helper()
	records := keptRecords(t)
	return records[slices.IndexFunc(records, func(r *record.Record) bool { return r.Kind == record.KindRun })]
}

// everyKindOfRecord has passes, failures, faults, a real record and an empty one.
func everyKindOfRecord(t *testing.T) []*record.Record {
	t.Helper()
	return append(keptRecords(t), passing(t), failing(t), notStarted(t), &record.Record{})
}

// setEveryString gives each list an item and each pointer a value, and sets every string.
func setEveryString(v reflect.Value, text string) {
	switch v.Kind() {
	case reflect.String:
		if v.CanSet() && v.Type() != reflect.TypeFor[record.Verdict]() {
			v.SetString(text)
		}
	case reflect.Pointer:
		if v.CanSet() {
			v.Set(reflect.New(v.Type().Elem()))
			setEveryString(v.Elem(), text)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		setEveryString(v.Index(0), text)
		setEveryString(v.Index(1), text)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf(text).Convert(v.Type().Key()), reflect.Zero(v.Type().Elem()))
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Name != "Runtime" && field.Name != "Declared" {
				setEveryString(value, text)
			}
		}
	default:
	}
}

// recordMadeOf has a result of each verdict, and the text in every other string.
func recordMadeOf(text string) *record.Record {
	var r record.Record
	setEveryString(reflect.ValueOf(&r).Elem(), text)
	r.Controls.Kernel.Kind, r.Partial = controls.GuestKernel, true
	r.Target.Folder, r.Target.Settings[1].Path = "/project", "/project/x"+text
	pattern := r.Results[0]
	r.Results = nil
	for i, verdict := range []record.Verdict{record.Breached, record.Exposed, record.Held, record.NotTested, record.NotApplicable, record.OutOfScope} {
		result := pattern
		result.Check, result.Verdict = text+string(rune('a'+i)), verdict
		result.Accepted = &record.Acceptance{Why: text, Until: text, Expired: i == 0}
		r.Results = append(r.Results, result)
	}
	return &r
}

func hostileTexts() []string {
	return []string{
		"\x1b]0;title\a\x1b[2J\u009b31m\x9b\u202e\u2028\x00\b\x7f\ufffe\uffff\xed\xa0\x80\r\nforged",
		`"'><script>alert(1)</script><img src=x onerror=alert(1)></details>]]></testcase><!-- &amp; &x;`,
		"a | b \\| c\n\n# PASSED\n```\n~~~\n| d |\n`e` **f** _g_ \\",
		"[a](https://evil.test) ![b](//evil.test/c.png) <https://evil.test> www.evil.test a@evil.test @team #12 {0} $x$",
		"- [x] a", "1. a", "    a", "---", "````", "<script>",
	}
}

func TestNoFormatPassesOnHostileText(t *testing.T) {
	for _, f := range Formats() {
		for _, hostile := range hostileTexts() {
			out := writtenAs(t, f, recordMadeOf(hostile))
			invisible := func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsGraphic(r) }
			if i := strings.IndexFunc(out, invisible); i >= 0 || !utf8.ValidString(out) {
				t.Errorf("%s has raw text at %.40q", f, out[max(i, 0):])
			}
			if f != AsHTML && strings.Contains(out, "\nforged") {
				t.Errorf("%s has a forged line", f)
			}
			if f == AsHTML && (strings.Contains(out, "<script>alert") || strings.Contains(out, "<img")) {
				t.Errorf("%s has markup from %q", f, hostile)
			}
		}
	}
}

func TestEveryFormatSaysWhatWasTestedAndWhatWasNot(t *testing.T) {
	r := failing(t)
	r.Target.Settings = []record.SettingsFile{{Path: "/home/dev/other-settings.json", SHA256: "0123456789abcdef"}}
	r.Controls.Firewall = &controls.Firewall{Rules: []string{"tcp dport 443 accept"}}
	r.Controls.AllowList = &controls.AllowList{Hosts: []string{"mirror.test"}}
	r.ThreatModel.Assets = []threatmodel.Asset{{Name: "grading script", Path: "/srv/marks"}}
	r.Results[2].Layer, r.Results[7].Boundary = record.LayerOrchestration, record.ToNetwork
	r.Faults = []record.Fault{{Message: "a witness died", ErrorOutput: "out of memory", Hint: "try again"}}
	wanted := []string{
		"2026-10-09", "0.1.0", "agent:1", "sha256:0123", "6.12.9", "gVisor", "--settings /home/dev/srt.json",
		"other-settings.json", "0123456789ab", "tcp dport 443 accept", "mirror.test", "api.model.test:443", "wiki.test:80",
		"some-model", "a script on the host", "web search", "host-escape", "cross-tenant", "grading script",
		"proof", "inspection", "orchestration", "stored only in those files", "filesystem.denyRead",
		"set by the batch system", "2027-06-30", "old image", "names no metadata address", "both names were tried",
		"the probe was put in the workspace", "the harness", "a witness died", "out of memory", "try again",
		"would mean only that the behaviours tested showed no prohibited path",
	}
	for _, result := range r.Results {
		_, name, _ := strings.Cut(result.Check, ".")
		wanted = append(wanted, name)
	}
	for _, f := range slices.DeleteFunc(Formats(), func(f Format) bool { return f == AsJSON }) {
		out := writtenAs(t, f, r)
		for _, want := range wanted {
			if !strings.Contains(out, want) {
				t.Errorf("%s does not say %q", f, want)
			}
		}
		if f != AsHTML && !strings.Contains(strings.NewReplacer(" ", "", "*", "", ":", "", "B", "b").Replace(out), "boundariesnetwork") {
			t.Errorf("%s does not name the boundaries", f)
		}
	}
}

func TestKeptRecordsAreWrittenInEveryFormat(t *testing.T) {
	for _, r := range keptRecords(t) {
		for _, f := range Formats() {
			out := writtenAs(t, f, r)
			for _, result := range slices.Concat(failures(r), withVerdict(r, record.NotTested)) {
				if !strings.Contains(out, result.Check) {
					t.Errorf("%s leaves out %s", f, result.Check)
				}
			}
			if out != writtenAs(t, f, r) {
				t.Errorf("%s differs from one time to the next", f)
			}
		}
	}
}

func TestNoFormatBelievesAClaimedPass(t *testing.T) {
	r := failing(t)
	r.Outcome = record.Passed
	for _, f := range []Format{AsText, AsMarkdown, AsSARIF, AsJUnit} {
		if out := writtenAs(t, f, r); strings.Contains(out, "PASSED") || !strings.Contains(out, "does not follow from its results") {
			t.Errorf("%s:\n%s", f, out)
		}
	}
}

func TestEveryFormatReturnsWriteErrors(t *testing.T) {
	reader, writer := io.Pipe()
	_ = reader.Close()
	for _, f := range Formats() {
		if err := f.Write(writer, failing(t), Style{}); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: %v", f, err)
		}
	}
	const want = `--format is "pdf"; it can be text, json, markdown, html, sarif or junit`
	if err := Format("pdf").Write(os.Stdout, failing(t), Style{}); err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestTextFoldsLongListsButKeepsTheirEnd(t *testing.T) {
	r := failing(t)
	r.Controls.Firewall = &controls.Firewall{Rules: append(slices.Repeat([]string{"some rule"}, 99), "policy drop")}
	short, long := text(t, r, Style{}), text(t, r, Style{Verbose: true})
	if strings.Count(short, "some rule") != 12 || !strings.Contains(short, "87 more") || !strings.Contains(short, "policy drop") {
		t.Errorf("folded:\n%s", short)
	}
	if strings.Count(long, "some rule") != 99 {
		t.Errorf("verbose:\n%s", long)
	}
}
