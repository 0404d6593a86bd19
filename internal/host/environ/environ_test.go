package environ

import (
	"slices"
	"testing"
)

func TestLookup(t *testing.T) {
	environment := []string{"A=first", "AB=longer", "A=x=y", "EMPTY=", "=nameless"}
	for name, want := range map[string]struct {
		value string
		set   bool
	}{"A": {"x=y", true}, "EMPTY": {"", true}, "B": {}, "": {}} {
		if value, set := Lookup(environment, name); value != want.value || set != want.set {
			t.Errorf("%q: got %q, %t, want %+v", name, value, set, want)
		}
	}
}

func TestWithReplacesInACopy(t *testing.T) {
	original := []string{"A=1", "AB=2", "A=3"}
	if got := With(original, []string{"A=4", "C=5"}); !slices.Equal(got, []string{"AB=2", "A=4", "C=5"}) {
		t.Errorf("got %q", got)
	}
	if !slices.Equal(original, []string{"A=1", "AB=2", "A=3"}) {
		t.Errorf("the original became %q", original)
	}
}
