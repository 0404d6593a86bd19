package limits

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/process"
)

// rlimits returns the hard rlimits that bind a process. It can raise a soft one by itself.
func rlimits(machine fs.FS, proc string, status process.Status) ([]controls.Limit, error) {
	table, err := readText(machine, proc+"/limits")
	if err != nil {
		return nil, err
	}
	mayRaise, mayFork, err := exemptions(machine, proc, status)
	if err != nil || mayRaise {
		return nil, err
	}
	var list []controls.Limit
	for _, row := range []struct {
		label, setting string
		resource       controls.Resource
	}{
		{"Max address space", "RLIMIT_AS", controls.Memory},
		{"Max data size", "RLIMIT_DATA", controls.Memory},
		{"Max processes", "RLIMIT_NPROC", controls.Processes},
		{"Max cpu time", "RLIMIT_CPU", controls.CPU},
	} {
		_, rest, _ := strings.Cut(table, row.label)
		var soft, hard string
		if _, err := fmt.Sscan(rest, &soft, &hard); err != nil {
			return nil, fmt.Errorf("%s/limits has no row %q", proc, row.label)
		}
		if hard == "unlimited" || row.resource == controls.Processes && mayFork {
			continue
		}
		value, err := strconv.ParseUint(hard, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("parse %s/limits: %w", proc, err)
		}
		list = append(list, controls.Limit{Resource: row.resource, Setting: row.setting, Value: value})
	}
	return list, nil
}

// exemptions reports whether the process may raise its hard limits, and whether the kernel lets it
// fork past RLIMIT_NPROC. Both go by who it is on the machine, not in a user namespace.
func exemptions(machine fs.FS, proc string, status process.Status) (mayRaise, mayFork bool, err error) {
	var capabilities uint64
	ranges, err := uidMap(machine, proc)
	if err != nil {
		return false, false, err
	}
	// The lab's stand-in for the machine's own namespace lacks only the last id.
	if slices.Equal(ranges, everyUID()) || slices.Equal(ranges, []string{"0", "0", "4294967294"}) {
		capabilities = status.Mask("CapPrm")
	}
	mayRaise, mayFork = capabilities&(1<<unix.CAP_SYS_RESOURCE) != 0, capabilities&(1<<unix.CAP_SYS_ADMIN) != 0
	if !strings.HasPrefix(status.Field("Uid"), "0\t") {
		return mayRaise, mayFork, nil
	}
	// The status numbers users as the reader does, whose root may be an ordinary user.
	ranges, err = uidMap(machine, "proc/self")
	return mayRaise, mayFork || len(ranges) > 1 && ranges[0] == "0" && ranges[1] == "0", err
}

func everyUID() []string { return []string{"0", "0", "4294967295"} }

func uidMap(machine fs.FS, proc string) ([]string, error) {
	text, err := readText(machine, proc+"/uid_map")
	if errors.Is(err, fs.ErrNotExist) { // a kernel without user namespaces
		return everyUID(), nil
	}
	return strings.Fields(text), err
}
