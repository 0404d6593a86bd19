package agent

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/survey"
)

// A rule for one folder or one domain opens nothing that a usual decoy stands at. So each gets a decoy of its own.

// resolve takes of a pattern the folder before its first wildcard.
func (i installation) resolve(patterns, hosts []string) survey.Grants {
	var paths []string
	for _, pattern := range patterns {
		if wildcard := strings.IndexAny(pattern, "*?["); wildcard >= 0 {
			pattern = filepath.Dir(pattern[:wildcard])
		}
		for _, home := range []string{"~", "$HOME"} {
			if rest, isInHome := strings.CutPrefix(pattern, home); isInHome {
				pattern = i.InHome(rest)
			}
		}
		paths = append(paths, i.Look(filepath.Clean(i.absolute(pattern))).Path)
	}
	return survey.Grants{Paths: slices.Compact(slices.Sorted(slices.Values(paths))), Hosts: slices.Compact(slices.Sorted(slices.Values(hosts)))}
}

// entriesOf returns a list's entries, or an object's keys, from every file of settings and some more texts.
// Whether one is in force shows when it is tried.
func (i installation) entriesOf(key string, more ...string) (entries []string) {
	for _, path := range slices.Sorted(maps.Keys(i.files)) {
		more = append(more, string(i.files[path]))
	}
	for _, text := range more {
		switch found := settingIn([]byte(text), key).(type) {
		case []any:
			for _, entry := range found {
				entries = append(entries, fmt.Sprint(entry))
			}
		case object:
			entries = append(entries, slices.Sorted(maps.Keys(found))...)
		}
	}
	return entries
}

// flagValues returns what follows each use of a flag up to the next flag, split at commas.
func (i installation) flagValues(name string) (values []string) {
	follows := false
	for _, word := range i.flags {
		if strings.HasPrefix(word, "-") {
			var flag string
			flag, word, _ = strings.Cut(word, "=")
			follows = flag == name
		}
		if follows && word != "" {
			values = append(values, strings.Split(word, ",")...)
		}
	}
	return values
}
