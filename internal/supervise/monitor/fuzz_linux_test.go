package monitor

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/procevent"
)

// A workload writes all of these bytes.
func FuzzPackets(f *testing.F) {
	f.Add([]byte("\x45\x00\x00\x30\x00\x00\x00\x00\x40\x11\x00\x00\xc6\x12\x00\x01\xc6\x12\x00\x02\x10\x00\x00\x35\x00\x1c\x00\x00" +
		"\x00\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x02ab\x00\x00\x01\x00\x01"))
	f.Add(append([]byte("\x60\x00\x00\x00\x00\x1c\x00\x40"), append(make([]byte, 32), "\x06\x00\x00\x00\x00\x00\x00\x00\x10\x00\x00\x50\x00\x00\x00\x00\x00\x00\x00\x00\x50\x02\x00\x00\x00\x00\x00\x00"...)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		procevent.Parse(data, &unix.SockaddrNetlink{})
		parseQuery(data)
		if p, ok := parsePacket(data); ok {
			if len(p.message()) > len(data) {
				t.Errorf("%d bytes hold a message of %d", len(data), len(p.message()))
			}
			parseQuery(p.message())
		}
	})
}
