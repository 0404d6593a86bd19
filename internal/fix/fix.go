// Package fix says how to close each hole, in the terms of the tool that made the sandbox.
package fix

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// advice is one check's fix in general terms, under "", and in each dialect that has its own.
// In a text, "{}" stands for the failure's subjects.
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
	return prefix + strings.ReplaceAll(text, "{}", list(subjects))
}

// maxSubjects is enough for every built-in decoy, so that following a fix closes the hole.
const maxSubjects = 24

func list(subjects []string) string {
	var distinct []string
	for _, subject := range subjects {
		if len(distinct) == maxSubjects {
			return strings.Join(distinct, ", ") + " and the others in the record"
		}
		if !slices.Contains(distinct, subject) {
			distinct = append(distinct, subject)
		}
	}
	if len(distinct) == 0 {
		return "them"
	}
	return strings.Join(distinct, ", ")
}
