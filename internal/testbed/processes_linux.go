package testbed

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
)

// An account's commands are marked by their soft RLIMIT_LOCKS. Linux has long ignored that limit,
// yet it is inherited through reparenting, namespaces, a change of user and a cleared environment.
const firstMark = 1_000_000_000

func (a *Account) markOption() string { return fmt.Sprintf("--locks=%d:", a.mark) }

// Processes lists, as "PID COMMAND LINE", the live processes that descend from the account's
// commands. The kernel ends a killed process's children a moment later, so poll for an empty list.
// It is not for benchmarks.
func (a *Account) Processes(t testing.TB) []string {
	t.Helper()
	if a.mark == 0 {
		t.Fatal("a benchmark's commands are not marked, so its processes cannot be listed")
	}
	var lines []string
	for _, process := range a.marked(t) {
		args, _ := process.CmdLine() // It may have just ended.
		lines = append(lines, fmt.Sprintf("%d %s", process.PID, strings.Join(args, " ")))
	}
	return lines
}

func (a *Account) marked(t testing.TB) []procfs.Proc {
	t.Helper()
	all, err := procfs.AllProcs()
	if err != nil {
		t.Fatal(err)
	}
	var marked []procfs.Proc
	for _, process := range all {
		if limits, err := process.Limits(); err != nil || limits.FileLocks != uint64(a.mark) {
			continue
		}
		// A process whose first thread has ended shows as a zombie while the others run on.
		if stat, err := process.Stat(); err == nil && (stat.State != "Z" || stat.NumThreads > 1) {
			marked = append(marked, process)
		}
	}
	return marked
}

func (a *Account) killProcesses() {
	for _, process := range a.marked(a.t) {
		_ = syscall.Kill(process.PID, syscall.SIGKILL) // It may have just ended.
	}
}
