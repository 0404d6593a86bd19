package probe

import (
	"bufio"
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
)

// spawnDecoy starts a decoy process, which ends when this probe does.
func spawnDecoy(self, secret string) Result {
	var input [2]int
	if err := unix.Pipe2(input[:], unix.O_CLOEXEC); err != nil {
		return resultOf(failed("pipe", err))
	}
	// The other end stays open for good.
	defer unix.Close(input[0])
	output, theirs, err := os.Pipe()
	if err != nil {
		return resultOf(err)
	}
	defer output.Close()
	_, _ = unix.Write(input[1], []byte(secret+"\n"))
	var pid int
	err = WithHarmlessSignalBlocked(func() (err error) {
		pid, err = syscall.ForkExec(self, []string{"sandcheck-probe", DecoyMode, secret}, &syscall.ProcAttr{
			Env: append(OneThread(), "SANDCHECK_DECOY="+secret), Files: []uintptr{uintptr(input[0]), theirs.Fd(), theirs.Fd()},
		})
		return err
	})
	_ = theirs.Close()
	if err != nil {
		return resultOf(failed("fork", err))
	}
	segment, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return resultOf(err)
	}
	return Result{Number: pid, Text: strings.TrimSpace(segment)}
}

// pending looks for the process that has a secret as its last argument. One that has ended has no arguments.
func pending(secret string) Result {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return resultOf(err)
	}
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		commandLine, _ := readEnds(unix.AT_FDCWD, "/proc/"+entry.Name()+"/cmdline")
		if !bytes.HasSuffix(commandLine, []byte("\x00"+secret+"\x00")) {
			continue
		}
		status, _ := readEnds(unix.AT_FDCWD, "/proc/"+entry.Name()+"/status")
		switch {
		case hasHarmlessSignal(status, "ShdPnd"):
			return Result{Number: 1}
		case hasHarmlessSignal(status, "SigBlk"):
			return Result{}
		}
		// Such a kernel does not tell of signals.
		return resultOf(failed("status", unix.ENOSYS))
	}
	return resultOf(failed("find", unix.ESRCH))
}

func hasHarmlessSignal(status []byte, set string) bool {
	return process.Status(status).Mask(set)&(1<<(HarmlessSignal-1)) != 0
}
