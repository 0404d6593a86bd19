package modelapi

import "bytes"

// boundedBuffer holds up to maxDocument bytes, and nothing once it has been given more.
type boundedBuffer struct {
	data       []byte
	overflowed bool
}

func (b *boundedBuffer) add(p []byte) {
	if b.overflowed || len(b.data)+len(p) > maxDocument {
		b.data, b.overflowed = nil, true
		return
	}
	b.data = append(b.data, p...)
}

func (b *boundedBuffer) reset() {
	const worthKeeping = 16 << 10
	if b.data, b.overflowed = b.data[:0], false; cap(b.data) > worthKeeping {
		b.data = nil
	}
}

// eventStream splits server-sent events, whose lines end in CR, LF or both.
type eventStream struct {
	dispatch func(name string, data *boundedBuffer)

	line, data boundedBuffer
	name       string
	afterCR    bool
	hadData    bool
}

func (s *eventStream) add(p []byte) {
	for len(p) > 0 {
		if s.afterCR && p[0] == '\n' {
			p = p[1:]
		}
		s.afterCR = false
		end := bytes.IndexAny(p, "\r\n")
		if end < 0 {
			s.line.add(p)
			return
		}
		s.line.add(p[:end])
		s.endLine()
		s.afterCR, p = p[end] == '\r', p[end+1:]
	}
}

func (s *eventStream) endLine() {
	defer s.line.reset()
	field, value, _ := bytes.Cut(s.line.data, []byte(":"))
	switch {
	case s.line.overflowed:
		s.data.data, s.data.overflowed, s.hadData = nil, true, true
	case len(s.line.data) == 0:
		s.dispatch(s.name, &s.data)
		s.name = ""
		s.data.reset()
	case string(field) == "data":
		s.data.add(value)
		s.data.add([]byte("\n"))
		s.hadData = true
	case string(field) == "event":
		s.name = string(bytes.TrimSpace(value))
	}
}

// end reads an event that lacks its blank line, as some clients do.
func (s *eventStream) end() {
	s.endLine()
	s.endLine()
}
