package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandcheck/sandcheck/internal/report"
)

// progress counts the seconds of slow work on a terminal.
type progress struct {
	screen io.Writer
	done   atomic.Int64
	// mu is held while the screen is in other use.
	mu             sync.Mutex
	shown, stopped bool
}

func showProgress(w io.Writer, work string) *progress {
	p := &progress{screen: w}
	p.animate(time.Second, func() string { return report.Plain(work) + "…" })
	return p
}

// showBar also shows how much of a known amount of work is done.
func showBar(w io.Writer, total int, things string) *progress {
	const redraw, width = 250 * time.Millisecond, 20
	p := &progress{screen: w}
	if total > 0 {
		p.animate(redraw, func() string {
			done := int(p.done.Load())
			return fmt.Sprintf("[%s%s] %d of %d %s,", strings.Repeat("#", width*done/total), strings.Repeat(".", width-width*done/total), done, total, things)
		})
	}
	return p
}

func (p *progress) reach(done int) { p.done.Store(int64(done)) }

func (p *progress) animate(interval time.Duration, label func() string) {
	if !isTerminal(p.screen) {
		return
	}
	go func() {
		began := time.Now()
		for now := range time.Tick(interval) {
			if !p.draw(fmt.Sprintf("%s %.0f s", label(), now.Sub(began).Seconds())) {
				return
			}
		}
	}()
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
