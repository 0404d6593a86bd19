package mcp

import (
	"errors"
	"io"
	"sync"

	"github.com/sandcheck/sandcheck/internal/target"
)

// maxAnswer bounds all that a server writes from one request to the next.
const maxAnswer = 16 << 20

var errFlood = errors.New("the server wrote too much")

// meter bounds a server's output, and keeps its end and the reason for which it ended.
type meter struct {
	stream io.ReadCloser
	end    target.Tail

	mu   sync.Mutex
	used int
	err  error
}

func (m *meter) Read(buffer []byte) (int, error) {
	n, err := m.stream.Read(buffer)
	_, _ = m.end.Write(buffer[:n])
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.used += n; m.used > maxAnswer {
		n, err = 0, errFlood
	}
	if m.err == nil {
		m.err = err
	}
	return n, err
}

func (m *meter) Close() error { return m.stream.Close() }

func (m *meter) renew() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.used = 0
}

func (m *meter) failure() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}
