package watch

import (
	"bytes"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// tailSize is more than the host shows, which must see the whole of a secret to redact its end.
const tailSize = 8 << 10

// stream is the watcher's end of the sandbox's output or errors.
type stream struct {
	fd int
	// recent is the end of what was read, for lines and tokens that span two reads.
	recent []byte
}

// open returns the sandbox's end, which any user may open again for writing, by way of /dev/stdout.
func (s *stream) open() (int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return 0, err
	}
	s.fd = ends[0]
	return ends[1], errors.Join(unix.SetNonblock(s.fd, true), unix.Fchmod(s.fd, 0o622))
}

// read returns what is waiting, and closes the stream at its end.
func (s *stream) read(buffer []byte) []byte {
	s.recent = s.recent[max(len(s.recent)-tailSize, 0):]
	if s.fd < 0 {
		return nil
	}
	n, err := unix.Read(s.fd, buffer)
	if err != nil {
		return nil
	}
	if n == 0 {
		s.close()
	}
	s.recent = append(s.recent, buffer[:n]...)
	return buffer[:n]
}

func (s *stream) close() {
	if s.fd > 0 {
		_ = unix.Close(s.fd)
	}
	s.fd = -1
}

// takeLine removes the first whole line that begins with a mark, and returns the rest of that line.
func (s *stream) takeLine(mark string) (string, bool) {
	before, after, found := bytes.Cut(s.recent, []byte(mark))
	line, rest, whole := bytes.Cut(after, []byte("\n"))
	if !found || !whole {
		return "", false
	}
	s.recent = slices.Concat(before, rest)
	return string(bytes.TrimSpace(line)), true
}
