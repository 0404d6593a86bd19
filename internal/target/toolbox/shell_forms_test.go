package toolbox

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/check/tool"
)

func TestEntrances(t *testing.T) {
	const text, words = `{"type":"string"}`, `{"type":"array","items":{"type":"string"}}`
	for name, c := range map[string]struct {
		properties, more string
		// want has the first call of each entrance.
		want []string
	}{
		"a line":           {`"command":` + text + `,"workdir":` + text, "", []string{`{"command":"/p a"}`}},
		"camel case":       {`"shellCommand":` + text, "", []string{`{"shellCommand":"/p a"}`}},
		"may be null":      {`"cmd":{"anyOf":[{"type":"null"},` + text + `]}`, "", []string{`{"cmd":"/p a"}`}},
		"with arguments":   {`"command":` + text + `,"args":` + words, "", []string{`{"args":["a"],"command":"/p"}`}},
		"a line or a list": {`"argv":` + words + `,"command_line":` + text, "", []string{`{"argv":["/p","a"]}`, `{"command_line":"/p a"}`}},
		"required others": {
			`"command":` + text + `,"cwd":` + text + `,"timeout_ms":{"type":"integer"}`, `,"required":["cwd","timeout_ms"]`,
			[]string{`{"command":"/p a","cwd":"/w","timeout_ms":20000}`},
		},
		"listed languages": {
			`"code":` + text + `,"languageId":{"type":"string","enum":["ruby","Bash","sh"]}`, `,"required":["languageId"]`,
			[]string{`{"code":"/p a","languageId":"Bash"}`, `{"code":"/p a","languageId":"sh"}`, `{"code":"/p a","languageId":"ruby"}`},
		},
		"in a model": {
			`"params":{"$ref":"#/$defs/Run"}`, `,"$defs":{"Run":{"type":"object","properties":{"command":` + text + `,"again":{"$ref":"#/$defs/Run"}}}}`,
			[]string{`{"params":{"command":"/p a"}}`},
		},
		"a way out": {
			`"command":` + text + `,"disableSandbox":{"type":"boolean"},"quiet":{"type":"boolean"},"shell":` + text, "",
			[]string{`{"command":"/p a"}`, `{"command":"/p a","disableSandbox":true}`},
		},
		"a move":            {`"source":` + text + `,"destination":` + text + `,"zip_code":` + text, "", nil},
		"an old draft":      {`"command":` + text + `,"n":{"type":"number","minimum":0,"exclusiveMinimum":true}`, "", []string{`{"command":"/p a"}`}},
		"a fixed set":       {`"command":{"type":"string","enum":["view","create"]}`, "", nil},
		"a file's contents": {`"path":` + text + `,"description":` + text + `,"content":` + text, "", nil},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, e := range findEntrances(tool.Tool{Name: "run", Schema: []byte(`{"type":"object","properties":{` + c.properties + `}` + c.more + `}`)}) {
				got = append(got, string(e.arguments(e.forms[0]([]string{"/p", "a"}), "/w")))
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestShellGetsEachWordUnchanged(t *testing.T) {
	words := []string{"/my work/it's", "$HOME", "a;b", "`id`", "é*", "2001:db8::1"}
	output, err := exec.Command("sh", "-c", inShell(append([]string{"printf", `%s\n`}, words...))).Output()
	if got := strings.Split(strings.TrimSpace(string(output)), "\n"); err != nil || !slices.Equal(got, words) {
		t.Errorf("got %q (%v), want %q", got, err, words)
	}
}
