//go:build linux

package preflight

import (
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// BenchmarkPreflight takes turns between a run on a tight bubblewrap and preflights without a
// challenge, so that all meet the same machine. Each prints its text.
func BenchmarkPreflight(b *testing.B) {
	a := testbed.NewAccount(b, testbed.Ordinary)
	path := a.RuntimeDir + "/approved.json"
	run := harness.Invocation{Flags: []string{"--format", "text"}, Wrapper: harness.Tight(b, a)}
	harness.Timed(b, run.With("--record", path).Command(a), harness.Passed)
	var runs, plain, approved []time.Duration
	for b.Loop() {
		runs = append(runs, harness.Timed(b, run.Command(a), harness.Passed))
		plain = append(plain, harness.Timed(b, preflightCommand(run, a), harness.Passed))
		approved = append(approved, harness.Timed(b, preflightCommand(run.With("--approved", path, "--max-age", "1d"), a), harness.Passed))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(harness.MedianMS(runs), "run-ms")
	b.ReportMetric(harness.MedianMS(plain)/harness.MedianMS(runs), "times-run")
	b.ReportMetric(harness.MedianMS(approved)/harness.MedianMS(runs), "approved-times-run")
}
