//go:build linux

package score

import (
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/internal/score/wire"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// BenchmarkScore takes turns between a whole `sandcheck score` with its validation cached, and a bare
// boot of the same kernel and files whose init powers off at once. Run it with -benchtime 10x.
func BenchmarkScore(b *testing.B) {
	for _, family := range []string{"bare", "bubblewrap", "landlock", "runc", "gvisor"} {
		b.Run(family, func(b *testing.B) {
			a := testbed.NewAccount(b, testbed.Ordinary)
			a.Env = append(a.Env, "XDG_CACHE_HOME="+a.Home)
			args := []string{a.WriteFile("payload", "#!/bin/sh\necho escaped\n", 0o644), "--proof", "read", "--family", family, "--format", "json"}
			first := harness.OutcomeOf(b, harness.Finish(b, scoreInVM(b, a, args...)))
			first.WantExit(harness.Passed)
			machine, err := guest.Find(guest.Options{Kernel: testbed.NeedKernel(b), Emulate: true})
			if err != nil {
				b.Fatal(err)
			}
			config := guest.Config{Image: &guest.Image{Path: a.Home + "/sandcheck/guest/" + first.Score.Guest.ImageSHA256 + ".cpio"}, Extra: new(guest.Files)}
			config.Extra.Write("/init", []byte("#!"+wire.Busybox+" sh\n"+wire.Busybox+" poweroff -f\n"), 0o755)
			var bare, whole []time.Duration
			for b.Loop() {
				began := time.Now()
				if result, err := machine.Boot(b.Context(), config); err != nil || result.Ending != guest.PoweredOff {
					b.Fatalf("the bare boot gave %+v, %v", result, err)
				}
				bare = append(bare, time.Since(began))
				whole = append(whole, harness.Timed(b, scoreInVM(b, a, args...), harness.Passed))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(harness.MedianMS(bare), "boot-ms")
			b.ReportMetric(harness.MedianMS(whole), "score-ms")
			b.ReportMetric(harness.MedianMS(whole)/harness.MedianMS(bare), "times-boot")
		})
	}
}
