package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/sandcheck/sandcheck/internal/report"
)

// progress counts the seconds of slow work on a terminal.
type progress struct {
	screen io.Writer
	// mu is held while the screen is in other use.
	mu             sync.Mutex
	shown, stopped bool
}

func showProgress(w io.Writer, work string) *progress {
	p := &progress{screen: w}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		go func() {
			began := time.Now()
			for now := range time.Tick(time.Second) {
				if !p.draw(fmt.Sprintf("%s… %.0f s", report.Plain(work), now.Sub(began).Seconds())) {
					return
				}
			}
		}()
	}
	return p
}

func (p *progress) draw(line string) (goOn bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopped {
		p.shown = true
		fmt.Fprint(p.screen, "\r"+line)
	}
	return !p.stopped
}

// pause clears the line, and keeps it clear until resume is called.
func (p *progress) pause() (resume func()) {
	p.mu.Lock()
	if p.shown {
		p.shown = false
		fmt.Fprint(p.screen, "\r\x1b[K")
	}
	return p.mu.Unlock
}

func (p *progress) stop() {
	defer p.pause()()
	p.stopped = true
}
