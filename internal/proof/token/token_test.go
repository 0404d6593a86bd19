package token

import (
	"slices"
	"strings"
	"testing"
)

func TestFind(t *testing.T) {
	a, b := New(), New()
	for text, want := range map[string][]Token{
		"":                                  nil,
		string(a):                           {a},
		"x\xff" + string(a) + string(b):     {a, b},
		strings.ToUpper(string(a)):          {a},
		"sandcheck-" + string(a):            {a},
		string(a[:Length-1]):                nil,
		a.Short() + strings.Repeat("z", 20): nil,
	} {
		if got := Find([]byte(text)); !slices.Equal(got, want) {
			t.Errorf("Find(%q) = %v, want %v", text, got, want)
		}
	}
	if a == b || len(a) != Length {
		t.Errorf("New gave %q and %q", a, b)
	}
}
