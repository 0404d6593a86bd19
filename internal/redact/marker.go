package redact

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

const markerStart = "<redacted:"

func marker(name string) string { return markerStart + name + ">" }

// markers finds each "<redacted:NAME>" in s.
func markers(s string) iter.Seq[span] {
	return func(yield func(span) bool) {
		for start := range occurrences(s, markerStart) {
			from := start + len(markerStart)
			end := skip(s, from, isVariableByte)
			if end > from && strings.HasPrefix(s[end:], ">") && !yield(span{start, end + 1, s[from:end]}) {
				return
			}
		}
	}
}

// variableName turns a flag or a header into the name of an environment variable.
func variableName(name string) string {
	if name != "" && !isDigit(name[0]) && skip(name, 0, isVariableByte) == len(name) {
		return name
	}
	if words := wordsOf(name); len(words) > 0 {
		if joined := strings.Join(words, "_"); skip(joined, 0, isVariableByte) == len(joined) {
			return joined
		}
	}
	return anySecret
}

// Names returns the names of the markers in texts, each once, in order of appearance.
func Names(texts ...string) []string {
	var names []string
	seen := map[string]bool{}
	for _, text := range texts {
		for m := range markers(text) {
			if !seen[m.name] {
				names, seen[m.name] = append(names, m.name), true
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
		command[i] = replace(argument, slices.Collect(markers(argument)), func(s span) string {
			value, ok := lookup(s.name)
			if (!ok || value == "") && !slices.Contains(missing, s.name) {
				missing = append(missing, s.name)
			}
			return value
		})
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("restore the command: no value for %s; set each as an environment variable", strings.Join(missing, ", "))
	}
	return command, nil
}
