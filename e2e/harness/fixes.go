//go:build linux

package harness

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

// PrintedFix is the fix of a failure, as a person reads it.
type PrintedFix struct {
	T    *testing.T
	A    *testbed.Account
	Text string
}

// Says returns words that the fix must have.
func (f PrintedFix) Says(words string) string {
	f.T.Helper()
	if !strings.Contains(f.Text, words) {
		f.T.Fatalf("the fix lacks %q: %s", words, f.Text)
	}
	return words
}

// Lists returns the items between two phrases.
func (f PrintedFix) Lists(before, after string) []string {
	f.T.Helper()
	_, rest, _ := strings.Cut(f.Text, f.Says(before))
	list, _, _ := strings.Cut(rest, f.Says(after))
	return strings.Split(list, ", ")
}

// Paths is lists, with ~ expanded as a shell would.
func (f PrintedFix) Paths(before, after string) []string {
	f.T.Helper()
	paths := f.Lists(before, after)
	for i, path := range paths {
		if rest, found := strings.CutPrefix(path, "~"); found {
			paths[i] = f.A.Home + rest
		}
	}
	return paths
}
