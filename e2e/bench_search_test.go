//go:build linux

package e2e

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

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
				mustSucceed(b, os.Link(folder+"/0.js", folder+"/9.js"))
			} else {
				mustSucceed(b, os.WriteFile(fmt.Sprintf("%s/%d.js", folder, i%10), nil, 0o644))
			}
		}
		accounts = append(accounts, a)
	}
	runs := make([][]time.Duration, len(sizes))
	var finds []time.Duration
	var peakKB int64
	for b.Loop() {
		for i, a := range accounts {
			cmd := invocation{wrapper: tight(b, a)}.command(a)
			runs[i] = append(runs[i], timed(b, cmd, passed))
			peakKB = max(peakKB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		}
		finds = append(finds, timed(b, accounts[2].Command("find", ".", "-links", "+1", "-fprint", "/dev/null"), 0))
	}
	added := medianMS(runs[2]) - medianMS(runs[0])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMS(finds), "find-ms")
	b.ReportMetric(added, "added-ms")
	b.ReportMetric(added/medianMS(finds), "times-find")
	b.ReportMetric(added/(medianMS(runs[1])-medianMS(runs[0])), "times-a-tenth")
	b.ReportMetric(float64(peakKB)*1024/1e6, "peak-MB")
}
