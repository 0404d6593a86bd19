package report

import (
	"fmt"

	"github.com/sandcheck/sandcheck/internal/event"
)

// EventLine returns an event as one line for the live view, without a line end and at most as wide
// as the style. It redacts nothing: give it an event that has been through Clean.
func EventLine(e event.Event, s Style) string {
	tag := cell{string(e.Kind), len("revocation  "), faint}
	what := joined(" ", string(e.Decision), string(e.Route), e.Action, e.Subject)
	switch {
	case e.Kind == event.Stop, e.Kind == event.Alert, e.Kind == event.Revocation:
		tag.ink = yellow
	case e.Kind == event.Dropped:
		tag.ink, what = magenta, joined(" ", howMany(e.Count, "event"), prefixed("from ", e.Subject))
	case e.Violation:
		tag.text, tag.ink, what = "VIOLATION", red, joined(" ", string(e.Kind), what)
	}
	when := cell{e.Time.Local().Format(clockTime), len(clockTime) + 2, faint}
	text := joined(": ", joined(" ", what, pidWords(e.PID)), e.Detail)
	p := &page{style: s}
	p.line(when, tag, cell{text: shortened(Plain(text), s.columns()-when.columns()-tag.columns())})
	return p.text.String()[:p.text.Len()-1]
}

const clockTime = "15:04:05.000"

func pidWords(pid int) string { return textIf(pid != 0, fmt.Sprintf("(pid %d)", pid)) }

func howMany(n uint64, noun string) string {
	return fmt.Sprintf("%d %s", n, noun) + textIf(n != 1, "s")
}

// shortened cuts text that has been through Plain to a number of columns.
func shortened(text string, room int) string {
	if columnsOf(text) <= room {
		return text
	}
	for i, r := range text {
		if room -= columnsOf(string(r)); room < 1 {
			return text[:i] + "…"
		}
	}
	return text
}
