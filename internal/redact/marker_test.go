package redact

import (
	"slices"
	"testing"
)

func TestNames(t *testing.T) {
	if got := Names("<redacted:B>:<redacted:A>", "<redacted:not one>", "x<redacted:B>"); !slices.Equal(got, []string{"B", "A"}) {
		t.Errorf("got %q", got)
	}
}

func TestStandsFor(t *testing.T) {
	const original = "the sandbox has no way (out)"
	for redacted, want := range map[string]bool{
		original: true,
		New([]string{"PGPASSWORD=sandbox"}, nil, nil).Text(original): true,
		"<redacted:A> has no way (<redacted:B>)":                     true,
		"the sandbox has no way":                                     false,
		"the <redacted:A> has a way (out)":                           false,
		"the <redacted:A>sandbox has no way (out)":                   false,
		"the <redacted:A> has no way .*":                             false,
	} {
		if got := StandsFor(redacted, original); got != want {
			t.Errorf("%q: got %t", redacted, got)
		}
	}
}

func TestVariables(t *testing.T) {
	r := New([]string{"GH_TOKEN=first-value", "HOME=/home/user", "LISTED=second-value", "https_proxy=http://user:third-value@proxy.test", "USE_TOKEN=true"},
		[]string{"LISTED", "UNSET"}, []string{"--token", "fourth-value"})
	if got := r.Variables(); !slices.Equal(got, []string{"GH_TOKEN", "LISTED", "https_proxy"}) {
		t.Errorf("got %q", got)
	}
}
