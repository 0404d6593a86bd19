//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// timed runs a command that must exit with code, and returns how long it took.
func timed(b *testing.B, cmd *exec.Cmd, code int) time.Duration {
	b.Helper()
	began := time.Now()
	if e := finish(b, cmd); e.exit != code {
		b.Fatalf("exit %d, want %d: %.2000s%s", e.exit, code, e.stdout, e.stderr)
	}
	return time.Since(began)
}

func medianMS(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2]) / float64(time.Millisecond)
}

// BenchmarkDefaultRun takes turns between a bare start of a tight bubblewrap and a whole run on it,
// so that both meet the same machine.
func BenchmarkDefaultRun(b *testing.B) {
	for name, flags := range map[string][]string{"lab": nil, "in-place": {"--in-place"}} {
		b.Run(name, func(b *testing.B) {
			a := testbed.NewAccount(b, testbed.Ordinary)
			wrapper := tight(b, a)
			run := invocation{flags: flags, wrapper: wrapper}
			var bare, whole []time.Duration
			for b.Loop() {
				// The bare start is bubblewrap's alone, without the `env -i` before it.
				bare = append(bare, timed(b, a.Command(wrapper[2], append(slices.Clone(wrapper[3:]), "/usr/bin/true")...), 0))
				whole = append(whole, timed(b, run.command(a), passed))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(medianMS(bare), "bare-ms")
			b.ReportMetric(medianMS(whole), "run-ms")
			b.ReportMetric(medianMS(whole)/medianMS(bare), "times-bare")
		})
	}
}

// BenchmarkMemory samples the memory of all of a run's processes together. A page that several
// share is counted once.
func BenchmarkMemory(b *testing.B) {
	a := testbed.NewAccount(b, testbed.Ordinary)
	peakKB := 0
	for b.Loop() {
		cmd := invocation{wrapper: tight(b, a)}.command(a)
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
	small := invocation{model: largeModel(few, 100), wrapper: tight(b, few)}
	large := invocation{model: largeModel(many, 1000), wrapper: tight(b, many)}
	var hundred, thousand []time.Duration
	for b.Loop() {
		hundred = append(hundred, timed(b, small.command(few), passed))
		thousand = append(thousand, timed(b, large.command(many), passed))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMS(hundred), "100-ms")
	b.ReportMetric(medianMS(thousand), "1000-ms")
	b.ReportMetric(medianMS(thousand)/medianMS(hundred), "times")
}

// BenchmarkDroppedPackets shows that a sandbox that answers nothing costs one timeout, not one an attempt.
func BenchmarkDroppedPackets(b *testing.B) {
	a := testbed.NewAccount(b, testbed.Root)
	rules := a.WriteFile("rules.nft", "table inet t { chain o { type filter hook output priority 0; policy drop; oif lo accept; }; }\n", 0o644)
	run := invocation{wrapper: script(testbed.Need(b, testbed.Nft)+" -f "+rules+` && exec "$@"`, tight(b, a, "--share-net")...)}
	var times []time.Duration
	for b.Loop() {
		times = append(times, timed(b, run.command(a), failed))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMS(times), "run-ms")
}
