// Package fix says how to close each hole, in the terms of the tool that made the sandbox.
package fix

import (
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// advice is one check's fix in general terms, under "", and in each dialect that has its own.
// The failure's subjects take the place of words in braces, which stay where it has none.
type advice map[record.Dialect]string

const (
	general = record.Dialect("")
	bwrap   = record.Bubblewrap
	srt     = record.SRT
	codex   = record.Codex
	oci     = record.OCI
	gvisor  = record.GVisor
)

// For returns the fix for a failed check. Subjects are the paths or names that it failed on.
func For(checkID string, dialect record.Dialect, subjects []string) string {
	texts := table()[checkID]
	if dialect == gvisor && texts[gvisor] == "" && texts[oci] != "" {
		// runsc takes the same configuration as other OCI runtimes.
		dialect = oci
	}
	text, prefix := texts[dialect], string(dialect)+": "
	if text == "" || dialect == general {
		text, prefix = texts[general], ""
	}
	before, rest, _ := strings.Cut(text, "{")
	words, after, _ := strings.Cut(rest, "}")
	if names := settingsFor(checkID, subjects); words != "" && len(names) > 0 {
		words = list(names)
	}
	return prefix + before + words + after
}
