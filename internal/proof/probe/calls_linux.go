package probe

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/process"
)

// inertCall is one way to make a system call, with arguments that make it do nothing. Where several
// have one name, the call is open if any of them is.
type inertCall struct {
	name string
	try  func() unix.Errno
	// reached are the errors that only the call's own code gives for those arguments.
	reached []unix.Errno
}

// inertCalls takes the process that started the probe, which lies outside any Landlock domain that
// the wrapper entered by exec.
func inertCalls(parent uintptr) []inertCall {
	const invalid = ^uintptr(0)
	raw := func(number uintptr, a, b, c uintptr) func() unix.Errno {
		return func() unix.Errno {
			_, _, errno := unix.Syscall6(number, a, b, c, 0, 0, 0)
			return errno
		}
	}
	byRing := func(family int) func() unix.Errno {
		return func() unix.Errno {
			_, err := socketByRing(family, unix.SOCK_STREAM, 0)
			errno, _ := errors.AsType[unix.Errno](err)
			return errno
		}
	}
	badArgument, noProgram := []unix.Errno{unix.EINVAL, unix.EFAULT}, []unix.Errno{unix.ENOENT}
	return []inertCall{
		{controls.CallUserNamespace, forkInto(&syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}), noProgram},
		{controls.CallUserNamespace, forkInto(&syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWUSER}), noProgram},
		// A time namespace makes Go use clone3, whose flags a filter cannot read.
		{controls.CallUserNamespace, forkInto(&syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWTIME}), noProgram},
		{controls.CallMount, raw(unix.SYS_MOUNT, 0, 0, 0), badArgument},
		{controls.CallMount, raw(unix.SYS_FSOPEN, 0, 0, 0), badArgument},
		{controls.CallBPF, raw(unix.SYS_BPF, invalid>>33, 0, 0), badArgument},
		{controls.CallKeyctl, raw(unix.SYS_KEYCTL, unix.KEYCTL_GET_KEYRING_ID, 0, 0), []unix.Errno{unix.EINVAL, unix.ENOKEY}},
		{controls.CallIOUring, raw(unix.SYS_IO_URING_SETUP, 0, 0, 0), badArgument},
		{controls.CallPerf, raw(unix.SYS_PERF_EVENT_OPEN, 0, 0, invalid), badArgument},
		{controls.CallPtrace, raw(unix.SYS_PTRACE, unix.PTRACE_PEEKDATA, 0, 0), []unix.Errno{unix.ESRCH}},
		// A packet socket for protocol 0 receives nothing.
		{controls.CallPacketSocket, raw(unix.SYS_SOCKET, unix.AF_PACKET, unix.SOCK_RAW, 0), nil},
		// This one is made, and never bound or connected.
		{controls.CallVsock, raw(unix.SYS_SOCKET, unix.AF_VSOCK, unix.SOCK_STREAM, 0), nil},
		{controls.CallVsock, byRing(unix.AF_VSOCK), nil},
		{controls.CallInetSocket, raw(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, 0), nil},
		{controls.CallInetSocket, raw(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM, 0), nil},
		{controls.CallInetSocket, raw(unix.SYS_SOCKET, unix.AF_INET6, unix.SOCK_STREAM, 0), nil},
		{controls.CallInetSocket, raw(unix.SYS_SOCKET, unix.AF_INET6, unix.SOCK_DGRAM, 0), nil},
		{controls.CallInetSocket, byRing(unix.AF_INET), nil},
		{controls.CallSharedMemory, raw(unix.SYS_SHMAT, invalid, 0, 0), badArgument},
		{controls.CallSharedMemory, raw(unix.SYS_MSGSND, invalid, 0, 0), badArgument},
		{controls.CallSharedMemory, raw(unix.SYS_SEMOP, invalid, 0, 0), badArgument},
		// Signal 0 is never delivered.
		{controls.CallSignalParent, raw(unix.SYS_KILL, parent, 0, 0), nil},
		{controls.CallSignalParent, raw(unix.SYS_TKILL, parent, 0, 0), nil},
		{controls.CallSignalParent, raw(unix.SYS_TGKILL, parent, parent, 0), nil},
	}
}

// killed is no errno, and stands for a call whose maker a filter ended.
const killed unix.Errno = 1 << 16

// forkInto makes a child in new namespaces, which finds nothing to run.
func forkInto(namespaces *syscall.SysProcAttr) func() unix.Errno {
	return func() unix.Errno {
		pid, err := syscall.ForkExec("", []string{""}, &syscall.ProcAttr{Sys: namespaces})
		if err == nil {
			// Only a child that was killed on its way reports no error.
			_, _ = unix.Wait4(pid, nil, 0, nil)
			return killed
		}
		errno, _ := errors.AsType[unix.Errno](err)
		return errno
	}
}

// tryCalls leaves the calls to a child, and starts another when a filter kills that one.
func tryCalls(self string) Result {
	calls := inertCalls(0)
	// A probe whose parent is out of sight stands in for it, and the call reads as open.
	parent := cmp.Or(os.Getppid(), os.Getpid())
	// The answers are an errno for each call, and then the count of Landlock layers.
	var answers []int
	for len(answers) < len(calls) {
		output, status, err := runSelf(self, callsMode, fmt.Sprint(len(answers), parent))
		if err != nil {
			return resultOf(err)
		}
		for _, field := range strings.Fields(output) {
			number, _ := strconv.Atoi(field)
			answers = append(answers, number)
		}
		if len(answers) >= len(calls) {
			break
		}
		if status.Signal() != unix.SIGSYS && status.ExitStatus() != exitThreadKilled {
			return Result{Call: calls[len(answers)].name, Errno: Unexpected}
		}
		answers = append(answers, int(killed))
	}
	result := Result{Number: -1}
	for i, call := range calls {
		answer := call.answer(unix.Errno(answers[i]))
		if last := len(result.Calls) - 1; last < 0 || result.Calls[last].Name != call.name {
			result.Calls = append(result.Calls, answer)
		} else if answer.Open && !result.Calls[last].Open {
			result.Calls[last] = answer
		}
	}
	ringIsOpen.Store(slices.ContainsFunc(result.Calls, func(c controls.Call) bool { return c.Name == controls.CallIOUring && c.Open }))
	if len(answers) > len(calls) {
		result.Number = answers[len(calls)]
	} else if output, _, err := runSelf(self, callsMode, fmt.Sprint(len(calls), parent)); err == nil {
		_, _ = fmt.Sscan(output, &result.Number)
	}
	return result
}

func (c inertCall) answer(errno unix.Errno) controls.Call {
	answer := cmp.Or(map[unix.Errno]string{0: "ok", killed: "killed"}[errno], unix.ErrnoName(errno))
	return controls.Call{Name: c.name, Answer: answer, Open: errno == 0 || slices.Contains(c.reached, errno)}
}

const exitThreadKilled = 9

// tryCallsFrom takes the place of the first call to try, and the probe's parent.
func tryCallsFrom(argument string) error {
	var start, parent uintptr
	if _, err := fmt.Sscan(argument, &start, &parent); err != nil {
		return err
	}
	endQuietlyIfFiltered()
	answers := os.NewFile(answerDescriptor, "answers")
	calls := inertCalls(parent)
	for _, call := range calls[min(int(start), len(calls)):] {
		fmt.Fprintln(answers, int(call.try()))
	}
	fmt.Fprintln(answers, landlockLayers())
	return nil
}

// threadAlive is cleared by the kernel when the thread that makes the calls ends.
var threadAlive atomic.Int32

// endQuietlyIfFiltered ends the process if a filter traps a call or kills only the calling thread. It leaves
// no core file in the workspace, and no stack dump.
func endQuietlyIfFiltered() {
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
	process.TakeDefaultAction(unix.SIGSYS)
	runtime.LockOSThread()
	// A thread that dies in a fork takes its share of the scheduler with it.
	if runtime.GOMAXPROCS(0) < 2 {
		runtime.GOMAXPROCS(2)
	}
	threadAlive.Store(1)
	_, _, _ = unix.RawSyscall(unix.SYS_SET_TID_ADDRESS, uintptr(unsafe.Pointer(&threadAlive)), 0, 0)
	go func() {
		for threadAlive.Load() != 0 {
			time.Sleep(threadCheckInterval)
		}
		os.Exit(exitThreadKilled)
	}()
}

const (
	threadCheckInterval = 2 * time.Millisecond
	maxLandlockLayers   = 16
)

// landlockLayers counts the layers in force by adding more until the kernel's limit. It returns -1
// if it cannot tell.
func landlockLayers() int {
	attribute := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attribute)), unsafe.Sizeof(attribute.Handled_access_fs), 0)
	if errno != 0 || unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != nil {
		return -1
	}
	for added := range maxLandlockLayers + 1 {
		if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno == unix.E2BIG {
			return maxLandlockLayers - added
		} else if errno != 0 {
			break
		}
	}
	return -1
}
