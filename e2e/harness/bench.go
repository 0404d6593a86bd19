//go:build linux

package harness

import (
	"os/exec"
	"slices"
	"testing"
	"time"
)

// Timed runs a command that must exit with code, and returns how long it took.
func Timed(b *testing.B, cmd *exec.Cmd, code int) time.Duration {
	b.Helper()
	began := time.Now()
	if e := Finish(b, cmd); e.Exit != code {
		b.Fatalf("exit %d, want %d: %.2000s%s", e.Exit, code, e.Stdout, e.Stderr)
	}
	return time.Since(began)
}

func MedianMS(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2]) / float64(time.Millisecond)
}
