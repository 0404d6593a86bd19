package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/child"
)

// Hold is how a lab for a real workload differs from a copy of the machine. No path has a link in
// it, though some are links.
type Hold struct {
	// Workspace is the one folder that is really written, byte for byte.
	Workspace []byte
	// LeftOut is not copied, except for what is Shown below it. Both lie outside the workspace.
	LeftOut, Shown child.Verbatim
	// These become mount points, which cannot be removed or renamed. An empty file or folder covers
	// each that is Masked, and none of them lies below one that is.
	Pinned, ReadOnly, Masked child.Verbatim
}

func (h *Hold) workspace() string { return string(h.Workspace) }

// View tells which of the machine's paths a hold shows.
type View struct{ shown map[string]bool }

// View leaves the masks out of account.
func (h *Hold) View() View {
	v := View{map[string]bool{}}
	for _, path := range h.Shown {
		v.shown[path] = true
	}
	for _, path := range h.LeftOut {
		v.shown[path] = false
	}
	v.shown[h.workspace()] = true
	return v
}

// Hides goes by the nearest path that the hold names.
func (v View) Hides(path string) bool {
	for ; len(v.shown) > 0 && len(path) > 1; path = filepath.Dir(path) {
		if shown, named := v.shown[path]; named {
			return !shown
		}
	}
	return false
}

// LeadsOn reports whether the hold names a path, or something below it.
func (v View) LeadsOn(path string) bool {
	for named := range v.shown {
		for ; len(named) >= len(path) && named != "/"; named = filepath.Dir(named) {
			if named == path {
				return true
			}
		}
	}
	return false
}

// BuildHold makes a lab for a workload that may be hostile, in which the given paths can be written.
// What its reaper starts has no privilege. It confirms the seal, but not the hold's paths.
func BuildHold(ctx context.Context, hold Hold, paths []string) (*Lab, error) {
	return buildTo(ctx, "", plan{Paths: slices.Concat(paths, []string{"/etc", hold.workspace()}), Hold: &hold})
}

// ReaperHandle returns a pidfd of a hold's reaper, which Close closes.
func (l *Lab) ReaperHandle() *os.File { return l.reaperHandle }

// Resolver returns the address in the far network that a hold's /etc/resolv.conf names.
func Resolver() netip.Addr { return HostAddress().Next() }

// leaveOut makes a hidden folder, with only the way to what the hold names below it.
func (t *tree) leaveOut(path string, info fs.FileInfo, m *mountinfo.Info) error {
	if !info.IsDir() || !t.view.LeadsOn(path) {
		return nil
	}
	if err := os.Mkdir(newRoot+path, 0o700); err != nil {
		return err
	}
	if !t.view.Hides(filepath.Dir(path)) {
		// On a mount of its own it is writable even if its parent is not.
		if err := mount("tmpfs", newRoot+path, unix.MS_NOSUID|unix.MS_NODEV, ""); err != nil {
			return err
		}
	}
	for _, below := range t.above[path] {
		if err := t.copyEntry(below, m); err != nil {
			return err
		}
	}
	return mirror(path, newRoot+path)
}

func bindWorkspace(path string) error {
	if err := os.Mkdir(newRoot+path, 0o700); err != nil {
		return err
	}
	return bind(path, newRoot+path, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
}

// bind follows a link at the end of neither path, so a link too can be made a mount point.
func bind(source, target string, attributes uint64) error {
	mounts, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		defer unix.Close(mounts)
		err = unix.MountSetattr(mounts, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
	}
	if err == nil {
		err = unix.MoveMount(mounts, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return fmt.Errorf("mount on %s: %w", target[len(newRoot):], err)
	}
	return nil
}

// enter lays the hold's mounts on the new tree, and moves this process into it.
func (h *Hold) enter() error {
	// Sorted, a folder comes before what it holds.
	paths := slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.Pinned, h.ReadOnly, h.Masked))))
	for number, path := range paths {
		var err error
		switch {
		case slices.Contains(h.Masked, path):
			err = mask(path, staging+"/mask"+strconv.Itoa(number))
		case slices.Contains(h.ReadOnly, path):
			err = bind(newRoot+path, newRoot+path, unix.MOUNT_ATTR_RDONLY)
		default:
			err = bind(newRoot+path, newRoot+path, 0)
		}
		if err != nil {
			return err
		}
	}
	if err := nameResolver(); err != nil {
		return fmt.Errorf("replace /etc/resolv.conf: %w", err)
	}
	if err := pivot(); err != nil {
		return err
	}
	if err := anchor(); err != nil {
		return fmt.Errorf("anchor the mounts: %w", err)
	}
	return nil
}

func mask(path, empty string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Mkdir(empty, 0o700)
	} else {
		err = os.WriteFile(empty, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return bind(empty, newRoot+path, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
}

func nameResolver() error {
	const own, usual = staging + "/resolv.conf", newRoot + "/etc/resolv.conf"
	if err := os.WriteFile(own, []byte("nameserver "+Resolver().String()+"\n"), 0o644); err != nil {
		return err
	}
	if err := unix.Mknod(usual, unix.S_IFREG|0o644, 0); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	return bind(own, usual, unix.MOUNT_ATTR_RDONLY)
}

// anchor stacks a copy of the whole tree on the root, and moves into the copy.
//
// The kernel refuses to remove or rename a mount point only if it is one in the caller's own mount
// namespace. A nested sandbox drops its old root, and could then do either through a descriptor that
// it had kept. The tree underneath goes along into every nested namespace, and cannot be dropped.
func anchor() error {
	top, err := unix.OpenTree(unix.AT_FDCWD, "/", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return err
	}
	defer unix.Close(top)
	if err := unix.MoveMount(top, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	if err := unix.Fchdir(top); err != nil {
		return err
	}
	return unix.Chroot(".")
}

// silenceFarNetwork makes the far network answer no ping, and refuse every datagram and not just a
// few each second. A kernel that lacks one of these settings is sealed all the same.
func silenceFarNetwork() {
	for setting, value := range map[string]string{
		"ipv4/icmp_echo_ignore_all": "1", "ipv6/icmp/echo_ignore_all": "1", "ipv4/icmp_ratemask": "0", "ipv6/icmp/ratemask": "\n",
	} {
		_ = os.WriteFile("/proc/sys/net/"+setting, []byte(value), 0)
	}
}
