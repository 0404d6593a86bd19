package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	readRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	fileRights = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE
)

// confine becomes a command that may use only some paths. Its arguments are read=PATH and write=PATH,
// then "--" and the command. It makes the system calls itself, as Landlock's library needs cgo.
func confine(arguments []string) error {
	end := slices.Index(arguments, "--")
	if end < 0 || end == len(arguments)-1 {
		return errors.New("no command follows the Landlock rules")
	}
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return fmt.Errorf("this kernel has no Landlock: %w", errno)
	}
	// Versions 2 and 3 each added one right.
	all := uint64(unix.LANDLOCK_ACCESS_FS_REFER)<<(min(version, 3)-1) - 1
	// A ruleset's attributes begin with the rights on files, and may end there.
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&all)), unsafe.Sizeof(all), 0)
	if errno != 0 {
		return fmt.Errorf("make a Landlock ruleset: %w", errno)
	}
	for _, rule := range arguments[:end] {
		access, path, _ := strings.Cut(rule, "=")
		rights := all
		if access == "read" {
			rights = readRights
		}
		if err := allow(ruleset, path, rights); err != nil {
			return fmt.Errorf("allow %s: %w", path, err)
		}
	}
	// The restriction belongs to the thread that takes it on, which must be the one to exec.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return fmt.Errorf("enforce the Landlock rules: %w", errno)
	}
	command := arguments[end+1:]
	return fmt.Errorf("run %s: %w", command[0], unix.Exec(command[0], command, os.Environ()))
}

// allow passes over a path that the guest lacks.
func allow(ruleset uintptr, path string, rights uint64) error {
	file, err := os.OpenFile(path, unix.O_PATH, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && !info.IsDir() {
		rights &= fileRights
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(file.Fd())}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
