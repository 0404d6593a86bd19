package main

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/sandcheck/sandcheck/internal/check"
)

// manualPage is what the tests need of a Markdown file.
type manualPage struct{ code, links, anchors []string }

// manualPages returns every page by its path.
func manualPages(t *testing.T) map[string]manualPage {
	t.Helper()
	pages := map[string]manualPage{}
	for _, folder := range []string{".", "docs", "deploy"} {
		paths, err := filepath.Glob(filepath.Join("../..", folder, "*.md"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("find the pages in %s: %v", folder, err)
		}
		for _, path := range paths {
			pages[path] = readManualPage(t, path)
		}
	}
	return pages
}

func readManualPage(t *testing.T, path string) (page manualPage) {
	t.Helper()
	source, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	err = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Heading:
			title := punctuation.ReplaceAllString(strings.ToLower(string(node.Text(source))), "")
			page.anchors = append(page.anchors, strings.ReplaceAll(title, " ", "-"))
		case *ast.Link:
			page.links = append(page.links, string(node.Destination))
		case *ast.Image:
			page.links = append(page.links, string(node.Destination))
		case *ast.CodeSpan:
			// A sentence may end a command at a flag's name, and 0 is a value of every type.
			page.code = append(page.code, strings.ReplaceAll(string(node.Text(source)), "\n", " ")+" 0")
		case *ast.FencedCodeBlock:
			// Other blocks are output, drawings or files.
			if lines := node.Lines(); lines.Len() > 0 && slices.Contains([]string{"sh", "bash", "yaml"}, string(node.Language(source))) {
				block := string(source[lines.At(0).Start:lines.At(lines.Len()-1).Stop])
				page.code = append(page.code, strings.Split(strings.ReplaceAll(block, "\\\n", " "), "\n")...)
			}
		}
		return ast.WalkContinue, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return page
}

func TestTheManualsCommandsParse(t *testing.T) {
	command, seen := regexp.MustCompile(`(?:^\s*(?:- )?|[|&;(] *)(?:sudo |time )?(?:\w+=\S* )*(?:bin/)?sandcheck ([a-z-][^)]*)`), 0
	for path, page := range manualPages(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			for _, line := range page.code {
				for _, found := range command.FindAllStringSubmatch(line, -1) {
					seen++
					wantAccepted(t, found[1])
				}
			}
		})
	}
	if seen == 0 {
		t.Error("the manual shows no command")
	}
}

func TestTheManualsLinksResolveAndReachEveryPage(t *testing.T) {
	pages := manualPages(t)
	reached := map[string]bool{filepath.Clean("../../README.md"): true}
	for path, page := range pages {
		for _, link := range page.links {
			parsed, err := url.Parse(link)
			if err != nil {
				t.Errorf("%s: %v", path, err)
			}
			if err != nil || parsed.IsAbs() {
				continue
			}
			to := path
			if parsed.Path != "" {
				to = filepath.Join(filepath.Dir(path), parsed.Path)
				reached[to] = true
			}
			if _, err := os.Stat(to); err != nil {
				t.Errorf("%s links to %s: %v", path, link, err)
			} else if parsed.Fragment != "" && !slices.Contains(pages[to].anchors, parsed.Fragment) {
				t.Errorf("%s links to %s, but the headings there are %q", path, link, pages[to].anchors)
			}
		}
	}
	for path := range pages {
		if !reached[path] {
			t.Errorf("no page links to %s", path)
		}
	}
}

func TestTheREADMECountsTheChecks(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	if want := fmt.Sprintf(" %d [checks]", len(check.IDs())); err != nil || !strings.Contains(string(readme), want) {
		t.Errorf("the README should say%s: %v", want, err)
	}
}
