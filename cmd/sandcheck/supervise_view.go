package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

// liveView prints events as they come. A screen that stalls loses lines, and holds up nothing.
type liveView struct {
	everything bool
	queue      chan event.Event
	skipped    atomic.Uint64
	done       chan struct{}
}

const viewQueue = 1024

func newLiveView(screen io.Writer, everything bool) *liveView {
	v := &liveView{everything: everything, queue: make(chan event.Event, viewQueue), done: make(chan struct{})}
	end := "\n"
	if isTerminal(screen) {
		// The workload may have the terminal in raw mode.
		end = "\r\n"
	}
	go func() {
		defer close(v.done)
		for e := range v.queue {
			fmt.Fprint(screen, "sandcheck: ", eventLine(e), end)
		}
		if skipped := v.skipped.Load(); skipped > 0 {
			fmt.Fprintf(screen, "sandcheck: %d events came too fast to be shown here; see the log%s", skipped, end)
		}
	}()
	return v
}

func (v *liveView) show(e event.Event) {
	notable := []event.Kind{event.Started, event.Alert, event.Stop, event.Revocation, event.Dropped}
	if !v.everything && !e.Violation && !slices.Contains(notable, e.Kind) {
		return
	}
	select {
	case v.queue <- e:
	default:
		v.skipped.Add(1)
	}
}

// close returns when all is shown.
func (v *liveView) close() {
	close(v.queue)
	<-v.done
}

func eventLine(e event.Event) string {
	words := []string{e.Time.Local().Format("15:04:05.000"), "", string(e.Kind), string(e.Route), e.Action, e.Subject, string(e.Decision)}
	if e.Violation {
		words[1] = "VIOLATION"
	}
	if e.Count > 0 {
		words = append(words, fmt.Sprintf("(%d events)", e.Count))
	}
	line := strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
	if e.Detail != "" {
		line += ": " + e.Detail
	}
	return report.Plain(line)
}
