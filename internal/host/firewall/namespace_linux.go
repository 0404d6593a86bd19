package firewall

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
)

// Inside calls do on a thread that is in the network namespace.
func Inside(netns *os.File, do func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := visit(netns, do)
		// A thread that could not return stays locked, and so ends with this goroutine.
		if home {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

func visit(netns *os.File, do func() error) (home bool, err error) {
	const current = "/proc/thread-self/ns/net"
	if sameNamespace(netns, current) {
		return true, do()
	}
	own, err := os.Open(current)
	if err != nil {
		return true, err
	}
	defer own.Close()
	if err := unix.Setns(int(netns.Fd()), unix.CLONE_NEWNET); err != nil {
		return true, fmt.Errorf("enter the network namespace: %w", err)
	}
	err = do()
	return unix.Setns(int(own.Fd()), unix.CLONE_NEWNET) == nil, err
}

func sameNamespace(namespace *os.File, path string) bool {
	a, errA := namespace.Stat()
	b, errB := os.Stat(path)
	return errA == nil && errB == nil && os.SameFile(a, b)
}

// links lists the interfaces of the thread's namespace that are up, and the loopback.
func links() ([]link, error) {
	all, err := netlink.LinkList()
	if err != nil {
		return nil, fmt.Errorf("list the interfaces: %w", err)
	}
	var list []link
	for _, l := range all {
		if a := l.Attrs(); a.Flags&(net.FlagUp|net.FlagLoopback) != 0 {
			list = append(list, link{uint32(a.Index), a.Name, a.Flags&net.FlagLoopback != 0})
		}
	}
	return list, nil
}

// legacyTables reads a list of the thread's namespace. A table appears there on its first use.
func legacyTables(list string) ([]string, error) {
	names, err := os.ReadFile("/proc/thread-self/net/" + list)
	// The list belongs to the machine's root unless the namespace had a root of its own when it was made.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	return slices.Sorted(strings.FieldsSeq(string(names))), err
}

// seenBy renumbers the subject as rules do: by the user namespace that owns their network namespace.
// Only a process in there shows its maps, so without one the answer is nil.
func (s Subject) seenBy(netns *os.File) *Subject {
	fd, err := unix.IoctlRetInt(int(netns.Fd()), unix.NS_GET_USERNS)
	if err != nil {
		return nil
	}
	owner := os.NewFile(uintptr(fd), "user namespace")
	defer owner.Close()
	if sameNamespace(owner, "/proc/self/ns/user") {
		return &s
	}
	for _, pid := range process.All() {
		if !sameNamespace(owner, pid.Path("ns/user")) {
			continue
		}
		if uid, gid := pid.IDMap("uid_map").Inside(s.UID), pid.IDMap("gid_map").Inside(s.GID); uid != nil && gid != nil {
			return &Subject{UID: *uid, GID: *gid}
		}
	}
	return nil
}
