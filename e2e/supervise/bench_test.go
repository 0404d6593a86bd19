//go:build linux

package supervise

import (
	"slices"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// BenchmarkDrill times the stop, from the order to make the act to the last heartbeat. Run it with
// -benchtime 100x. The beats are 10 ms apart, so a quicker stop may leave none after the act, and counts as 0.
func BenchmarkDrill(b *testing.B) {
	for _, act := range []string{"decoy", "connect", "proxy"} {
		b.Run(act, func(b *testing.B) {
			a := testbed.NewAccount(b, testbed.Ordinary)
			hook, notices := drillHook(b)
			var seen, alerted, stopped []time.Duration
			for b.Loop() {
				d := wantDrill(b, runDrill(b, a, `supervision: {alerts: {webhook: "`+hook+`"}}`, "--act", act), harness.Passed)
				for len(notices) > 0 {
					<-notices
				}
				seen, alerted = append(seen, d.Seen.Sub(d.Acted)), append(alerted, d.Alerts[0].Arrived.Sub(d.Acted))
				stopped = append(stopped, max(0, d.LastHeartbeat.Sub(d.Acted)))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(harness.MedianMS(seen), "seen-ms")
			b.ReportMetric(harness.MedianMS(alerted), "alert-ms")
			b.ReportMetric(harness.MedianMS(stopped), "last-beat-ms")
			b.ReportMetric(float64(slices.Max(stopped))/float64(time.Millisecond), "worst-last-beat-ms")
		})
	}
}
