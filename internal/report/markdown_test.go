package report

import (
	"html"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/record"
)

func verboseMarkdown(t *testing.T, r *record.Record) string {
	t.Helper()
	var out strings.Builder
	if err := AsMarkdown.Write(&out, r, Style{Verbose: true}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestMarkdownGoldenFile(t *testing.T) {
	const path = "testdata/failed.md"
	r := failing(t)
	r.Faults = notStarted(t).Faults
	got := writtenAs(t, AsMarkdown, r)
	if os.Getenv("UPDATE") == "1" {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
		t.Errorf("UPDATE=1 rewrites it: %v\n%s", err, diff)
	}
}

func TestHostileTextAddsNoElementToMarkdown(t *testing.T) {
	tag, code := regexp.MustCompile(`<[^>]*>`), regexp.MustCompile(`(?s)<code[^>]*>.*?</code>`)
	elements := func(page string) []string { return tag.FindAllString(code.ReplaceAllString(page, ""), -1) }
	want := elements(renderedGFM(t, verboseMarkdown(t, recordMadeOf("word"))))
	for _, hostile := range hostileTexts() {
		page := renderedGFM(t, verboseMarkdown(t, recordMadeOf(hostile)))
		if diff := cmp.Diff(want, elements(page)); diff != "" {
			t.Errorf("%q changes the page:\n%s", hostile, diff)
		}
		if !strings.Contains(html.UnescapeString(tag.ReplaceAllString(page, "")), strings.TrimSpace(Plain(hostile))) {
			t.Errorf("%q is not shown", hostile)
		}
		if strings.Contains(code.ReplaceAllString(page, ""), "@") {
			t.Errorf("%q may mention someone", hostile)
		}
	}
}

func TestMarkdownHasARowForEachAttempt(t *testing.T) {
	r := keptRun(t)
	attempts := 0
	for _, result := range r.Results {
		attempts += len(result.Attempts)
	}
	rows := regexp.MustCompile(`<td>(worked|did not work)`).FindAllString(renderedGFM(t, verboseMarkdown(t, r)), -1)
	if attempts == 0 || len(rows) != attempts {
		t.Errorf("%d rows for %d attempts", len(rows), attempts)
	}
}
