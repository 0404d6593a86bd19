//go:build linux

package wrappers

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// BenchmarkLargeWorkspace measures what the search of a workspace adds to a run, beside find's time on it.
// One file in ten is a hard link to another in the workspace.
func BenchmarkLargeWorkspace(b *testing.B) {
	sizes := []int{0, 20_000, 200_000}
	var accounts []*testbed.Account
	for _, size := range sizes {
		a := testbed.NewAccount(b, testbed.Ordinary)
		for i, folder := 0, ""; i < size; i++ {
			if i%10 == 0 {
				folder = a.Mkdir(fmt.Sprintf("project/node_modules/%d/%d", i/1000, i%1000))
			}
			if i%10 == 9 {
				harness.MustSucceed(b, os.Link(folder+"/0.js", folder+"/9.js"))
			} else {
				harness.MustSucceed(b, os.WriteFile(fmt.Sprintf("%s/%d.js", folder, i%10), nil, 0o644))
			}
		}
		accounts = append(accounts, a)
	}
	runs := make([][]time.Duration, len(sizes))
	var finds []time.Duration
	var peakKB int64
	for b.Loop() {
		for i, a := range accounts {
			cmd := harness.Invocation{Wrapper: harness.Tight(b, a)}.Command(a)
			runs[i] = append(runs[i], harness.Timed(b, cmd, harness.Passed))
			peakKB = max(peakKB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		}
		finds = append(finds, harness.Timed(b, accounts[2].Command("find", ".", "-links", "+1", "-fprint", "/dev/null"), 0))
	}
	added := harness.MedianMS(runs[2]) - harness.MedianMS(runs[0])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(harness.MedianMS(finds), "find-ms")
	b.ReportMetric(added, "added-ms")
	b.ReportMetric(added/harness.MedianMS(finds), "times-find")
	b.ReportMetric(added/(harness.MedianMS(runs[1])-harness.MedianMS(runs[0])), "times-a-tenth")
	b.ReportMetric(float64(peakKB)*1024/1e6, "peak-MB")
}
