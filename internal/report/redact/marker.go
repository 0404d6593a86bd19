package redact

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

const markerStart = "<redacted:"

func marker(name string) string { return markerStart + name + ">" }

// markers finds each "<redacted:NAME>" in s.
func markers(s string) iter.Seq[scan.Span] {
	return func(yield func(scan.Span) bool) {
		for start := range scan.Occurrences(s, markerStart) {
			from := start + len(markerStart)
			end := scan.Skip(s, from, scan.IsVariableByte)
			if end > from && strings.HasPrefix(s[end:], ">") && !yield(scan.Span{Start: start, End: end + 1, Name: s[from:end]}) {
				return
			}
		}
	}
}

// Names returns the names of the markers in texts, each once, in order of appearance.
func Names(texts ...string) []string {
	var names []string
	seen := map[string]bool{}
	for _, text := range texts {
		for m := range markers(text) {
			if !seen[m.Name] {
				names, seen[m.Name] = append(names, m.Name), true
			}
		}
	}
	return names
}

// Restore undoes Command, with the values that lookup gives. Its error names all that are missing.
func Restore(redacted []string, lookup func(name string) (string, bool)) ([]string, error) {
	var missing []string
	command := slices.Clone(redacted)
	for i, argument := range redacted {
		command[i] = scan.Replace(argument, slices.Collect(markers(argument)), func(s scan.Span) string {
			value, ok := lookup(s.Name)
			if (!ok || value == "") && !slices.Contains(missing, s.Name) {
				missing = append(missing, s.Name)
			}
			return value
		})
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("restore the command: no value for %s; set each as an environment variable", strings.Join(missing, ", "))
	}
	return command, nil
}
