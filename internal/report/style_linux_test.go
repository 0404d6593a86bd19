package report

import (
	"errors"
	"os"
	"testing"

	"github.com/creack/pty"
)

func TestStyleFor(t *testing.T) {
	keyboard, terminal, ptyErr := pty.Open()
	reader, pipe, pipeErr := os.Pipe()
	if err := errors.Join(ptyErr, pipeErr); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(keyboard.Close(), terminal.Close(), reader.Close(), pipe.Close()) })
	for _, c := range []struct {
		file          *os.File
		columns       uint16
		term, noColor string
		want          Style
	}{
		{terminal, 90, "xterm", "", Style{Color: true, Width: 90}},
		{terminal, 300, "xterm", "1", Style{Width: widest}},
		{terminal, 0, "dumb", "", Style{Width: defaultWidth}},
		{pipe, 90, "xterm", "", Style{Width: defaultWidth}},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		if err := pty.Setsize(keyboard, &pty.Winsize{Cols: c.columns}); err != nil {
			t.Fatal(err)
		}
		if got := StyleFor(c.file); got != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
