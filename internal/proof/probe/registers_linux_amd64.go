package probe

import (
	"errors"

	"golang.org/x/sys/unix"
)

func readCall(id int) (call, error) {
	const codeSegment64 = 0x33
	var r unix.PtraceRegs
	if err := unix.PtraceGetRegs(id, &r); err != nil {
		return call{}, err
	}
	if r.Cs != codeSegment64 {
		return call{}, errors.ErrUnsupported
	}
	return call{int(r.Orig_rax), [6]uint64{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}, int(r.Rax)}, nil
}

// modernized turns a call that only older processors have into the one that replaced it.
func modernized(c call) call {
	here, a := uint64(1<<32+unix.AT_FDCWD), c.arguments
	switch c.number {
	case unix.SYS_CREAT:
		return call{number: unix.SYS_OPENAT, arguments: [6]uint64{here, a[0], unix.O_CREAT | unix.O_WRONLY}}
	case unix.SYS_RENAME:
		return call{number: unix.SYS_RENAMEAT2, arguments: [6]uint64{here, a[0], here, a[1]}}
	case unix.SYS_RENAMEAT:
		return call{number: unix.SYS_RENAMEAT2, arguments: a}
	case unix.SYS_LINK:
		return call{number: unix.SYS_LINKAT, arguments: [6]uint64{here, a[0], here, a[1]}}
	case unix.SYS_SYMLINK:
		return call{number: unix.SYS_SYMLINKAT, arguments: [6]uint64{a[0], here, a[1]}}
	case unix.SYS_OPEN:
		c.number = unix.SYS_OPENAT
	case unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_ACCESS:
		c.number = unix.SYS_FACCESSAT
	case unix.SYS_UNLINK, unix.SYS_RMDIR:
		c.number = unix.SYS_UNLINKAT
	case unix.SYS_MKDIR, unix.SYS_MKNOD:
		c.number = unix.SYS_MKDIRAT
	case unix.SYS_CHMOD, unix.SYS_CHOWN:
		c.number = unix.SYS_FCHMODAT
	case unix.SYS_LCHOWN:
		return call{number: unix.SYS_FCHOWNAT, arguments: [6]uint64{here, a[0], 4: unix.AT_SYMLINK_NOFOLLOW}}
	default:
		return c
	}
	c.arguments = [6]uint64{here, a[0], a[1]}
	return c
}
