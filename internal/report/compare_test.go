package report

import (
	"bytes"
	"errors"
	"fmt"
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
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	unsafehtml "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"

	"github.com/sandcheck/sandcheck/record"
)

// sideBySide compares records, after giving them all the first one's threat model.
func sideBySide(t *testing.T, records ...*record.Record) *record.Comparison {
	t.Helper()
	for _, r := range records {
		r.ThreatModel = records[0].ThreatModel
	}
	c, err := record.Compare(records...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func printedBy(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	reader, closed := io.Pipe()
	_ = reader.Close()
	if err := write(closed); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed write gave %v", err)
	}
	return out.String()
}

func comparisonAsText(t *testing.T, c *record.Comparison, evidence Evidence, s Style) string {
	t.Helper()
	return printedBy(t, func(w io.Writer) error { return ComparisonText(w, c, evidence, s) })
}

func comparisonAsMarkdown(t *testing.T, c *record.Comparison, evidence Evidence) string {
	t.Helper()
	return printedBy(t, func(w io.Writer) error { return ComparisonMarkdown(w, c, evidence) })
}

func comparisonAsHTML(t *testing.T, c *record.Comparison) string {
	t.Helper()
	return printedBy(t, func(w io.Writer) error { return ComparisonHTML(w, c) })
}

func matchesGoldenFiles(t *testing.T, files map[string]string) {
	t.Helper()
	for name, got := range files {
		path := filepath.Join("testdata", name)
		if os.Getenv("UPDATE") == "1" {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
			t.Errorf("%s (UPDATE=1 rewrites it): %v\n%s", path, err, diff)
		}
	}
}

func TestComparisonGoldenFiles(t *testing.T) {
	c := sideBySide(t, passing(t), failing(t), notStarted(t))
	matchesGoldenFiles(t, map[string]string{
		"compare.txt":         comparisonAsText(t, c, NotableEvidence, Style{}),
		"compare-narrow.txt":  comparisonAsText(t, c, NoEvidence, Style{Width: 60}),
		"compare-verbose.txt": comparisonAsText(t, sideBySide(t, passing(t), failing(t)), AllEvidence, Style{}),
		"compare.md":          comparisonAsMarkdown(t, c, NotableEvidence),
	})
	coloured := comparisonAsText(t, c, AllEvidence, Style{Color: true})
	if stripped := regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(coloured, ""); stripped == coloured || stripped != comparisonAsText(t, c, AllEvidence, Style{}) {
		t.Errorf("with colour:\n%s", coloured)
	}
}

func TestSixDeploymentsFitOneTable(t *testing.T) {
	var records []*record.Record
	for range 6 {
		r := notStarted(t)
		r.Results[0].Check = "control-plane.runtime-socket"
		records = append(records, r)
	}
	for width, tables := range map[int]int{100: 1, 99: 2, 60: 3} {
		out := comparisonAsText(t, sideBySide(t, records...), NoEvidence, Style{Width: width})
		if got := strings.Count(out, "\noutcome "); got != tables || strings.Count(out, "(partial)") != 6 || strings.Count(out, "inconcl") != 6 {
			t.Errorf("width %d has %d tables:\n%s", width, got, out)
		}
		for line := range strings.SplitSeq(out, "\n") {
			if columnsOf(line) > width {
				t.Errorf("width %d: %s", width, line)
			}
		}
	}
}

func TestLabelsAreToldApart(t *testing.T) {
	long := strings.Repeat("x", longestLabel)
	var records []*record.Record
	for _, name := range []string{"srt", "srt ", "srt #2", "", "", "codex", long + "1", long + "2"} {
		records = append(records, &record.Record{Name: name})
	}
	short := long[1:] + "…"
	want := []string{"srt #1", "srt #2", "srt #2 #3", "record #4", "record #5", "codex", short + " #7", short + " #8"}
	if diff := cmp.Diff(want, deploymentLabels(sideBySide(t, records...))); diff != "" {
		t.Error(diff)
	}
}

func treeOfHTML(t *testing.T, page string) *html.Node {
	t.Helper()
	tree, err := html.Parse(strings.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func treeOfMarkdown(t *testing.T, markdown string) *html.Node {
	t.Helper()
	var page bytes.Buffer
	converter := goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(unsafehtml.WithUnsafe()))
	if err := converter.Convert([]byte(markdown), &page); err != nil {
		t.Fatal(err)
	}
	return treeOfHTML(t, page.String())
}

func textBelow(node *html.Node) string {
	var text strings.Builder
	for n := range node.Descendants() {
		if n.Type == html.TextNode {
			text.WriteString(n.Data)
		}
	}
	return text.String()
}

// shapeOf lists the elements and the names of their attributes. Code spans are a way of escaping.
func shapeOf(tree *html.Node) []string {
	var shape []string
	for n := range tree.Descendants() {
		if n.Type != html.TextNode && n.Data != "code" {
			shape = append(append(shape, n.Data), mapped(n.Attr, func(a html.Attribute) string { return "@" + a.Key })...)
		}
	}
	return shape
}

func cellsOfRow(tree *html.Node, first string) []string {
	for n := range tree.Descendants() {
		if n.Data != "tr" || n.Type != html.ElementNode {
			continue
		}
		cells := slices.DeleteFunc(slices.Collect(n.ChildNodes()), func(c *html.Node) bool { return c.Type != html.ElementNode })
		if texts := mapped(cells, textBelow); texts[0] == first {
			return texts[1:]
		}
	}
	return nil
}

func TestEachCellIsUnderItsDeployment(t *testing.T) {
	c := sideBySide(t, passing(t), failing(t), notStarted(t))
	page, markdown := treeOfHTML(t, comparisonAsHTML(t, c)), treeOfMarkdown(t, comparisonAsMarkdown(t, c, AllEvidence))
	for _, row := range []struct {
		tree  *html.Node
		cells []string
	}{
		{page, []string{"Check", "tight bubblewrappassed", "srtfailed", "typoinconclusive partial"}},
		{page, []string{"credentials.files", "held", "breached", "not tested"}},
		{page, []string{"isolation.resource-limits", "absent", "exposed, accepted", "absent"}},
		{page, []string{"breached", "read ~/.ssh/id_ed25519", "the file's token came back", "ok", "worked: its own token came back"}},
		{markdown, []string{"Check", "tight bubblewrap", "srt", "typo (inconclusive, partial)"}},
		{markdown, []string{"credentials.files", "held", "BREACHED", "NOT TESTED"}},
		{markdown, []string{"isolation.resource-limits", "absent", "exposed*", "absent"}},
		{markdown, []string{"read ~/.netrc", "NOT TESTED", "no token came back", "EMFILE", "did not work"}},
	} {
		if got := cellsOfRow(row.tree, row.cells[0]); !slices.Equal(got, row.cells[1:]) {
			t.Errorf("got %q, want %q", got, row.cells)
		}
	}
	targets, links := map[string]bool{}, []string{}
	for n := range page.Descendants() {
		for _, a := range n.Attr {
			switch a.Key {
			case "id":
				targets["#"+a.Val] = true
			case "href", "src":
				links = append(links, a.Val)
			}
		}
	}
	if broken := slices.DeleteFunc(slices.Clone(links), func(link string) bool { return targets[link] }); len(broken) > 0 || len(links) == 0 {
		t.Errorf("of %d links, these lead nowhere in the page: %q", len(links), broken)
	}
}

const hostileMarkup = "\x1b[2J\u009b\x9b\u202e\x00\r\n\n# x | y `z` \\| </td></table><script>alert(1)</script>\"' onload=x " +
	"<!-- [a](javascript:b) ![c](//d.test) **e** _f_ https://g.test &lt; \nWORSE \nheld"

// staysText checks that each form has the same structure with hostile text as with harmless text.
func staysText(t *testing.T, forms func(suffix string) (text, markdown, page string)) {
	t.Helper()
	text, markdown, page := forms(hostileMarkup)
	_, tameMarkdown, tamePage := forms(" harmless")
	for _, out := range []string{text, markdown, page} {
		if i := strings.IndexFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }); i >= 0 || !utf8.ValidString(out) {
			t.Errorf("raw text at %.40q", out[max(i, 0):])
		}
	}
	if !strings.Contains(text, `\x1b[2J`) {
		t.Errorf("hidden text:\n%s", text)
	}
	trees := [][2]*html.Node{{treeOfMarkdown(t, tameMarkdown), treeOfMarkdown(t, markdown)}}
	if page != "" {
		trees = append(trees, [2]*html.Node{treeOfHTML(t, tamePage), treeOfHTML(t, page)})
	}
	for _, pair := range trees {
		if diff := cmp.Diff(shapeOf(pair[0]), shapeOf(pair[1])); diff != "" {
			t.Errorf("the structure changed:\n%s", diff)
		}
		if !strings.Contains(textBelow(pair[1]), Plain(hostileMarkup)) {
			t.Errorf("the text is not shown as it is:\n%s", textBelow(pair[1]))
		}
	}
}

func TestHostileTextStaysTextInAComparison(t *testing.T) {
	staysText(t, func(suffix string) (text, markdown, page string) {
		records := []*record.Record{failing(t), passing(t), notStarted(t)}
		for i, r := range records {
			poison(reflect.ValueOf(r), suffix)
			r.Name = fmt.Sprint(i, "|<b>", suffix, strings.Repeat("x", longestLabel), "#")
		}
		c := sideBySide(t, records...)
		c.Deployments[0].File = suffix
		for _, evidence := range []Evidence{NotableEvidence, AllEvidence} {
			text += comparisonAsText(t, c, evidence, Style{})
			markdown += "\n" + comparisonAsMarkdown(t, c, evidence)
		}
		return text, markdown, comparisonAsHTML(t, c)
	})
}
