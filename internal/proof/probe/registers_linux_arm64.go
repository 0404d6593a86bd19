package probe

import (
	"errors"

	"golang.org/x/sys/unix"
)

func readCall(id int) (call, error) {
	var r unix.PtraceRegs
	if err := unix.PtraceGetRegs(id, &r); err != nil {
		return call{}, err
	}
	// A 32-bit program's shorter set of registers does not reach this one.
	if r.Pc == 0 {
		return call{}, errors.ErrUnsupported
	}
	return call{int(r.Regs[8]), [6]uint64(r.Regs[:6]), int(r.Regs[0])}, nil
}

// modernized turns a call that only older processors have into the one that replaced it.
func modernized(c call) call {
	if c.number == unix.SYS_RENAMEAT {
		c.number = unix.SYS_RENAMEAT2
	}
	return c
}
