package redact

import (
	"slices"
	"strconv"
	"strings"
)

// Again redacts a recorded command by today's rules. Its markers keep their names, unless a longer one covers them.
func Again(recorded []string) []string {
	names := Names(recorded...)
	// It is like a key, so that no rule spares it.
	standIn := func(name string) string {
		return "0a1b2c3d4e5f6a7b8c9d" + strconv.Itoa(slices.Index(names, name)) + "z"
	}
	var environ []string
	for _, name := range names {
		environ = append(environ, name+"="+standIn(name))
	}
	restored, _ := Restore(recorded, func(name string) (string, bool) { return standIn(name), true }) // None is missing.
	again, _ := New(environ, names, restored).Command()
	return again
}

// Align gives an older record's command the markers that a newer one has, wherever the two differ only because
// an earlier release left a value in. If the newer one's actual words are known, the value must be the same too.
func Align(older, newer, actual []string) {
	if len(older) != len(newer) || slices.Equal(older, newer) {
		return
	}
	again := Again(older)
	for i := range again {
		hidesMore := len(strings.Join(literals(newer[i]), "")) < len(strings.Join(literals(older[i]), ""))
		if hidesMore && slices.Equal(literals(again[i]), literals(newer[i])) && (len(actual) != len(older) || fits(older[i], actual[i])) {
			older[i] = newer[i]
		}
	}
}

// literals returns the parts of a word before, between and after its markers.
func literals(redacted string) []string {
	var parts []string
	done := 0
	for m := range markers(redacted) {
		parts, done = append(parts, redacted[done:m.Start]), m.End
	}
	return append(parts, redacted[done:])
}

// fits reports whether some values for its markers turn a redacted word into the actual one.
func fits(redacted, actual string) bool {
	parts := literals(redacted)
	rest, ok := strings.CutPrefix(actual, parts[0])
	if len(parts) == 1 || !ok {
		return redacted == actual
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, rest, ok = strings.Cut(rest, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[len(parts)-1])
}
