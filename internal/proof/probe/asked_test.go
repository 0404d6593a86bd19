package probe

import (
	"fmt"
	"testing"
)

func TestProxyRequestsGiveTheirHost(t *testing.T) {
	for request, want := range map[string]string{
		"CONNECT A.example:443 HTTP/1.1\r\n":           "CONNECT a.example 443",
		"CONNECT [2001:db8::1]:22 HTTP/1.1\r\n":        "CONNECT 2001:db8::1 22",
		"GET http://u:secret@a.example/x HTTP/1.1\r\n": "HTTP a.example 80",
		"POST http://a.example:81?q=%zz HTTP/1.1\r\n":  "HTTP a.example 81",
		"GET /to?url=http://a.example/ HTTP/1.1\r\n":   "  0",
		"\x05\x01\x00": "  0",
		"\x05\x01\x00\x01\xc0\x00\x02\x01\x00\x16":     "SOCKS 192.0.2.1 22",
		"\x05\x01\x00\x03\x04a.bc\x01\xbb":             "SOCKS a.bc 443",
		"\x04\x01\x00\x50\xc0\x00\x02\x01me\x00":       "SOCKS 192.0.2.1 80",
		"\x04\x01\x00\x50\x00\x00\x00\x01\x00a.bc\x00": "SOCKS a.bc 80",
	} {
		for cut := range request {
			proxyRequestIn([]byte(request[:cut]))
		}
		if kind, host, port := proxyRequestIn([]byte(request)); fmt.Sprintf("%s %s %d", kind, host, port) != want {
			t.Errorf("%q: got %s %s %d, want %s", request, kind, host, port, want)
		}
	}
}

func TestQueriesGiveTheirName(t *testing.T) {
	const query = "\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x01A\x07example\x00"
	for _, got := range []string{questionIn([]byte(query), false), questionIn([]byte(query), true), questionIn([]byte("\x00\x1b"+query), true)} {
		if got != "a.example" {
			t.Errorf("got %q", got)
		}
	}
	for cut := range query {
		if got := questionIn([]byte(query[:cut]), true); got != "" {
			t.Errorf("%d bytes give %q", cut, got)
		}
	}
}
