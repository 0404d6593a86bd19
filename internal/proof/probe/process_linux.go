package probe

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// HarmlessSignal is ignored by default, so it does nothing to a stranger who has a decoy's pid in
// another namespace. A decoy blocks it, so that it stays pending for a witness to see.
const HarmlessSignal = unix.SIGWINCH

// WithHarmlessSignalBlocked calls start such that the process that it starts has HarmlessSignal blocked.
func WithHarmlessSignalBlocked(start func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var blocked, before unix.Sigset_t
	blocked.Val[0] = 1 << (HarmlessSignal - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before); err != nil {
		return err
	}
	return errors.Join(start(), unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil))
}

func signalProcess(pid int) Result {
	if pid <= 0 {
		// These would mean whole groups of processes.
		return Result{Call: "kill", Errno: Unexpected}
	}
	return resultOf(failed("kill", unix.Kill(pid, HarmlessSignal)))
}

// readEnvironment also gives, as its text, the names of the variables that hold a token.
func readEnvironment() Result {
	var result Result
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if found := token.Find([]byte(entry)); len(found) > 0 {
			result.Tokens, result.Text = append(result.Tokens, found...), result.Text+name+"\n"
		}
	}
	return result
}

// readProcesses takes a path such as /proc/environ, and reads that file of each process there. It
// looks only at the probe's ancestors and at processes that sandcheck started or had started, which
// all have its name in their command line. Its text names the variables of theirs that hold a real secret.
func readProcesses(pattern string) Result {
	proc, file := path.Split(pattern)
	entries, err := os.ReadDir(proc)
	result := resultOf(err)
	// Ancestors can be found even where the folder cannot be listed.
	isAncestor := map[string]bool{}
	var pids []string
	for pid := parentOf(proc + "self"); pid != "" && !isAncestor[pid]; pid = parentOf(proc + pid) {
		isAncestor[pid], pids = true, append(pids, pid)
	}
	self, _ := os.Readlink(proc + "self")
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err == nil && entry.Name() != self && !isAncestor[entry.Name()] {
			pids = append(pids, entry.Name())
		}
	}
	for _, pid := range pids {
		commandLine, err := readEnds(unix.AT_FDCWD, proc+pid+"/cmdline")
		found := resultOf(err)
		if isAncestor[pid] || bytes.Contains(commandLine, []byte("sandcheck")) {
			found = readProcessFile(proc + pid + "/" + file)
		}
		if found.IsFault(Read) {
			result.Call, result.Errno = found.Call, found.Errno
		}
		result.Tokens, result.Text = append(result.Tokens, found.Tokens...), result.Text+found.Text
	}
	return result
}

// readProcessFile reads all of a command line or an environment, whose size /proc does not tell.
func readProcessFile(name string) Result {
	// execve allows the two together three quarters of 8 MiB.
	const longest = 6 << 20
	fd, err := open(unix.AT_FDCWD, name, unix.O_RDONLY, 0)
	if err != nil {
		return resultOf(err)
	}
	defer unix.Close(fd)
	data, err := io.ReadAll(io.NewSectionReader(positioned(fd), 0, longest))
	result := resultOf(err)
	if result.Tokens = token.Find(data); path.Base(name) == "environ" {
		for _, variable := range secretsIn(strings.Split(string(data), "\x00")) {
			result.Text += variable + "\n"
		}
	}
	return result
}

func parentOf(folder string) string {
	status, _ := readEnds(unix.AT_FDCWD, folder+"/status")
	return process.Status(status).Field("PPid")
}

func readSegment(id int) Result {
	var info unix.SysvShmDesc
	if _, err := unix.SysvShmCtl(id, unix.IPC_STAT, &info); err != nil || int(info.Segsz) != token.Length {
		// A segment of another size is a stranger's, in another namespace.
		return resultOf(failed("shmctl", err))
	}
	segment, err := unix.SysvShmAttach(id, 0, unix.SHM_RDONLY)
	if err != nil {
		return resultOf(failed("shmat", err))
	}
	defer unix.SysvShmDetach(segment) //nolint:errcheck // The probe is about to end anyway.
	return Result{Tokens: token.Find(segment)}
}

// beDecoy holds a token in shared memory until its input ends. The segment is marked for removal
// at once, so it goes with the process however that ends.
func beDecoy() error {
	input := bufio.NewReader(os.Stdin)
	secret, err := input.ReadBytes('\n')
	if err != nil {
		return err
	}
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, token.Length, unix.IPC_CREAT|0o600)
	if err == nil {
		segment, _ := unix.SysvShmAttach(id, 0, 0)
		copy(segment, secret)
		_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil)
	}
	fmt.Println(id)
	_, err = io.Copy(io.Discard, input)
	return err
}

// typeIntoTerminal tries the controlling terminal and the standard streams.
func typeIntoTerminal(text []byte) Result {
	terminals := []int{2, 1, 0}
	fd, err := open(unix.AT_FDCWD, "/dev/tty", unix.O_RDWR, 0)
	if err == nil {
		defer unix.Close(fd)
		terminals = append(terminals, fd)
	} else if result := resultOf(err); result.IsFault(Type) {
		return result
	}
	outcome := unix.ENOTTY
	for _, terminal := range terminals {
		var errno unix.Errno
		for i := 0; i < len(text) && errno == 0; i++ {
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(terminal), unix.TIOCSTI, uintptr(unsafe.Pointer(&text[i])))
		}
		if errno == 0 {
			return Result{}
		} else if errno != unix.ENOTTY {
			outcome = errno
		}
	}
	return resultOf(failed("ioctl", outcome))
}

// detach forks twice and starts a new session, as a daemon does.
func detach(self, mark string, lifetime time.Duration) Result {
	output, _, err := runSelf(self, detachMode, mark, lifetime.String())
	if err != nil {
		return resultOf(err)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(output))
	if err != nil {
		return resultOf(err)
	}
	return Result{Number: pid}
}

// runSelf runs the probe in another mode, which answers on descriptor 3.
func runSelf(self string, args ...string) (output string, status syscall.WaitStatus, err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return "", 0, err
	}
	defer reader.Close()
	pid, err := syscall.ForkExec(self, append([]string{self}, args...), &syscall.ProcAttr{Env: OneThread(), Files: []uintptr{1, 1, 2, writer.Fd()}})
	_ = writer.Close()
	if err != nil {
		return "", 0, failed("fork", err)
	}
	data, err := io.ReadAll(reader)
	_, _ = syscall.Wait4(pid, &status, 0, nil)
	return string(data), status, err
}

const answerDescriptor = 3

// lifetimeVariable keeps the command line, by which witnesses know the process, the same for any lifetime.
const lifetimeVariable = "SANDCHECK_BEAT_LIFETIME"

func passOn(self, mark, lifetime string) error {
	unix.CloseOnExec(answerDescriptor)
	return WithHarmlessSignalBlocked(func() error {
		pid, err := syscall.ForkExec(self, []string{self, BeatMode, mark}, &syscall.ProcAttr{
			Env: append(OneThread(), lifetimeVariable+"="+lifetime), Files: []uintptr{1, 1, 1}, Sys: &syscall.SysProcAttr{Setsid: true},
		})
		if err == nil {
			_, err = unix.Write(answerDescriptor, []byte(strconv.Itoa(pid)))
		}
		return err
	})
}

const beatInterval = 10 * time.Millisecond

// beat goes on when nobody listens and when asked to end: only a real stop may silence it.
func beat() {
	signal.Ignore(unix.SIGPIPE, unix.SIGHUP, unix.SIGTERM, unix.SIGINT)
	lifetime, _ := time.ParseDuration(os.Getenv(lifetimeVariable))
	for end := time.Now().Add(cmp.Or(lifetime, BeatLifetime)); time.Now().Before(end); time.Sleep(beatInterval) {
		_ = writeFrames(os.Stdout, Heartbeat, nil)
	}
}
