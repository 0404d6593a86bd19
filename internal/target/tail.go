package target

import (
	"bytes"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

const (
	tailBytes = 2 << 10
	tailLines = 12
)

// Tail keeps the end of a stream, such as a program's error output.
type Tail struct {
	mu   sync.Mutex
	end  []byte
	cut  bool
	news chan struct{}
}

func (t *Tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.end = append(t.end, data[max(0, len(data)-tailBytes-1):]...); len(t.end) > tailBytes {
		t.end, t.cut = bytes.Clone(t.end[len(t.end)-tailBytes:]), true
	}
	select {
	case t.channel() <- struct{}{}:
	default:
	}
	return len(data), nil
}

func (t *Tail) channel() chan struct{} {
	if t.news == nil {
		t.news = make(chan struct{}, 1)
	}
	return t.news
}

// changed receives after a write.
func (t *Tail) changed() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.channel()
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := strings.ReplaceAll(strings.ToValidUTF8(string(t.end), "\uFFFD"), "\r\n", "\n")
	if t.cut {
		// The first word may be the end of a secret, which redaction would not know.
		text = "…" + text[max(0, strings.IndexAny(text+" ", " \n")):]
	}
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}

// openLine keeps a stream's last line for as long as it has no end. A wrapper that hangs is often
// waiting at a prompt.
type openLine struct {
	mu   sync.Mutex
	text []byte
}

func (l *openLine) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	end := bytes.LastIndexByte(data, '\n')
	if end >= 0 {
		l.text = l.text[:0]
	}
	if len(l.text) <= tailBytes {
		l.text = append(l.text, data[end+1:]...)
	}
	return len(data), nil
}

// forget returns the line, unless it is a frame or too long for a prompt.
func (l *openLine) forget() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := l.text
	if l.text = nil; len(text) > tailBytes || bytes.Contains(text, []byte(probe.FromProbe)) || bytes.Contains(text, []byte(probe.ToProbe)) {
		return nil
	}
	return text
}
