package monitor

import (
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/procevent"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

// subscribe asks for the kernel's process events.
func subscribe() (int, error) {
	// The kernel gives its first namespaces fixed numbers. From any other, a request goes unanswered.
	for kind, first := range map[string]string{"pid": "pid:[4026531836]", "user": "user:[4026531837]"} {
		if own, _ := os.Readlink("/proc/self/ns/" + kind); own != first {
			return -1, errors.New("sandcheck itself runs in a namespace")
		}
	}
	return procevent.Listen()
}

// follow keeps up with the family by the kernel's events, which are about the whole machine.
func (f *family) follow(socket int) (stop func()) {
	afterLoss := func(e event.Event) {
		e.Detail += "; the count is of the whole machine's forks, starts and exits"
		f.sink(e)
		f.scan()
	}
	farewell, _ := unix.FcntlInt(uintptr(socket), unix.F_DUPFD_CLOEXEC, 0)
	stopReceiving := receive("processes", socket, afterLoss, func(message []byte, from unix.Sockaddr) {
		if e, ok := procevent.Parse(message, from); ok {
			f.note(e)
		}
	})
	return sync.OnceFunc(func() {
		stopReceiving()
		procevent.Leave(farewell)
	})
}

func (f *family) note(e procevent.Event) {
	switch pid := e.Process; e.Kind {
	case procevent.Fork:
		f.known[pid] = relative{member: f.has(e.Parent), since: time.Now()}
	case procevent.Exec:
		if f.has(pid) || f.joined != nil && f.joined(pid) {
			line, _ := pid.Read("cmdline")
			f.report(pid, line)
		}
	case procevent.Exit:
		// If other threads live on, it is found again by its parent.
		delete(f.known, pid)
	}
}
