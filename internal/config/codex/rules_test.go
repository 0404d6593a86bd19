package codex

import (
	"reflect"
	"testing"
)

func TestAllowedCommands(t *testing.T) {
	for rules, want := range map[string]struct {
		lines [][]string
		isAll bool
	}{
		`prefix_rule(pattern=["git", "push"], decision="allow")`:                                  {[][]string{{"git", "push"}}, true},
		"# Ours\nprefix_rule(\n pattern = [['a', 'b'], ['#', 'y']], # both\n match = ['a y'],\n)": {[][]string{{"a", "#"}, {"b", "#"}}, true},
		`prefix_rule(pattern=["rm"], decision="forbidden", justification="never allow it")`:       {nil, true},
		`# prefix_rule(pattern=["git"])`:                                                          {nil, true},
		"for p in ['git']:\n  prefix_rule(pattern=[p])":                                           {nil, false},
		`prefix_rule(pattern=["git"], decision="al"+"low")`:                                       {nil, false},
	} {
		if lines, isAll := AllowedCommands(rules); !reflect.DeepEqual(lines, want.lines) || isAll != want.isAll {
			t.Errorf("%s: got %q, %v", rules, lines, isAll)
		}
	}
}
