package lab

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

func mount(kind, at string, flags uintptr, options string) error {
	if err := unix.Mount(kind, at, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", kind, strings.TrimPrefix(at, newRoot), err)
	}
	return nil
}

// bindReadOnly shows a path of the machine at its own place in the new tree.
func bindReadOnly(path string, recursive uint) error {
	if err := unix.Mount(path, newRoot+path, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("bind %s: %w", path, err)
	}
	return makeReadOnly(newRoot+path, recursive)
}

func makeReadOnly(path string, recursive uint) error {
	if err := unix.MountSetattr(unix.AT_FDCWD, path, recursive, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("make %s read-only (this needs Linux 5.12 or later): %w", strings.TrimPrefix(path, newRoot), err)
	}
	return nil
}

func pivot() error {
	if err := os.Chdir(newRoot); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the machine's root: %w", err)
	}
	return os.Chdir("/")
}
