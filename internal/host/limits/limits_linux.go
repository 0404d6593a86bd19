// Package limits reads, from outside, the bounds on what a process may consume.
//
// Only what the kernel enforces and the process cannot lift counts. Weights, memory.high and soft
// rlimits are left out. So are the reader's own cgroups where no mount shows them, as above the
// root of a container: they bind the reader too, and are no part of a sandbox that it starts.
package limits

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/process"
)

// Of returns the tightest value of each setting that binds a process, sorted by resource and setting.
// A cgroup that cannot be read is an error, never the absence of a limit.
func Of(pid int) (*controls.Limits, error) {
	limits, err := Through(os.DirFS("/"), pid)
	if err != nil {
		return nil, fmt.Errorf("read the limits of process %d: %w", pid, err)
	}
	return limits, nil
}

// Through is Of for a machine whose files are read in another way. Their paths start at its root.
func Through(machine fs.FS, pid int) (*controls.Limits, error) {
	proc := "proc/" + strconv.Itoa(pid)
	list, err := cgroupLimits(machine, proc)
	if err != nil {
		return nil, err
	}
	// Read after the cgroups, since version 1 shows an ended process in the root of each hierarchy.
	text, err := readText(machine, proc+"/status")
	if err != nil {
		return nil, err
	}
	status := process.Status(text)
	if status.HasEnded() {
		return nil, os.ErrProcessDone
	}
	own, err := rlimits(machine, proc, status)
	if err != nil {
		return nil, err
	}
	list = append(list, own...)
	slices.SortFunc(list, func(a, b controls.Limit) int {
		return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Setting, b.Setting), cmp.Compare(a.Value, b.Value))
	})
	return &controls.Limits{
		Origin: controls.Origin{Seen: controls.Outside, Whose: controls.OfWorkload},
		List:   slices.CompactFunc(list, func(a, b controls.Limit) bool { return a.Setting == b.Setting }),
	}, nil
}

func readText(machine fs.FS, name string) (string, error) {
	data, err := fs.ReadFile(machine, name)
	return strings.TrimSpace(string(data)), err
}
