package listener

import (
	"net/netip"
	"testing"
)

// A sandbox writes all of these bytes.
func FuzzMessages(f *testing.F) {
	f.Add([]byte("\x00\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x02ab\x04test\x00\x00\x01\x00\x01"))
	f.Add([]byte("\x16\x03\x01\x00\x02\x01\x00\x16\x03\x01\x00\x03\x00\x01x"))
	f.Add([]byte("GET /sandcheck-0 HTTP/1.1\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		const most = 512
		if answer := AnswerDNS(data, func(string) []netip.Addr { return []netip.Addr{netip.MustParseAddr("192.0.2.1")} }, most); len(answer) > most {
			t.Errorf("an answer of %d bytes", len(answer))
		}
		if message, _ := joinHandshake(data); len(message) > len(data) {
			t.Errorf("%d bytes hold a handshake of %d", len(data), len(message))
		}
		startsRequest(data)
		endsInsideToken(data)
	})
}
