package jail

import (
	"cmp"
	"io"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/sandcheck/sandcheck/internal/host/lab"
)

// terminal is the workload's own, which leaves it no hold on the caller's.
type terminal struct {
	master, screen *os.File
	// keyboard is the caller's input, if that was made raw. Usual is how it was before.
	keyboard *os.File
	usual    unix.Termios
	resized  chan os.Signal
	sizing   chan struct{}
}

// connectTerminal gives the workload a terminal for each of the caller's streams that is one.
func (s *streams) connectTerminal(c *Jail, outer [3]*os.File) error {
	for i, file := range outer {
		if file == nil || !term.IsTerminal(int(descriptor(file))) {
			outer[i] = nil
		}
	}
	screen := cmp.Or(outer[1], outer[2], outer[0])
	if screen == nil {
		return nil
	}
	master, slave, err := openTerminal(c.inside("/dev/pts/ptmx"))
	if err != nil {
		return err
	}
	t := &terminal{master: master, screen: screen, resized: make(chan os.Signal, 1), sizing: make(chan struct{})}
	s.terminal, s.made = t, append(s.made, slave)
	for i, file := range outer {
		if file != nil {
			s.inner[i], s.controlling = slave, &i
		}
	}
	signal.Notify(t.resized, unix.SIGWINCH)
	t.copySize()
	go func() {
		defer close(t.sizing)
		for range t.resized {
			t.copySize()
		}
	}()
	modes, err := unix.IoctlGetTermios(int(descriptor(cmp.Or(outer[0], screen))), unix.TCGETS)
	if err != nil {
		return err
	}
	if outer[0] != nil && !inBackground(outer[0]) {
		if err := t.makeRaw(c.lab, outer[0], *modes); err != nil {
			return err
		}
		s.source, s.sink = outer[0], master
	} else {
		// The caller's terminal still does this.
		modes.Oflag &^= unix.OPOST
	}
	s.output.Go(func() {
		relay(screen, master)
		// Should the screen fail, the workload must not stall on it.
		relay(io.Discard, master)
	})
	return unix.IoctlSetTermios(int(descriptor(slave)), unix.TCSETS, modes)
}

func openTerminal(multiplexer string) (master, slave *os.File, err error) {
	if master, err = os.OpenFile(multiplexer, os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return nil, nil, err
	}
	if err = unix.IoctlSetPointerInt(int(descriptor(master)), unix.TIOCSPTLCK, 0); err == nil {
		fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(descriptor(master)), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
		if err = errno; errno == 0 {
			return master, os.NewFile(fd, "terminal"), nil
		}
	}
	_ = master.Close()
	return nil, nil, os.NewSyscallError("open a terminal", err)
}

// inBackground reports whether touching the terminal would stop this process.
func inBackground(file *os.File) bool {
	group, err := unix.IoctlGetUint32(int(descriptor(file)), unix.TIOCGPGRP)
	return err == nil && group != 0 && int(group) != unix.Getpgrp()
}

// makeRaw leaves echo, line editing and Ctrl-C to the workload's terminal.
func (t *terminal) makeRaw(l *lab.Lab, keyboard *os.File, usual unix.Termios) error {
	raw := usual
	raw.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	raw.Oflag &^= unix.OPOST
	raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 1, 0
	if err := l.MindTerminal(keyboard, lab.TerminalModes{Usual: usual, Raw: raw}); err != nil {
		return err
	}
	t.keyboard, t.usual = keyboard, usual
	return unix.IoctlSetTermios(int(descriptor(keyboard)), unix.TCSETS, &raw)
}

func (t *terminal) copySize() {
	if size, err := unix.IoctlGetWinsize(int(descriptor(t.screen)), unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(int(descriptor(t.master)), unix.TIOCSWINSZ, size)
	}
}

func (t *terminal) close() {
	signal.Stop(t.resized)
	close(t.resized)
	<-t.sizing
	_ = t.master.Close()
	if t.keyboard != nil {
		// Unread input may be the terminal's answer to a question that the workload printed.
		_ = unix.IoctlSetInt(int(descriptor(t.keyboard)), unix.TCFLSH, unix.TCIFLUSH)
		_ = unix.IoctlSetTermios(int(descriptor(t.keyboard)), unix.TCSETS, &t.usual)
	}
}
