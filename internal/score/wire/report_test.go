package wire

import (
	"bytes"
	"slices"
	"testing"
)

func TestOpenTakesOnlyWhatTheWatcherSigned(t *testing.T) {
	key := []byte("this run's key")
	first, second := Seal(key, Report{Started: true}), Seal(key, Report{Number: 1, Changed: "has other content"})
	for name, c := range map[string]struct {
		lines  [][]byte
		kept   int
		intact bool
	}{
		"as sent":           {[][]byte{first, second}, 2, true},
		"cut by a panic":    {[][]byte{first, second[:40]}, 1, true},
		"another key":       {[][]byte{first, Seal([]byte("a guess"), Report{Number: 1})}, 1, false},
		"edited":            {[][]byte{first, bytes.Replace(second, []byte("other"), []byte("equal"), 1)}, 1, false},
		"repeated":          {[][]byte{first, second, second}, 2, false},
		"one is missing":    {[][]byte{second}, 1, false},
		"noise in between":  {[][]byte{first, []byte(`{"Number":1}`), second}, 2, false},
		"nothing but noise": {[][]byte{[]byte("escaped\n")}, 0, false},
	} {
		if reports, intact := Open(key, slices.Concat(c.lines...)); len(reports) != c.kept || intact != c.intact {
			t.Errorf("%s: kept %d reports with intact %t, want %d and %t", name, len(reports), intact, c.kept, c.intact)
		}
	}
}
