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

func TestVariables(t *testing.T) {
	r := New([]string{"GH_TOKEN=first-value", "HOME=/home/user", "LISTED=second-value", "https_proxy=http://user:third-value@proxy.test", "USE_TOKEN=true"},
		[]string{"LISTED", "UNSET"}, []string{"--token", "fourth-value"})
	if got := r.Variables(); !slices.Equal(got, []string{"GH_TOKEN", "LISTED", "https_proxy"}) {
		t.Errorf("got %q", got)
	}
}
