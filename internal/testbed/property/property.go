// Package property runs the property tests, with the same inputs on every run.
package property

import (
	"flag"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var fixSeed = sync.OnceValue(func() error {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		return seed.Set("1")
	}
	return nil
})

// Check is rapid.Check with a fixed seed, unless -rapid.seed or RAPID_SEED gives another.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if err := fixSeed(); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, holds)
}
