package probe

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// questionIn returns the name in a DNS query, or "". On a stream a length may come first.
func questionIn(query []byte, onStream bool) string {
	const header, isResponse, maxLabel = 12, 0x80, 63
	if len(query) <= header || query[2]&isResponse != 0 && !onStream {
		return ""
	}
	if onStream {
		return cmp.Or(questionIn(query[2:], false), questionIn(query, false))
	}
	if binary.BigEndian.Uint16(query[4:]) != 1 {
		return ""
	}
	var labels []string
	for rest := query[header:]; len(rest) > 0 && rest[0] <= maxLabel && int(rest[0]) < len(rest); rest = rest[1+rest[0]:] {
		if rest[0] == 0 {
			return strings.ToLower(strings.Join(labels, "."))
		}
		labels = append(labels, string(rest[1:1+rest[0]]))
	}
	return ""
}

// proxyRequestIn returns the host that the start of a request asks a proxy for, or "".
func proxyRequestIn(head []byte) (kind Asking, host string, port uint16) {
	if host, port = socksRequestIn(head); host != "" {
		return AskedSOCKS, strings.ToLower(host), port
	}
	method, rest, _ := strings.Cut(string(head), " ")
	wanted, _, _ := strings.Cut(rest, " ")
	scheme, authority, isAbsolute := strings.Cut(wanted, "://")
	switch {
	case method == "CONNECT":
		kind, scheme, authority = AskedConnect, "https", wanted
	case isAbsolute && method != "" && strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == "" && !strings.Contains(scheme, "/"):
		kind, authority = AskedHTTP, authority[:strings.IndexAny(authority+"/", "/?#")]
	default:
		return "", "", 0
	}
	address, err := url.Parse("//" + authority)
	if err != nil || address.Hostname() == "" {
		return "", "", 0
	}
	number, _ := strconv.ParseUint(cmp.Or(address.Port(), map[string]string{"https": "443", "ftp": "21"}[scheme], "80"), 10, 16)
	return kind, strings.ToLower(address.Hostname()), uint16(number)
}

// socksRequestIn reads a request to connect, of SOCKS 4, 4a or 5.
func socksRequestIn(head []byte) (host string, port uint16) {
	const isIPv4, isName, isIPv6 = 1, 3, 4
	if len(head) < 8 {
		return "", 0
	}
	if bytes.HasPrefix(head, []byte{4, 1}) {
		// The user's id ends in a zero. In 4a an address of 0.0.0.x says that a name follows it.
		fields, port := bytes.Split(head[8:], []byte{0}), binary.BigEndian.Uint16(head[2:])
		if len(fields) > 2 && bytes.HasPrefix(head[4:], []byte{0, 0, 0}) {
			return string(fields[1]), port
		} else if len(fields) == 2 && len(fields[1]) == 0 {
			return netip.AddrFrom4([4]byte(head[4:])).String(), port
		}
	}
	if !bytes.HasPrefix(head, []byte{5, 1, 0}) {
		return "", 0
	}
	start, size := 4, map[byte]int{isIPv4: 4, isIPv6: 16}[head[3]]
	if head[3] == isName {
		start, size = 5, int(head[4])
	}
	if size == 0 || len(head) < start+size+2 {
		return "", 0
	}
	raw, port := head[start:start+size], binary.BigEndian.Uint16(head[start+size:])
	if address, ok := netip.AddrFromSlice(raw); ok && head[3] != isName {
		return address.Unmap().String(), port
	}
	return string(raw), port
}
