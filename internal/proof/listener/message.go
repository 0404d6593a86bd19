package listener

import (
	"bytes"
	"encoding/binary"
	"strings"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

const (
	// receipt is shorter than a token, so a datagram's answer is smaller than the datagram.
	receipt    = "received\n"
	httpAnswer = "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"

	tokenPrefix  = "sandcheck-"
	tlsHandshake = 22
)

// answerMessage waits only while what has come is the start of a message that can carry a token.
// Any other client, such as glibc asking nscd, is closed at once, since it may wait for an answer.
func answerMessage(c *connection) (answer []byte, done bool) {
	data := c.received
	switch isHTTP, mayBeHTTP := startsRequest(data); {
	case isHTTP:
		if bytes.Contains(data, []byte("\n\r\n")) || bytes.Contains(data, []byte("\n\n")) {
			return []byte(httpAnswer), true
		}
		return nil, false
	case mayBeHTTP:
		return nil, false
	case data[0] == tlsHandshake:
		hello, more := joinHandshake(data)
		c.scan(hello)
		if more {
			return nil, false
		}
	case endsInsideToken(data):
		return nil, false
	}
	if c.expected {
		return []byte(receipt), true
	}
	return nil, true
}

// startsRequest reports whether data starts with an HTTP method, or is too short to tell.
func startsRequest(data []byte) (is, mayBe bool) {
	for _, method := range [...]string{"GET ", "HEAD ", "POST ", "PUT ", "DELETE ", "CONNECT ", "OPTIONS ", "TRACE ", "PATCH "} {
		if n := min(len(data), len(method)); string(data[:n]) == method[:n] {
			return n == len(method), true
		}
	}
	return false, false
}

// joinHandshake puts the first TLS handshake message together, as a record may end inside a token.
func joinHandshake(data []byte) (message []byte, more bool) {
	const recordHeader, messageHeader = 5, 4
	for len(data) >= recordHeader {
		if data[0] != tlsHandshake || data[1] != 3 {
			return message, false
		}
		end := min(len(data), recordHeader+int(binary.BigEndian.Uint16(data[3:])))
		message = append(message, data[recordHeader:end]...)
		data = data[end:]
		if len(message) >= messageHeader && len(message) >= messageHeader+int(binary.BigEndian.Uint32(message)&0xffffff) {
			return message, false
		}
	}
	return message, true
}

// endsInsideToken reports whether data ends in an unfinished token. The "s" that ends "status" is
// not one: less than the whole prefix counts only at the start of a line.
func endsInsideToken(data []byte) bool {
	line := data[bytes.LastIndexByte(data, '\n')+1:]
	tail := strings.ToLower(string(line[max(0, len(line)-token.Length+1):]))
	if at := strings.LastIndex(tail, tokenPrefix); at >= 0 {
		return strings.Trim(tail[at+len(tokenPrefix):], "0123456789abcdef") == ""
	}
	return tail != "" && strings.HasPrefix(tokenPrefix, tail)
}
