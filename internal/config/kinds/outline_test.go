package kinds

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

func TestOutlineTellsTheSyntaxFromTheFirstWords(t *testing.T) {
	for text, want := range map[string]manifest.Top{
		"// note\n{\"a\": {\"b\": 1},}":         {Syntax: manifest.SyntaxJSON},
		"[\n  {\"a\": {\"b\": 1}}, {\"c\": 1}]": {Syntax: manifest.SyntaxJSON, List: true},
		`[{"a": {"b": [1]}}]`:                   {Syntax: manifest.SyntaxJSON, List: true},
		"# note\n\n[a]\nb = 1":                  {Syntax: manifest.SyntaxTOML},
		"[ \"a\" ] # note\nb = 1":               {Syntax: manifest.SyntaxTOML},
		"a . b = 'c: d'":                        {Syntax: manifest.SyntaxTOML},
		"---\na:\n  b: c=d":                     {Syntax: manifest.SyntaxYAML},
		"{a: {b: 1}}":                           {Syntax: manifest.SyntaxYAML},
		"a:\n  <<: {b: 1}":                      {Syntax: manifest.SyntaxYAML},
	} {
		want.Name, want.Keys = "file.json", map[string][]string{"a": {"b"}}
		got, err := Outline(manifest.Source{Path: "some/file.json", Text: []byte(text)})
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", text, err, diff)
		}
	}
}

func TestOnlyRealNestingCounts(t *testing.T) {
	many := strings.Repeat("[.", manifest.MaxYAMLDepth+1)
	for text, refused := range map[string]bool{
		strings.Repeat("[", manifest.MaxYAMLDepth) + strings.Repeat("]", manifest.MaxYAMLDepth):     false,
		strings.Repeat("[", manifest.MaxYAMLDepth+1) + strings.Repeat("]", manifest.MaxYAMLDepth+1): true,
		`{"a\"` + many + `": 1 /* ` + many + ` */} // ` + many:                                      false,
		"a = '''\n" + many + "'''\nb = 'C:\\' # " + many:                                            false,
		"a = [" + strings.Repeat("1.5, ", 2*manifest.MaxYAMLDepth) + "]":                            false,
		"a = 'C:\\'\nb = " + strings.Repeat("[", manifest.MaxYAMLDepth+1):                           true,
		strings.Repeat("a.", manifest.MaxYAMLDepth+1) + "a = 1":                                     true,
	} {
		_, err := Outline(manifest.Source{Text: []byte(text)})
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), "deeper than the limit") {
			t.Errorf("%.40q: %v", text, err)
		}
	}
}
