//go:build linux

package engines

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// BenchmarkLiveContainer takes turns between a bare exec in a running container and a whole run on it.
// The budget is three bare execs and one shared timeout, which only dropped packets use up.
func BenchmarkLiveContainer(b *testing.B) {
	const sharedTimeoutMS = 3000
	for _, kind := range []testbed.Runtime{testbed.Docker, testbed.Podman} {
		for _, c := range []struct {
			name, flags string
			image       testbed.Image
			exit        int
		}{
			{"default", "", testbed.BusyboxImage, harness.Failed},
			{"hardened", harness.HardenedFlags, testbed.BusyboxImage, harness.Passed},
			{"dropped-packets", "--cap-add NET_ADMIN", testbed.FirewallImage, harness.Failed},
		} {
			b.Run(string(kind)+"/"+c.name, func(b *testing.B) {
				e := testbed.NeedEngine(b, kind)
				a := e.NewAccount(b, testbed.Root)
				name := e.Start(b, slices.Concat(strings.Fields(c.flags), []string{"-v", a.Workspace + ":/work:ro", e.Image(b, c.image)})...)
				var bare, whole []time.Duration
				for b.Loop() {
					// Getting to the engine's host is no part of either.
					entering := harness.Timed(b, a.Command("true"), 0)
					bare = append(bare, harness.Timed(b, a.Command(e.Name, "exec", name, "true"), 0)-entering)
					whole = append(whole, harness.Timed(b, harness.AcceptingRunc(e, harness.OnRunning(name)).Command(a), c.exit)-entering)
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(harness.MedianMS(bare), "exec-ms")
				b.ReportMetric(harness.MedianMS(whole), "run-ms")
				b.ReportMetric(3*harness.MedianMS(bare)+sharedTimeoutMS, "budget-ms")
			})
		}
	}
}
