// Package reaper is the parent of every process that a run starts. Orphans fall to it, so none can
// slip away, and it ends them all when sandcheck ends, even by SIGKILL.
package reaper

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// Role is the name under which sandcheck runs as the reaper of a run in place.
const Role = "sandcheck-reaper"

// Command is a process to start.
type Command struct {
	Arguments   child.Verbatim
	Environment child.Verbatim
	Folder      string `json:"-"`
	// OwnsTerminal makes the third file the controlling terminal.
	OwnsTerminal bool
	// Terminal, if set, is the number of the file that is to be the controlling terminal.
	Terminal *int `json:",omitempty"`
	// KeepsSignal starts the process with probe.HarmlessSignal blocked.
	KeepsSignal bool
}

// request asks for a command to be started or, without one, for a process group to be signalled.
type request struct {
	Command *Command `json:",omitempty"`
	// Folder is the command's, byte for byte.
	Folder []byte
	// Covers asks for mounts instead. See LaunchCovered.
	Covers child.Verbatim `json:",omitempty"`
	// Key asks for a decoy key instead.
	Key    *Key `json:",omitempty"`
	Group  int
	Signal unix.Signal
}

// Main is the reaper of a run in place.
func Main() error {
	link, err := child.Parent()
	if err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	Serve(link)
	sweep()
	return nil
}

// Serve starts processes from the calling thread until the link closes.
func Serve(link *child.Link) {
	runtime.LockOSThread()
	s := &server{exits: map[int]*os.File{}, started: make(chan struct{}, 1)}
	go s.reap()
	for {
		asked, files, err := child.Receive[request](link)
		if err != nil {
			return
		}
		var pid int
		var pidfd []*os.File
		switch {
		case asked.Command != nil:
			asked.Command.Folder = string(asked.Folder)
			pid, pidfd, err = s.start(*asked.Command, files[0], files[1:])
		case len(asked.Covers) > 0:
			err = cover(asked.Covers)
		case asked.Key != nil:
			pid, err = addKey(*asked.Key)
		default:
			s.signal(asked.Group, asked.Signal)
		}
		_ = child.Send(link, pid, err, pidfd...)
		child.CloseAll(pidfd)
	}
}

type server struct {
	mu sync.Mutex
	// exits holds, for each running command, the pipe that is to get its wait status.
	exits   map[int]*os.File
	started chan struct{}
}

func (s *server) start(command Command, exit *os.File, files []*os.File) (int, []*os.File, error) {
	defer child.CloseAll(files)
	s.mu.Lock()
	defer s.mu.Unlock()
	pid, pidfd, err := forkExec(command, files)
	if err != nil {
		return 0, nil, errors.Join(err, exit.Close())
	}
	s.exits[pid] = exit
	select {
	case s.started <- struct{}{}:
	default:
	}
	return pid, []*os.File{os.NewFile(uintptr(pidfd), "pidfd")}, nil
}

func forkExec(command Command, files []*os.File) (pid, pidfd int, err error) {
	if err := os.Chdir(command.Folder); err != nil {
		return 0, 0, err
	}
	for _, entry := range command.Environment {
		if folders, ok := strings.CutPrefix(entry, "PATH="); ok {
			_ = os.Setenv("PATH", folders)
		}
	}
	program, err := exec.LookPath(command.Arguments[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return 0, 0, fmt.Errorf("%s: %w", command.Arguments[0], errors.Unwrap(err))
	}
	attributes := &syscall.ProcAttr{Env: command.Environment, Sys: &syscall.SysProcAttr{Setsid: true, PidFD: &pidfd}}
	if command.OwnsTerminal {
		attributes.Sys.Setctty, attributes.Sys.Ctty = true, 2
	} else if command.Terminal != nil {
		attributes.Sys.Setctty, attributes.Sys.Ctty = true, *command.Terminal
	}
	for _, file := range files {
		attributes.Files = append(attributes.Files, file.Fd())
	}
	start := func() (err error) {
		if pid, err = syscall.ForkExec(program, command.Arguments, attributes); err != nil {
			return fmt.Errorf("%s: %w", program, err)
		}
		return nil
	}
	if command.KeepsSignal {
		err = probe.WithHarmlessSignalBlocked(start)
	} else {
		err = start()
	}
	return pid, pidfd, err
}

// signal reaches a group only while its leader is unreaped, when the number cannot be a stranger's.
func (s *server) signal(group int, signal unix.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.exits[group] != nil {
		_ = unix.Kill(-group, signal)
	}
}

func (s *server) reap() {
	for {
		var info unix.Siginfo
		if err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOWAIT|unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			<-s.started
			continue
		}
		s.mu.Lock()
		var status unix.WaitStatus
		if pid, _ := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil); s.exits[pid] != nil {
			fmt.Fprint(s.exits[pid], uint32(status))
			_ = s.exits[pid].Close()
			delete(s.exits, pid)
		}
		s.mu.Unlock()
	}
}

const (
	// tidyTime lets a wrapper remove what it made on the real machine before it is killed.
	tidyTime = 2 * time.Second
	// killTime bounds the wait for processes that cannot be killed, such as another user's.
	killTime      = 2 * time.Second
	sweepInterval = time.Millisecond
)

func sweep() {
	self := process.PID(os.Getpid())
	asked := map[process.PID]bool{}
	for began := time.Now(); time.Since(began) < tidyTime+killTime; time.Sleep(sweepInterval) {
		left := self.Descendants()
		if len(left) == 0 {
			return
		}
		for _, pid := range left {
			if arguments := pid.Arguments(); time.Since(began) > tidyTime || len(arguments) == 3 && arguments[1] == probe.BeatMode {
				_ = unix.Kill(int(pid), unix.SIGKILL)
			} else if !asked[pid] {
				asked[pid] = true
				_ = unix.Kill(int(pid), unix.SIGTERM)
			}
		}
	}
}
