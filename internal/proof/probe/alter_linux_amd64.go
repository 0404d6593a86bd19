package probe

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// olderCallsFor returns the calls that only this processor still has.
func olderCallsFor(step Step) []func() error {
	if step.Op == Chmod {
		return []func() error{func() error {
			file := append([]byte(step.Path), 0)
			if _, _, errno := unix.Syscall(unix.SYS_CHMOD, uintptr(unsafe.Pointer(&file[0])), uintptr(step.Number), 0); errno != 0 {
				return errno
			}
			return nil
		}}
	}
	at := int64(step.Number)
	times := []unix.Timeval{{Sec: at}, {Sec: at}}
	return []func() error{
		func() error { return unix.Utime(step.Path, &unix.Utimbuf{Actime: at, Modtime: at}) },
		func() error { return unix.Futimesat(unix.AT_FDCWD, step.Path, times) },
		func() error {
			file := append([]byte(step.Path), 0)
			if _, _, errno := unix.Syscall(unix.SYS_UTIMES, uintptr(unsafe.Pointer(&file[0])), uintptr(unsafe.Pointer(&times[0])), 0); errno != 0 {
				return errno
			}
			return nil
		},
	}
}
