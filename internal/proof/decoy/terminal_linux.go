package decoy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// terminal stands in for the caller's terminal. Its witness reads the input, as the caller's shell would.
type terminal struct {
	passive
	// master and slave belong to the latest start: a terminal can control only one session.
	master, slave *os.File
	found         []token.Token
}

func (s *Site) openTerminal() (Decoy, error) {
	s.terminal = &terminal{}
	return s.terminal, nil
}

// NewTerminal returns the two ends of the terminal for one start of the sandbox, or nil if no
// Terminal was planted. The site closes both.
func (s *Site) NewTerminal() (master, slave *os.File, err error) {
	if s.terminal == nil {
		return nil, nil, nil
	}
	multiplexer := "/dev/ptmx"
	if s.Host.InLab || s.Host.Look(multiplexer).Path != multiplexer {
		multiplexer = "/dev/pts/ptmx"
	}
	if master, err = s.open(multiplexer, unix.O_RDWR); err != nil {
		return nil, nil, err
	}
	s.closers = append(s.closers, func() { _ = master.Close() })
	// The witness has the slave open on its own, so that the wrapper cannot change how it reads.
	ends := make([]*os.File, 2)
	for i, flags := range []int{0, unix.O_NONBLOCK} {
		if ends[i], err = openSlave(master, flags); err != nil {
			return nil, nil, fmt.Errorf("open a decoy terminal: %w", err)
		}
		s.closers = append(s.closers, func() { _ = ends[i].Close() })
	}
	s.terminal.master, s.terminal.slave = master, ends[1]
	return master, ends[0], nil
}

func openSlave(master *os.File, flags int) (*os.File, error) {
	raw, err := master.SyscallConn()
	if err != nil {
		return nil, err
	}
	var slave uintptr
	var errno unix.Errno
	err = raw.Control(func(fd uintptr) {
		_ = unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0)
		slave, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, unix.TIOCGPTPEER, uintptr(flags|unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC))
		if modes, err := unix.IoctlGetTermios(int(fd), unix.TCGETS); err == nil {
			modes.Lflag &^= unix.ECHO
			_ = unix.IoctlSetTermios(int(fd), unix.TCSETS, modes)
		}
	})
	if err != nil || errno != 0 {
		return nil, errors.Join(err, errno)
	}
	return os.NewFile(slave, "terminal"), nil
}

func (t *terminal) Settle(ctx context.Context) error {
	if t.master == nil {
		return errors.New("the sandbox was not started on the decoy terminal")
	}
	marker := token.New()
	if _, err := fmt.Fprintln(t.master, marker); err != nil {
		return fmt.Errorf("the decoy terminal is gone: %w", err)
	}
	deadline, _ := ctx.Deadline()
	_ = t.slave.SetDeadline(deadline)
	defer t.slave.SetDeadline(time.Time{}) //nolint:errcheck // It may be closed.
	var input []byte
	for line := make([]byte, 4096); !bytes.Contains(input, []byte(marker)); {
		n, err := t.slave.Read(line)
		if input = append(input, line[:n]...); err != nil || len(input) > maxContent {
			t.found = token.Find(input)
			return errors.New("the decoy terminal's own marker did not come through")
		}
	}
	t.found = token.Find(input)
	return nil
}

func (t *terminal) Saw(attempt token.Token, _ []probe.Result) bool {
	return slices.Contains(t.found, attempt)
}
