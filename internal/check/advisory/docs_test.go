package advisory

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const (
	docsPage  = "../../../docs/advisories.md"
	docsStart = "<!-- Generated: UPDATE=1 go test ./internal/check/advisory -->\n"
	docsEnd   = "<!-- End of generated text -->\n"
)

func TestDocsAreCurrent(t *testing.T) {
	page, err := os.ReadFile(docsPage)
	if err != nil {
		t.Fatal(err)
	}
	before, rest, hasStart := strings.Cut(string(page), docsStart)
	_, after, hasEnd := strings.Cut(rest, docsEnd)
	if !hasStart || !hasEnd {
		t.Fatalf("%s lacks the marks round its table", docsPage)
	}
	want := before + docsStart + markdown(Builtin()) + docsEnd + after
	switch {
	case string(page) == want:
	case os.Getenv("UPDATE") == "1":
		if err := os.WriteFile(docsPage, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	default:
		t.Errorf("%s is out of date; run UPDATE=1 go test ./internal/check/advisory", docsPage)
	}
}

// The example in the docs must load, and do what they say.
func TestDocsExample(t *testing.T) {
	page, err := os.ReadFile(docsPage)
	if err != nil {
		t.Fatal(err)
	}
	_, example, _ := strings.Cut(string(page), "```json\n")
	example, _, _ = strings.Cut(example, "```")
	expect(t, extend(t, Builtin(), example), "crun", "1.20 [1.21 1.22] 1.23")
}

func markdown(t *Table) string {
	var upstream, packages strings.Builder
	for _, r := range t.rows {
		sources := link("source", r.source)
		if second := r.upstream[0].source; second != "" {
			sources += ", " + link("second source", second)
		}
		fmt.Fprintf(&upstream, "| %s | %s | %s | %s | %s |\n", r.software, r.id, r.summary, ranges(r.upstream[0]), sources)
		for _, c := range r.packages {
			affected := ranges(c)
			if c.partial {
				affected += "; later ones are unknown"
			}
			fmt.Fprintf(&packages, "| %s | %s | %s | %s | %s |\n", r.software, r.id, c.ecosystem, affected, link("Debian's tracker", c.source))
		}
	}
	return fmt.Sprintf(`
The table has %d rows and is dated %s.

| Software | Advisory | Flaw | Affected versions | Source |
|---|---|---|---|---|
%s
It also covers these packages:

| Package | Advisory | Release | Affected versions | Source |
|---|---|---|---|---|
%s
`, len(t.rows), t.Date(), &upstream, &packages)
}

func link(label, source string) string {
	if !strings.HasPrefix(source, "https://") {
		return source
	}
	return "[" + label + "](" + source + ")"
}

func ranges(c claim) string {
	if len(c.spans) == 0 {
		return "none"
	}
	var texts []string
	for _, s := range c.spans {
		text := "< " + s.to.text
		if s.end == lastAffected {
			text = "≤ " + s.to.text
		}
		if !s.from.isZero() {
			text = "≥ " + s.from.text + ", " + text
		}
		texts = append(texts, "`"+text+"`")
	}
	return strings.Join(texts, "<br>")
}
