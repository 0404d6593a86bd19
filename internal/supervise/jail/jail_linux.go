package jail

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/host/process"
)

// Config says what a jail shows. A path may lead through links, and need not exist. A relative one
// starts at this process's folder. Where paths nest, the innermost decides.
type Config struct {
	// Workspace is really written, and is where the workload starts.
	Workspace string
	// Home and RuntimeDir default to HOME and XDG_RUNTIME_DIR.
	Home, RuntimeDir string
	// Assets are hidden. A folder is empty. A file is absent or, in the workspace, empty.
	Assets []string
	// Hidden are sandcheck's own files, and are hidden as assets are. One in the workspace cannot be
	// created either. Make it before Open or after Close: to replace it between them ends the run.
	Hidden []string
	// ReadOnly cannot be changed, removed or replaced. One in a hidden folder stays hidden.
	ReadOnly []string
	// LetIn is shown copy-on-write, even below a hidden folder.
	LetIn []string
	// Decoys are paths outside the hidden folders at which something will be planted.
	Decoys []string
}

// Jail is a sealed place for one workload.
type Jail struct {
	// Root is the jail's file tree, for planting. Its workspace is the real one: see IsReal.
	Root *os.File
	// Workspace and Home have no links in them.
	Workspace, Home string
	// Limits says what this jail leaves open.
	Limits []string

	lab     *lab.Lab
	layout  *layout
	journal *journal
	// empty is closed when the reaper has ended, which the kernel allows only after all the rest.
	empty  chan struct{}
	killed atomic.Bool
	broken atomic.Pointer[error]

	mu       sync.Mutex
	workload *Workload
	closed   bool
}

// Open makes a jail and confirms its seal. The context bounds only that.
func Open(ctx context.Context, config Config) (_ *Jail, err error) {
	c := &Jail{empty: make(chan struct{})}
	if c.layout, err = newLayout(config); err != nil {
		return nil, err
	}
	c.Workspace, c.Home = c.layout.workspace, c.layout.home
	if c.journal, err = openJournal(c.layout.journals, c.Workspace); err != nil {
		return nil, fmt.Errorf("open the journal of placeholders: %w; set XDG_STATE_HOME to a folder that you can write", err)
	}
	defer func() {
		if err != nil {
			if c.lab != nil {
				c.lab.Close()
			}
			err = errors.Join(err, c.journal.close())
		}
	}()
	if err := c.layout.plan(ctx, config, c.journal); err != nil {
		return nil, err
	}
	if c.lab, err = lab.BuildHold(ctx, c.layout.hold, c.layout.written); err != nil {
		return nil, err
	}
	c.Root, c.Limits = c.lab.Root, c.layout.limits
	for _, folder := range c.lab.Hidden {
		c.Limits = append(c.Limits, folder+" could not be copied, and is empty")
	}
	// Opened first, it reports every change that the confirmation could miss.
	table, err := unix.Open(c.Reaper().Path("mountinfo"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open the jail's mount table: %w", err)
	}
	if err := c.confirm(); err != nil {
		_ = unix.Close(table)
		return nil, fmt.Errorf("the lab's seal is not whole, so nothing was run: %w", err)
	}
	go c.watch(table)
	return c, nil
}

// watch waits for the reaper's end. It brings that about if a guarded file loses its mount, as
// happens when something outside replaces the file.
func (c *Jail) watch(table int) {
	defer close(c.empty)
	defer unix.Close(table)
	watched := []unix.PollFd{{Fd: int32(c.lab.ReaperHandle().Fd()), Events: unix.POLLIN}, {Fd: int32(table), Events: unix.POLLPRI}}
	for {
		if _, err := unix.Poll(watched, -1); err != nil {
			continue
		}
		if watched[0].Revents != 0 {
			return
		}
		if lost := c.lostGuard(); lost != "" && !c.killed.Load() {
			err := fmt.Errorf("%s was replaced or moved from outside, which ended its protection", lost)
			c.broken.CompareAndSwap(nil, &err)
			c.Kill()
		}
	}
}

// Broken says why the jail killed its workload of its own accord, or is nil.
func (c *Jail) Broken() error {
	if err := c.broken.Load(); err != nil {
		return *err
	}
	return nil
}

// Kill ends every process in the jail. It does not wait, and any goroutine may call it at any time.
// The networks and the files stay until Close.
func (c *Jail) Kill() {
	c.killed.Store(true)
	// When a PID namespace loses its first process, the kernel forbids forks and kills the rest.
	if handle, err := c.lab.ReaperHandle().SyscallConn(); err == nil {
		_ = handle.Control(func(fd uintptr) { _ = unix.PidfdSendSignal(int(fd), unix.SIGKILL, nil, 0) })
	}
}

// Wait returns nil once the kernel confirms that no process is left.
func (c *Jail) Wait(ctx context.Context) error {
	select {
	case <-c.empty:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for the workload's processes to end: %w", context.Cause(ctx))
	}
}

// Close kills what is left, restores the terminal and removes the workspace's placeholders.
func (c *Jail) Close() error {
	c.Kill()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil
	}
	c.closed = true
	if c.workload != nil {
		c.workload.Wait()
	}
	<-c.empty
	c.lab.Close()
	return c.journal.close()
}

// Reaper returns the jail's first process, which is sandcheck's. All the others descend from it.
func (c *Jail) Reaper() process.PID { return c.lab.Reaper.PID }

// IsReal reports whether writing to a path below Root would change the real workspace.
func (c *Jail) IsReal(path string) bool { return c.layout.isReal(follow(path).end) }

// Socket returns a new socket in the workload's network or the far one, where every address is local.
func (c *Jail) Socket(kind lab.SocketKind) (*os.File, error) { return c.lab.Socket(kind) }

// Listen listens on a free TCP port of 127.0.0.1 in the workload's network.
func (c *Jail) Listen() (net.Listener, error) {
	socket, err := c.Socket(lab.SocketKind{Family: unix.AF_INET, Type: unix.SOCK_STREAM})
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	if err = unix.Bind(int(socket.Fd()), &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err == nil {
		err = unix.Listen(int(socket.Fd()), unix.SOMAXCONN)
	}
	if err != nil {
		return nil, fmt.Errorf("listen on the lab's loopback: %w", err)
	}
	return net.FileListener(socket)
}
