package probe

import (
	"cmp"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
)

// tracer follows a command and its descendants from one system call to the next.
type tracer struct {
	trace Trace
	size  int
	// touched and contacted are the trace's entries, as sets.
	touched   map[Touch]bool
	contacted map[Contact]bool

	threads map[int]*thread
	// sockets are by what /proc calls them, which holds across a fork or a dup.
	sockets map[string]*tracedSocket
	// self is the tracing thread's id under /proc, or "" if that does not show it.
	self string
}

// thread is a traced one.
type thread struct {
	id int
	// folder is its own under /proc, once that is known.
	folder string
	inCall bool
	// finish notes the call that it is in, once the result is known.
	finish func(result int, errno Errno)
}

func newTracer() *tracer {
	self, _ := os.Readlink("/proc/thread-self")
	_, self, _ = strings.Cut(self, "/task/")
	return &tracer{
		touched: map[Touch]bool{}, contacted: map[Contact]bool{}, threads: map[int]*thread{}, sockets: map[string]*tracedSocket{},
		self: self,
	}
}

func (t *tracer) miss(why string) { t.trace.Missing = cmp.Or(t.trace.Missing, why) }

// hasRoom counts an entry against the trace's bound.
func (t *tracer) hasRoom(text int) bool {
	const fixedPart = 64
	t.size += fixedPart + text
	t.trace.Cut = t.size > maxTraced
	return !t.trace.Cut
}

func (t *tracer) touch(touch Touch) {
	if !t.touched[touch] && t.hasRoom(len(touch.Path)) {
		t.touched[touch], t.trace.Paths = true, append(t.trace.Paths, touch)
	}
}

func (t *tracer) contact(contact Contact) {
	if !t.contacted[contact] && t.hasRoom(len(contact.Path)+len(contact.Name)) {
		t.contacted[contact], t.trace.Contacts = true, append(t.trace.Contacts, contact)
	}
}

// start starts a program, traced if the sandbox allows that.
func (t *tracer) start(program string, arguments []string, files []uintptr) (pid int, err error) {
	attributes := &syscall.ProcAttr{Env: os.Environ(), Files: files, Sys: &syscall.SysProcAttr{Setpgid: true, Ptrace: true}}
	here, _ := unix.Getwd()
	note := t.pathNote(Touch{Action: Executed}, against(here, program), true)
	if pid, err = syscall.ForkExec(program, arguments, attributes); err == nil && t.take(pid) {
		note("")
		return pid, nil
	}
	attributes.Sys.Ptrace = false
	if pid, err = syscall.ForkExec(program, arguments, attributes); err == nil {
		t.miss("the sandbox does not allow tracing with ptrace")
	}
	note(resultOf(err).Errno)
	return pid, err
}

// take begins to trace a child that waits before its first instruction, or else ends it.
func (t *tracer) take(pid int) bool {
	const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE |
		unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_EXITKILL
	if _, status, err := wait(pid); err != nil || !status.Stopped() {
		// A filter killed it for asking.
		return false
	}
	if unix.PtraceSetOptions(pid, options) != nil || unix.PtraceSyscall(pid, 0) != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
		_, _, _ = wait(pid)
		return false
	}
	if t.threads[pid] = (&thread{id: pid}); t.self == "" {
		t.miss("the sandbox has no /proc, so relative paths and requests to proxies were not traced")
	}
	return true
}

func wait(pid int) (found int, status syscall.WaitStatus, err error) {
	for {
		if found, err = syscall.Wait4(pid, &status, unix.WALL, nil); !errors.Is(err, unix.EINTR) {
			return found, status, err
		}
	}
}

// follow returns once the first process has ended.
func (t *tracer) follow(first int) syscall.WaitStatus {
	for {
		id, status, err := wait(-1)
		if err != nil {
			return syscall.WaitStatus(unix.SIGKILL)
		}
		if status.Stopped() {
			_ = unix.PtraceSyscall(id, int(t.stopped(id, status)))
			continue
		}
		if t.forget(id); id == first {
			return status
		}
	}
}

// forget drops a thread. A call that it never returned from was still a try.
func (t *tracer) forget(id int) {
	if th := t.threads[id]; th != nil && th.finish != nil {
		th.finish(-1, "EINTR")
	}
	delete(t.threads, id)
}

// endRest kills what the first process left behind.
func (t *tracer) endRest() {
	for id := range t.threads {
		if unix.Kill(id, unix.SIGKILL) != nil {
			t.forget(id)
		}
	}
	for len(t.threads) > 0 {
		id, status, err := wait(-1)
		if err != nil {
			return
		}
		if status.Stopped() {
			t.threads[id] = cmp.Or(t.threads[id], &thread{id: id})
			_ = unix.Kill(id, unix.SIGKILL)
		} else {
			t.forget(id)
		}
	}
}

// stopped handles a thread's stop, and returns the signal to pass on. A stop signal is passed on too,
// but holds nothing: the stop that follows is resumed like any other.
func (t *tracer) stopped(id int, status syscall.WaitStatus) unix.Signal {
	const atCall = unix.SIGTRAP | 0x80
	signal, th := status.StopSignal(), t.threads[id]
	if th == nil {
		th = &thread{id: id}
		if t.threads[id] = th; signal == unix.SIGSTOP {
			// This is how the kernel hands over a new one.
			return 0
		}
	}
	switch {
	case signal == atCall:
		t.atCall(th)
	case status.TrapCause() == unix.PTRACE_EVENT_EXEC:
		// A thread that starts a program takes over its leader's id.
		if former, err := unix.PtraceGetEventMsg(id); err == nil && int(former) != id && t.threads[int(former)] != nil {
			t.forget(id)
			t.threads[id] = t.threads[int(former)]
			t.threads[id].id, t.threads[id].folder = id, ""
			delete(t.threads, int(former))
		}
	case status.TrapCause() <= 0:
		return signal
	}
	return 0
}

func (t *tracer) atCall(th *thread) {
	if th.inCall = !th.inCall; !th.inCall && th.finish == nil {
		return
	}
	c, err := readCall(th.id)
	switch {
	case errors.Is(err, unix.ESRCH):
	case err != nil:
		t.miss("the system calls of a program for this kind of processor cannot be read")
	case th.inCall:
		if th.finish = t.enterSocketCall(th, c); th.finish == nil {
			th.finish = t.enterPathCall(th, c)
		}
	default:
		var errno Errno
		if c.result < 0 {
			// Those without a name are the kernel's own, for a call that it will restart.
			errno = Errno(cmp.Or(unix.ErrnoName(unix.Errno(-c.result)), "EINTR"))
		}
		th.finish(c.result, errno)
		th.finish = nil
	}
}

// call is a system call as the registers have it: its arguments at the entry, its result at the exit.
type call struct {
	number    int
	arguments [6]uint64
	result    int
}

// read returns as much as there is of some of a thread's memory.
func (th *thread) read(address uint64, size int) []byte {
	data := make([]byte, size)
	n, _ := unix.PtracePeekData(th.id, uintptr(address), data)
	return data[:n]
}

// link reads one of a thread's links under /proc, or returns "".
func (t *tracer) link(th *thread, name string) string {
	if th.folder == "" && t.self != "" && th.isStopped() {
		th.folder = t.folderOf(th.id)
	}
	if th.folder == "" {
		return ""
	}
	target, _ := os.Readlink(th.folder + "/" + name)
	return target
}

// folderOf searches where /proc is that of an outer PID namespace, and so has other numbers.
func (t *tracer) folderOf(id int) string {
	if t.self == strconv.Itoa(unix.Gettid()) {
		return "/proc/" + strconv.Itoa(id)
	}
	candidates, _ := filepath.Glob("/proc/[0-9]*/task/*/status")
	for _, name := range slices.Backward(candidates) {
		status, _ := os.ReadFile(name)
		if s := process.Status(status); s.Field("TracerPid") == t.self && strings.HasSuffix("\t"+s.Field("NSpid"), "\t"+strconv.Itoa(id)) {
			return path.Dir(name)
		}
	}
	t.miss("a process could not be found under /proc, so its relative paths and requests to proxies were not traced")
	return ""
}

func (t *tracer) descriptor(th *thread, fd int) string {
	if fd == unix.AT_FDCWD {
		return t.link(th, "cwd")
	}
	return t.link(th, "fd/"+strconv.Itoa(fd))
}
