package reaper

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/child"
)

// LaunchCovered starts a reaper in a mount namespace of its own, in which each of some paths shows
// its counterpart below tree. Any user but root needs a user namespace for that, where setuid programs
// have no power.
func LaunchCovered(programs, tree string, paths []string) (*Client, error) {
	attributes := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attributes.Cloneflags |= unix.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
	c, err := launch(programs, attributes)
	if err != nil {
		return nil, err
	}
	if _, _, err := child.Call[int](c.link, request{Covers: append([]string{tree}, slices.Sorted(slices.Values(paths))...)}); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// cover takes the tree and then the paths, outer ones first.
func cover(covers []string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("keep mounts private: %w", err)
	}
	// A cover may hide the tree itself.
	tree, err := unix.Open(covers[0], unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", covers[0], err)
	}
	defer unix.Close(tree)
	for _, path := range covers[1:] {
		if err := unix.Mount(fmt.Sprintf("/proc/self/fd/%d%s", tree, path), path, "", unix.MS_BIND, ""); err != nil {
			return fmt.Errorf("mount a copy on %s: %w", path, err)
		}
	}
	if os.Geteuid() == 0 {
		return nil
	}
	// This thread's children must start with no capability, as they would without it.
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}
