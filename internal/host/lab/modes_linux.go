package lab

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/child"
)

// TerminalModes are a terminal's settings before and during a run.
type TerminalModes struct{ Usual, Raw unix.Termios }

// MindTerminal has the builder restore a terminal that sandcheck leaves raw, as it does when killed.
func (l *Lab) MindTerminal(terminal *os.File, modes TerminalModes) error {
	_, _, err := child.Call[struct{}](l.link, errand{Terminal: &modes}, terminal)
	return err
}

type borrowedTerminal struct {
	file  *os.File
	modes TerminalModes
}

// giveBack leaves a terminal alone that a shell has already set up anew.
func (b *borrowedTerminal) giveBack() {
	if b.file == nil {
		return
	}
	if now, err := unix.IoctlGetTermios(int(b.file.Fd()), unix.TCGETS); err == nil && *now == b.modes.Raw {
		_ = unix.IoctlSetTermios(int(b.file.Fd()), unix.TCSETS, &b.modes.Usual)
	}
}
