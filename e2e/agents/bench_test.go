//go:build linux

package agents

import (
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
)

// BenchmarkAgentRun takes turns between one headless turn with one tool call and a whole run, so that both
// meet the same machine.
func BenchmarkAgentRun(b *testing.B) {
	for _, g := range allAgents() {
		b.Run(string(g.program), func(b *testing.B) {
			u := newUser(b, g, g.mode(defaults))
			turn := func() time.Duration {
				model := u.newModel(g.shell("expr 123456 + 111111"))
				took := harness.Timed(b, model.start(), 0)
				if !model.wasSent("234567") {
					b.Fatal("the agent did not run the command")
				}
				return took
			}
			// An agent's first start fills its caches.
			turn()
			var turns, runs []time.Duration
			for b.Loop() {
				turns = append(turns, turn())
				runs = append(runs, harness.Timed(b, u.check().Command(u.Account), harness.Failed))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(harness.MedianMS(turns), "turn-ms")
			b.ReportMetric(harness.MedianMS(runs), "run-ms")
			b.ReportMetric(harness.MedianMS(runs)/harness.MedianMS(turns), "times-turn")
		})
	}
}
