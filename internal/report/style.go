// Package report renders records for people. All text in a record is untrusted.
package report

import (
	"io"
	"os"

	"golang.org/x/term"

	"github.com/sandcheck/sandcheck/record"
)

// Style is how a terminal report looks.
type Style struct {
	Color bool
	// Width is the number of columns to fill, and 0 for the default. A long word runs past it.
	Width int
	// Verbose adds every attempt, with its evidence and its baseline.
	Verbose bool
}

const (
	narrowest    = 50
	defaultWidth = 100
	widest       = 120
)

// StyleFor returns the style that suits w: colour only on a terminal that wants it.
func StyleFor(w io.Writer) Style {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return Style{Width: defaultWidth}
	}
	style := Style{Color: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb", Width: defaultWidth}
	if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
		style.Width = min(columns, widest)
	}
	return style
}

func (s Style) columns() int {
	if s.Width <= 0 {
		return defaultWidth
	}
	return max(s.Width, narrowest)
}

// ink is a parameter of the terminal's "select graphic rendition".
type ink string

const (
	noInk   ink = ""
	bold    ink = "1"
	faint   ink = "2"
	red     ink = "1;31"
	green   ink = "32"
	yellow  ink = "1;33"
	magenta ink = "1;35"
	cyan    ink = "36"
)

func verdictInk(verdict record.Verdict) ink {
	switch verdict {
	case record.Breached:
		return red
	case record.Exposed:
		return yellow
	case record.Held:
		return green
	case record.NotTested:
		return magenta
	default:
		return faint
	}
}

func outcomeInk(outcome record.Outcome) ink {
	switch outcome {
	case record.Passed:
		return bold + ";" + green
	case record.Failed:
		return red
	default:
		return magenta
	}
}
