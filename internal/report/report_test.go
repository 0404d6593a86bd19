package report

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/record"
)

func text(t *testing.T, r *record.Record, s Style) string {
	t.Helper()
	var out strings.Builder
	if err := Text(&out, r, s); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestGoldenFiles(t *testing.T) {
	for name, got := range map[string]string{
		"passed":      text(t, passing(t), Style{Width: 80}),
		"failed":      text(t, failing(t), Style{Width: 80}),
		"verbose":     text(t, failing(t), Style{Width: 120, Verbose: true}),
		"stopped":     text(t, stoppedRun(t), Style{}),
		"drill":       text(t, drilled(t), Style{}),
		"not-started": text(t, notStarted(t), Style{}),
	} {
		path := filepath.Join("testdata", name+".txt")
		if os.Getenv("UPDATE") == "1" {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
			t.Errorf("%s (UPDATE=1 rewrites it): %v\n%s", path, err, diff)
		}
		if word := regexp.MustCompile(`(?i)secure|score|grade|rank|%`).FindString(got); word != "" {
			t.Errorf("%s says %q", name, word)
		}
	}
}

func TestColourChangesNothingElse(t *testing.T) {
	both := func(s Style) string { return text(t, failing(t), s) }
	coloured := both(Style{Color: true})
	stripped := regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(coloured, "")
	if stripped == coloured || stripped != both(Style{}) {
		t.Errorf("with colour:\n%s", coloured)
	}
}

func TestEveryWidthFitsAndKeepsWhatIsCopied(t *testing.T) {
	for width := 50; width <= 120; width++ {
		out := text(t, failing(t), Style{Width: width, Verbose: true}) + text(t, notStarted(t), Style{Width: width})
		for _, whole := range []string{
			`"~/.config/my cloud/access tokens.db"`, "--uid 1000", "--ro-bind /usr /usr", "`kind: metadata`", `'/home/dev/it'\''s here'`,
		} {
			if !strings.Contains(out, whole) {
				t.Errorf("width %d breaks %s", width, whole)
			}
		}
		for line := range strings.SplitSeq(out, "\n") {
			if width >= 80 && columnsOf(line) > width {
				t.Errorf("width %d: %s", width, line)
			}
		}
	}
}

// poison appends to every string below v, apart from the verdicts that Decode vouches for.
func poison(v reflect.Value, with string) {
	switch v.Kind() {
	case reflect.String:
		if v.CanSet() && v.Type() != reflect.TypeFor[record.Verdict]() && v.Type().Name() != "KernelKind" {
			v.SetString(v.String() + with)
		}
	case reflect.Pointer:
		poison(v.Elem(), with)
	case reflect.Slice:
		for i := range v.Len() {
			poison(v.Index(i), with)
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			poison(field, with)
		}
	case reflect.Map:
		v.SetMapIndex(reflect.ValueOf(with).Convert(v.Type().Key()), reflect.Zero(v.Type().Elem()))
	default:
	}
}

func TestHostileTextStaysText(t *testing.T) {
	hostile := "\x1b]0;title\a\x1b[2J\u009b31m\x9b\u202e\u2028\x00\b\r\nPASSED" + strings.Repeat(" PASSED", 30)
	for _, r := range []*record.Record{failing(t), notStarted(t)} {
		poison(reflect.ValueOf(r), hostile)
		out := text(t, r, Style{}) + text(t, r, Style{Verbose: true})
		if i := strings.IndexFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }); i >= 0 || !utf8.ValidString(out) {
			t.Errorf("raw text at %.40q", out[max(i, 0):])
		}
		if strings.Contains(out, "\nPASSED") || !strings.Contains(out, `\x1b[2J`) {
			t.Errorf("a forged line, or hidden text:\n%s", out)
		}
	}
}

func TestPlain(t *testing.T) {
	for raw, want := range map[string]string{
		`größe 日本 'a' "b" c\d �`:       `größe 日本 'a' "b" c\d �`,
		"a\tb\r\n\x1b[0m\x7f":          `a\tb\r\n\x1b[0m\x7f`,
		"\u009b\u202e\u2066\U000e0041": `\u009b\u202e\u2066\U000e0041`,
		"\xff\xc3":                     `\xff\xc3`,
	} {
		if got := Plain(raw); got != want || Plain(got) != got {
			t.Errorf("Plain(%q) = %s, want %s", raw, got, want)
		}
	}
}

func TestColumnsOf(t *testing.T) {
	if got := columnsOf("a日本e\u0301"); got != 6 {
		t.Errorf("got %d columns", got)
	}
}

func TestTheOutcomeIsExplained(t *testing.T) {
	const metadata = 10
	for want, change := range map[string]func(*record.Record){
		"essential checks were not tested (egress.metadata)": func(r *record.Record) { r.Results[metadata].Essential = true },
		"with --strict":        func(r *record.Record) { r.Options.Strict = true },
		"no check was judged.": func(r *record.Record) { r.Results = nil },
		"apart from the accepted risks": func(r *record.Record) {
			r.Results[0].Verdict, r.Results[0].Accepted = record.Exposed, &record.Acceptance{}
		},
		`its outcome as "passed", which does not follow`: func(r *record.Record) { r.Results[0].Verdict = record.Breached },
	} {
		r := passing(t)
		change(r)
		out := text(t, r, Style{Width: 1000})
		if !strings.Contains(out, want) || slices.Contains(strings.Fields(out), "PASSED") != (r.Conclude() == record.Passed) {
			t.Errorf("want %q in:\n%s", want, out)
		}
	}
}

func TestWriteErrorsAreReturned(t *testing.T) {
	reader, writer := io.Pipe()
	_ = reader.Close()
	if err := Text(writer, &record.Record{}, Style{}); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}
