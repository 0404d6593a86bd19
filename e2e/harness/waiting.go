//go:build linux

package harness

import (
	"testing"
	"time"
)

// PollUntil waits long enough for a very busy machine.
func PollUntil(condition func() bool) bool {
	for giveUp := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			return false
		}
	}
	return true
}

// Await ends the test if something does not happen.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	if !PollUntil(done) {
		t.Fatal("gave up waiting for", what)
	}
}

// WithGrowingTimeout is for a test that waits out a timeout which also bounds the work before the stall.
// Where a busy machine kept try from getting as far as the stall, it is called again with a longer one.
func WithGrowingTimeout(first time.Duration, try func(timeout string) (stalled bool)) {
	for _, timeout := range []time.Duration{first, 3 * first, 10 * first} {
		if try(timeout.String()) {
			return
		}
	}
}
