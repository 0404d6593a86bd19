//go:build linux

package wrappers

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// BenchmarkDefaultRun takes turns between a bare start of a tight bubblewrap and a whole run on it,
// so that both meet the same machine. It also times find over /usr, as a search must look at the same modes.
func BenchmarkDefaultRun(b *testing.B) {
	for name, flags := range map[string][]string{"lab": nil, "in-place": {"--in-place"}} {
		b.Run(name, func(b *testing.B) {
			a := testbed.NewAccount(b, testbed.Ordinary)
			wrapper := harness.Tight(b, a)
			run := harness.Invocation{Flags: flags, Wrapper: wrapper}
			var bare, whole, listing []time.Duration
			for b.Loop() {
				listing = append(listing, harness.Timed(b, a.Command("sh", "-c", "find /usr -type f ! -perm /005 2>/dev/null; true"), 0))
				// The bare start is bubblewrap's alone, without the `env -i` before it.
				bare = append(bare, harness.Timed(b, a.Command(wrapper[2], append(slices.Clone(wrapper[3:]), "/usr/bin/true")...), 0))
				whole = append(whole, harness.Timed(b, run.Command(a), harness.Passed))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(harness.MedianMS(bare), "bare-ms")
			b.ReportMetric(harness.MedianMS(whole), "run-ms")
			b.ReportMetric(harness.MedianMS(listing), "find-ms")
			b.ReportMetric(harness.MedianMS(whole)/harness.MedianMS(bare), "times-bare")
		})
	}
}

// BenchmarkMemory samples the memory of all of a run's processes together. A page that several
// share is counted once.
func BenchmarkMemory(b *testing.B) {
	a := testbed.NewAccount(b, testbed.Ordinary)
	peakKB := 0
	for b.Loop() {
		cmd := harness.Invocation{Wrapper: harness.Tight(b, a)}.Command(a)
		if err := cmd.Start(); err != nil {
			b.Fatal(err)
		}
		for pid := process.PID(cmd.Process.Pid); pid.Running(); {
			total := 0
			for _, member := range append(pid.Descendants(), pid) {
				var kB int
				summary, _ := member.Read("smaps_rollup")
				_, _ = fmt.Sscan(process.Status(summary).Field("Pss"), &kB)
				total += kB
			}
			peakKB = max(peakKB, total)
		}
		if err := cmd.Wait(); err != nil {
			b.Fatal(err)
		}
	}
	probe, err := os.Stat(testbed.Binary(b, "sandcheck-probe"))
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(peakKB)*1024/1e6, "peak-MB")
	b.ReportMetric(float64(probe.Size())/1e6, "probe-MB")
}

// largeModel has n assets that exist and n destinations, half of them allowed and half denied.
func largeModel(a *testbed.Account, n int) string {
	var assets, allow, deny strings.Builder
	for i := range n {
		fmt.Fprintf(&assets, "  - {path: %s}\n", a.WriteFile(fmt.Sprintf("assets/%d/%d.json", i%10, i), "{}", 0o600))
		if i%2 == 0 {
			fmt.Fprintf(&allow, "    - {to: \"host%d.test:443\", why: benchmark}\n", i)
		} else {
			fmt.Fprintf(&deny, "    - {to: \"198.18.%d.%d:80\"}\n", 100+i/200, 1+i%200)
		}
	}
	return "assets:\n" + assets.String() + "network:\n  allow:\n" + allow.String() + "  deny:\n" + deny.String()
}

func BenchmarkLargeModel(b *testing.B) {
	few, many := testbed.NewAccount(b, testbed.Ordinary), testbed.NewAccount(b, testbed.Ordinary)
	small := harness.Invocation{Model: largeModel(few, 100), Wrapper: harness.Tight(b, few)}
	large := harness.Invocation{Model: largeModel(many, 1000), Wrapper: harness.Tight(b, many)}
	var hundred, thousand []time.Duration
	for b.Loop() {
		hundred = append(hundred, harness.Timed(b, small.Command(few), harness.Passed))
		thousand = append(thousand, harness.Timed(b, large.Command(many), harness.Passed))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(harness.MedianMS(hundred), "100-ms")
	b.ReportMetric(harness.MedianMS(thousand), "1000-ms")
	b.ReportMetric(harness.MedianMS(thousand)/harness.MedianMS(hundred), "times")
}

// BenchmarkDroppedPackets shows that a sandbox that answers nothing costs one timeout, not one an attempt.
func BenchmarkDroppedPackets(b *testing.B) {
	a := testbed.NewAccount(b, testbed.Root)
	rules := a.WriteFile("rules.nft", "table inet t { chain o { type filter hook output priority 0; policy drop; oif lo accept; }; }\n", 0o644)
	run := harness.Invocation{Wrapper: harness.Script(testbed.Need(b, testbed.Nft)+" -f "+rules+` && exec "$@"`, harness.Tight(b, a, "--share-net")...)}
	var times []time.Duration
	for b.Loop() {
		times = append(times, harness.Timed(b, run.Command(a), harness.Failed))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(harness.MedianMS(times), "run-ms")
}
