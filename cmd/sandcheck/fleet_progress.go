package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/term"
)

// progressBar shows on a terminal how much of a known amount of work is done.
type progressBar struct {
	progress
	done atomic.Int64
}

func showBar(w io.Writer, total int, things string) *progressBar {
	const redraw = 250 * time.Millisecond
	bar := &progressBar{progress: progress{screen: w}}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && total > 0 {
		go func() {
			began := time.Now()
			for now := range time.Tick(redraw) {
				if !bar.draw(barLine(int(bar.done.Load()), total, things, now.Sub(began))) {
					return
				}
			}
		}()
	}
	return bar
}

func (b *progressBar) reach(done int) { b.done.Store(int64(done)) }

func barLine(done, total int, things string, taken time.Duration) string {
	const width = 20
	filled := width * done / total
	return fmt.Sprintf("[%s%s] %d of %d %s, %.0f s", strings.Repeat("#", filled), strings.Repeat(".", width-filled), done, total, things, taken.Seconds())
}
