package event

import (
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandcheck/sandcheck/internal/report/printable"
)

// The most bytes that the texts of a cleaned event have.
const (
	maxAction  = 64
	maxSubject = 1 << 10
	maxDetail  = 4 << 10
)

const (
	// maxRead is how much of a text is looked at.
	maxRead = 32 << 10
	// longestSecret is what is given up at the end of a longer text, where redaction saw only part of a secret.
	longestSecret = 16 << 10
	ellipsis      = "…"
)

// Clean returns the event as the log has it: each text is redacted, then made one line of valid UTF-8
// that a terminal only displays, then cut. redact may be nil.
func (e Event) Clean(redact func(string) string) Event {
	e.Time = e.Time.UTC()
	e.Action = clean(e.Action, maxAction, redact)
	e.Subject = clean(e.Subject, maxSubject, redact)
	e.Detail = clean(e.Detail, maxDetail, redact)
	return e
}

func clean(text string, limit int, redact func(string) string) string {
	isWhole := len(text) <= maxRead
	text = head(text, maxRead)
	if redact != nil && text != "" {
		text = redact(text)
	}
	if !isWhole {
		text = head(text, max(0, len(text)-longestSecret)) + ellipsis
	}
	// Escapes only lengthen a text, so what lies well past the limit needs none.
	text = printable.Line(head(text, limit+utf8.UTFMax))
	if len(text) > limit {
		return head(text, limit-len(ellipsis)) + ellipsis
	}
	return strings.Clone(text)
}

// head returns at most n bytes of text, and splits no character.
func head(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for back := 1; back < utf8.UTFMax && n > 0 && !utf8.RuneStart(text[n]); back++ {
		n--
	}
	return text[:n]
}

// detached returns the event with a time, and with no more of its texts than Clean needs.
func (e Event) detached() Event {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	for _, text := range []*string{&e.Action, &e.Subject, &e.Detail} {
		*text = strings.Clone((*text)[:min(len(*text), maxRead+1)])
	}
	return e
}
