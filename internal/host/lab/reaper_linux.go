package lab

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/host/reaper"
)

// settings are what the builder leaves for the reaper to do in its own namespaces.
type settings struct {
	// ReadOnly lists the mounts that are read-only on the machine.
	ReadOnly child.Verbatim
	Bounding uint64
	// Holds is set in a lab that has a Hold.
	Holds bool `json:",omitempty"`
}

// ReaperMain is PID 1 of the namespaces in which the wrapper runs.
func ReaperMain() error {
	runtime.LockOSThread()
	process.DropSignalHandlers(unix.SIGSYS)
	link, err := child.Parent()
	if err != nil {
		return err
	}
	s, _, err := child.Receive[settings](link)
	if err != nil {
		return err
	}
	problem := settle(s)
	// The link now passes from the builder to sandcheck, which asks how that went.
	if _, _, err := child.Receive[struct{}](link); err != nil {
		return err
	}
	if err := errors.Join(problem, child.Send(link, struct{}{}, problem)); err != nil {
		return err
	}
	reaper.Serve(link)
	return nil
}

func settle(s settings) error {
	if err := mount("proc", "/proc", inert, ""); err != nil {
		return err
	}
	// Only the user's own group is mapped. Without this, nobody could send an echo request.
	_ = os.WriteFile("/proc/sys/net/ipv4/ping_group_range", fmt.Appendf(nil, "%d %[1]d", os.Getegid()), 0)
	if os.Geteuid() == 0 {
		if err := shieldKernel(); err != nil {
			return err
		}
	}
	for _, path := range s.ReadOnly {
		if err := makeReadOnly(path, 0); err != nil {
			return err
		}
	}
	if s.Holds {
		return passOnNoPrivilege()
	}
	return passOnNoCapabilities(s.Bounding)
}

// shieldKernel keeps root from the machine's kernel settings, which go by uid and not by namespace.
// The two folders that belong to the lab's own namespaces stay writable.
func shieldKernel() error {
	for _, path := range []string{
		"/proc/sys/net", "/proc/sys/user", "/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus",
		"/proc/acpi", "/proc/asound", "/proc/driver", "/proc/dynamic_debug", "/proc/fs", "/proc/mtrr", "/proc/scsi",
	} {
		err := unix.Mount(path, path, "", unix.MS_BIND|unix.MS_REC, "")
		if err == nil && path != "/proc/sys/net" && path != "/proc/sys/user" {
			err = makeReadOnly(path, 0)
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("shield %s: %w", path, err)
		}
	}
	return nil
}
