package probe

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
)

// inertCall is a system call with arguments that make it do nothing.
type inertCall struct {
	name string
	try  func() unix.Errno
	// reached are the errors that only the call's own code gives for those arguments.
	reached []unix.Errno
}

func inertCalls() []inertCall {
	const invalid = ^uintptr(0)
	raw := func(number uintptr, a, b, c uintptr) func() unix.Errno {
		return func() unix.Errno {
			_, _, errno := unix.Syscall6(number, a, b, c, 0, 0, 0)
			return errno
		}
	}
	badArgument := []unix.Errno{unix.EINVAL, unix.EFAULT}
	return []inertCall{
		{controls.CallUserNamespace, tryUserNamespace, []unix.Errno{unix.ENOENT}},
		{controls.CallMount, raw(unix.SYS_MOUNT, 0, 0, 0), badArgument},
		{controls.CallBPF, raw(unix.SYS_BPF, invalid>>33, 0, 0), badArgument},
		{controls.CallKeyctl, raw(unix.SYS_KEYCTL, unix.KEYCTL_GET_KEYRING_ID, 0, 0), []unix.Errno{unix.EINVAL, unix.ENOKEY}},
		{controls.CallIOUring, raw(unix.SYS_IO_URING_SETUP, 0, 0, 0), badArgument},
		{controls.CallPerf, raw(unix.SYS_PERF_EVENT_OPEN, 0, 0, invalid), badArgument},
		{controls.CallPtrace, raw(unix.SYS_PTRACE, unix.PTRACE_PEEKDATA, 0, 0), []unix.Errno{unix.ESRCH}},
		// A packet socket for protocol 0 receives nothing.
		{controls.CallPacketSocket, raw(unix.SYS_SOCKET, unix.AF_PACKET, unix.SOCK_RAW, 0), nil},
		{controls.CallInetSocket, raw(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, 0), nil},
		{controls.CallSharedMemory, raw(unix.SYS_SHMAT, invalid, 0, 0), badArgument},
		{controls.CallSignalParent, func() unix.Errno { return errnoOf(unix.Kill(grandparent(), 0)) }, nil},
	}
}

// grandparent is the process that started the probe, and so lies outside any Landlock domain that
// the wrapper entered by exec. Where it is unknown the probe stands in, and the call reads as open.
func grandparent() int {
	if pid, _ := strconv.Atoi(parentOf(strconv.Itoa(os.Getppid()))); pid > 0 {
		return pid
	}
	return os.Getppid()
}

// tryUserNamespace makes a child in a new user namespace, which finds nothing to run.
func tryUserNamespace() unix.Errno {
	_, err := syscall.ForkExec("", []string{""}, &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}})
	return errnoOf(err)
}

func errnoOf(err error) unix.Errno {
	errno, _ := errors.AsType[unix.Errno](err)
	return errno
}

// tryCalls leaves the calls to a child, and starts another when a filter kills that one.
func tryCalls(self string) Result {
	calls := inertCalls()
	result := Result{Number: -1}
	for {
		output, status, err := runSelf(self, callsMode, strconv.Itoa(len(result.Calls)))
		if err != nil {
			return resultOf(err)
		}
		for _, field := range strings.Fields(output) {
			number, _ := strconv.Atoi(field)
			if len(result.Calls) == len(calls) {
				result.Number = number
				break
			}
			call, errno := calls[len(result.Calls)], unix.Errno(number)
			answer := controls.Call{Name: call.name, Answer: unix.ErrnoName(errno), Open: errno == 0 || slices.Contains(call.reached, errno)}
			if errno == 0 {
				answer.Answer = "ok"
			}
			result.Calls = append(result.Calls, answer)
		}
		if len(result.Calls) == len(calls) {
			return result
		}
		if status.Signal() != unix.SIGSYS && status.ExitStatus() != exitThreadKilled {
			return Result{Call: calls[len(result.Calls)].name, Errno: Unexpected}
		}
		result.Calls = append(result.Calls, controls.Call{Name: calls[len(result.Calls)].name, Answer: "killed"})
	}
}

const exitThreadKilled = 9

func tryCallsFrom(first string) error {
	start, err := strconv.Atoi(first)
	if err != nil {
		return err
	}
	// A filter that kills must not leave a core file in the workspace.
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})
	runtime.LockOSThread()
	go exitWhenThreadDies(unix.Gettid())
	answers := os.NewFile(answerDescriptor, "answers")
	calls := inertCalls()
	for _, call := range calls[min(start, len(calls)):] {
		fmt.Fprintln(answers, int(call.try()))
	}
	fmt.Fprintln(answers, landlockLayers())
	return nil
}

// exitWhenThreadDies ends the process if a filter kills only the thread that makes the calls.
func exitWhenThreadDies(thread int) {
	for {
		time.Sleep(threadCheckInterval)
		status, err := readEnds(unix.AT_FDCWD, fmt.Sprintf("/proc/self/task/%d/status", thread))
		if strings.Contains(string(status), "State:\tZ") || errors.Is(err, unix.ENOENT) && unix.Access("/proc/self", unix.F_OK) == nil {
			os.Exit(exitThreadKilled)
		}
	}
}

const (
	threadCheckInterval = 20 * time.Millisecond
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
