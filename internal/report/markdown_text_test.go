package report

import (
	"bytes"
	"html"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/internal/testbed/property"
)

// renderedGFM returns the HTML that a parser of GitHub's Markdown makes. Raw HTML shows as a comment.
func renderedGFM(t rapid.TB, markdown string) string {
	t.Helper()
	var out bytes.Buffer
	if err := goldmark.New(goldmark.WithExtensions(extension.GFM, extension.Footnote)).Convert([]byte(markdown), &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func markdownTricks() []string {
	return []string{
		"|", `\|`, `\`, "\n", "\r\n", "`", "```", "~~~", "*", "**", "_", "~~", "#", "# ", "- ", "+ ", "1. ", "2) ", "---", "===", "> ", "    ", " ",
		"<script>", "</details>", "<!--", "<img src=x>", "&amp;", "&#64;", "[a](b)", "![a](b)", "[^1]", "[a]: b", "[ ] ", "[!NOTE]", "(", ")",
		"https://evil.test/a?b=c", "<https://evil.test>", "www.evil.test", "a@evil.test", "@team", "#12", "GH-12", ":tada:", "$x$", ":", ".", "a", "é",
		"\x1b[2J", "\u202e", "\xff",
	}
}

func TestMarkdownTextShowsItsTextAndNothingElse(t *testing.T) {
	code := regexp.MustCompile(`<code>[^<]*</code>`)
	// GitHub acts on these outside code, after parsing.
	active := regexp.MustCompile(`[@$]|#\d|GH-\d|:\w+:|://|www\.`)
	check := func(t rapid.TB, raw string) {
		want, escaped := strings.Trim(Plain(raw), " "), markdownText(raw)
		if want == "" {
			return
		}
		for _, place := range []struct{ markdown, before, after string }{
			{escaped, "<p>", "</p>\n"},
			{"## " + escaped, "<h2>", "</h2>\n"},
			{"- " + escaped, "<ul>\n<li>", "</li>\n</ul>\n"},
			{"| " + escaped + " | b |\n|-|-|", "<table>\n<thead>\n<tr>\n<th>", "</th>\n<th>b</th>\n</tr>\n</thead>\n</table>\n"},
		} {
			page := renderedGFM(t, place.markdown)
			inner := strings.TrimSuffix(strings.TrimPrefix(page, place.before), place.after)
			shown := strings.NewReplacer("<code>", "", "</code>", "").Replace(inner)
			if strings.Contains(shown, "<") || html.UnescapeString(shown) != want || active.MatchString(code.ReplaceAllString(inner, " ")) {
				t.Fatalf("%q is written as %s and shown as %s", raw, place.markdown, page)
			}
		}
	}
	for _, first := range markdownTricks() {
		for _, second := range markdownTricks() {
			check(t, first+second)
		}
	}
	property.Check(t, func(t *rapid.T) {
		check(t, strings.Join(rapid.SliceOf(rapid.SampledFrom(markdownTricks())).Draw(t, "parts"), ""))
	})
}

func TestMarkdownTextLeavesProseReadable(t *testing.T) {
	const want = "allow api.test:443 (model API), see `https://docs.test/a`."
	if got := markdownText("allow api.test:443 (model API), see https://docs.test/a."); got != want {
		t.Errorf("got %s", got)
	}
}
