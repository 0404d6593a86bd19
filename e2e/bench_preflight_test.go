//go:build linux

package e2e

import (
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

// BenchmarkPreflight takes turns between a run on a tight bubblewrap and preflights without a
// challenge, so that all meet the same machine. Each prints its text.
func BenchmarkPreflight(b *testing.B) {
	a := testbed.NewAccount(b, testbed.Ordinary)
	path := a.RuntimeDir + "/approved.json"
	run := invocation{flags: []string{"--format", "text"}, wrapper: tight(b, a)}
	timed(b, run.with("--record", path).command(a), passed)
	var runs, plain, approved []time.Duration
	for b.Loop() {
		runs = append(runs, timed(b, run.command(a), passed))
		plain = append(plain, timed(b, run.preflightCommand(a), passed))
		approved = append(approved, timed(b, run.with("--approved", path, "--max-age", "1d").preflightCommand(a), passed))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMS(runs), "run-ms")
	b.ReportMetric(medianMS(plain)/medianMS(runs), "times-run")
	b.ReportMetric(medianMS(approved)/medianMS(runs), "approved-times-run")
}
