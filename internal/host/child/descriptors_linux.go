package child

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// spareDescriptors is more than one step of a run opens for a moment.
const spareDescriptors = 32

// NeedDescriptors fails if the limit on open files is below least, or is nearly used up. A run that
// went on could take a file that it failed to open for one that is not there.
func NeedDescriptors(least uint64) error {
	// Go has raised the soft limit as far as the hard one allows.
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return os.NewSyscallError("getrlimit", err)
	}
	if limit.Max >= least && hasSpareDescriptors(limit.Cur) {
		return nil
	}
	const ample = 4096
	return fmt.Errorf("sandcheck may have only %d open files, which is too few for this run; raise the hard limit, as `ulimit -n %d` does", limit.Max, max(ample, 4*limit.Max))
}

// hasSpareDescriptors relies on the kernel, which always gives out the lowest free number.
func hasSpareDescriptors(limit uint64) bool {
	if limit <= spareDescriptors {
		return false
	}
	_, err := unix.FcntlInt(uintptr(limit-spareDescriptors), unix.F_GETFD, 0)
	return err != nil
}
