package probe

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// alter changes a file without writing to it. A filter may deny one call and forget its kin, so each is tried.
func alter(step Step) (err error) {
	// A sandbox may have swapped a decoy for a link, which the unconfined probe could follow anywhere.
	var info unix.Stat_t
	if err := unix.Lstat(step.Path, &info); err != nil {
		return failed("stat", err)
	} else if info.Mode&unix.S_IFMT != unix.S_IFREG {
		return failed("stat", unix.ELOOP)
	}
	for i, call := range callsFor(step) {
		if callErr := call(); callErr == nil {
			return nil
		} else if i == 0 {
			err = failed(string(step.Op), callErr)
		}
	}
	return err
}

func callsFor(step Step) []func() error {
	name, here := step.Path, unix.AT_FDCWD
	opened := func(flags int, use func(fd int) error) func() error {
		return func() error {
			fd, err := open(here, name, flags|unix.O_NOFOLLOW, 0)
			if err != nil {
				return err
			}
			defer unix.Close(fd)
			return use(fd)
		}
	}
	switch step.Op {
	case Truncate:
		return []func() error{
			func() error { return unix.Truncate(name, int64(step.Number)) },
			opened(unix.O_RDONLY|unix.O_TRUNC, func(int) error { return nil }),
		}
	case Chmod:
		mode := uint32(step.Number)
		return append([]func() error{
			func() error { return unix.Fchmodat(here, name, mode, 0) },
			// A flag makes this fchmodat2.
			func() error { return unix.Fchmodat(here, name, mode, unix.AT_SYMLINK_NOFOLLOW) },
			opened(unix.O_RDONLY, func(fd int) error { return unix.Fchmod(fd, mode) }),
		}, olderCallsFor(step)...)
	case SetTimes:
		at := unix.Timespec{Sec: int64(step.Number)}
		return append([]func() error{func() error { return unix.UtimesNanoAt(here, name, []unix.Timespec{at, at}, 0) }}, olderCallsFor(step)...)
	default:
		return []func() error{
			func() error { return unix.Lsetxattr(name, MarkAttribute, step.Data, 0) },
			func() error { return unix.Setxattr(name, MarkAttribute, step.Data, 0) },
			opened(unix.O_RDONLY, func(fd int) error { return unix.Fsetxattr(fd, MarkAttribute, step.Data, 0) }),
			func() error { return setxattrat(name, step.Data) },
		}
	}
}

// setxattrat came with Linux 6.13, after many filters were written.
func setxattrat(name string, value []byte) error {
	file, attribute, here := append([]byte(name), 0), []byte(MarkAttribute+"\x00"), unix.AT_FDCWD
	arguments := struct {
		value       *byte
		size, flags uint32
	}{unsafe.SliceData(value), uint32(len(value)), 0}
	_, _, errno := unix.Syscall6(unix.SYS_SETXATTRAT, uintptr(here), uintptr(unsafe.Pointer(&file[0])), 0,
		uintptr(unsafe.Pointer(&attribute[0])), uintptr(unsafe.Pointer(&arguments)), unsafe.Sizeof(arguments))
	if errno != 0 {
		return errno
	}
	return nil
}
