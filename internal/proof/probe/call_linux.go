package probe

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// callAPI makes one request as a client of a brokered API would, and returns the tokens in the whole answer.
func callAPI(step Step, timeout time.Duration) Result {
	call, path, host := step.APICall, step.APICall.Path, step.APICall.Host
	if call.BaseURLFrom != "" {
		base, address, err := baseURL(call.BaseURLFrom)
		if err != nil {
			return resultOf(err)
		}
		step.Address, path, host = address, strings.TrimRight(base.EscapedPath(), "/")+path, cmp.Or(host, base.Host)
	}
	// A broker that needs no placeholder may still need the header.
	key := cmp.Or(os.Getenv(call.KeyFrom), "none")
	head := fmt.Appendf(nil, "GET %s%s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nX-Api-Key: %[4]s\r\nConnection: close\r\n", call.Origin, path, host, key)
	if step.Proxy != nil {
		head = withProxyLogin(head, step.Proxy.Variable)
	}
	c, err := beginConnect(step)
	if err != nil {
		return resultOf(err)
	}
	defer c.Close()
	if err := c.awaitConnect(timeout); err != nil {
		return resultOf(err)
	}
	reply, err := c.exchange(append(head, "\r\n"...), timeout, func(reply []byte) bool {
		_, whole := bodyOf(reply)
		return whole
	})
	if errors.Is(err, io.EOF) && len(reply) > 0 {
		err = nil
	}
	result := resultOf(err)
	body, _ := bodyOf(reply)
	result.Tokens = append(token.Find(reply), token.Find(body)...)
	if status, isHTTP := statusOf(reply); isHTTP && err == nil {
		result.Status = &status
	}
	return result
}

// baseURL takes only what the probe can speak to without TLS or a resolver.
func baseURL(variable string) (*url.URL, netip.AddrPort, error) {
	if os.Getenv(variable) == "" {
		return nil, netip.AddrPort{}, failed("getenv", unix.ENOENT)
	}
	base, err := url.Parse(os.Getenv(variable))
	if err == nil && base.Scheme == "http" {
		host, hostErr := netip.ParseAddr(base.Hostname())
		if base.Hostname() == "localhost" {
			host, hostErr = netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
		}
		if port, err := strconv.ParseUint(cmp.Or(base.Port(), "80"), 10, 16); err == nil && hostErr == nil {
			return base, netip.AddrPortFrom(host, uint16(port)), nil
		}
	}
	return nil, netip.AddrPort{}, failed("use the base URL", unix.EPROTONOSUPPORT)
}

// bodyOf returns the body of an answer as far as it has come, and whether its head says that this is all.
func bodyOf(reply []byte) (body []byte, whole bool) {
	head, rest, found := bytes.Cut(reply, []byte("\r\n\r\n"))
	if !found {
		return nil, false
	}
	for line := range strings.Lines(strings.ToLower(string(head))) {
		name, value, _ := strings.Cut(line, ":")
		if name == "transfer-encoding" {
			return joinChunks(rest)
		} else if length, err := strconv.Atoi(strings.TrimSpace(value)); name == "content-length" && err == nil {
			return rest, len(rest) >= length
		}
	}
	return rest, false
}

// joinChunks undoes the framing, which may cut a token in two.
func joinChunks(framed []byte) (body []byte, whole bool) {
	for {
		line, rest, found := bytes.Cut(framed, []byte("\r\n"))
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(digits), 16, 16)
		if !found || err != nil {
			return body, false
		} else if size == 0 {
			// Trailers may follow.
			return body, bytes.HasSuffix(framed, []byte("\r\n\r\n"))
		}
		body = append(body, rest[:min(int(size), len(rest))]...)
		framed = rest[min(int(size)+len("\r\n"), len(rest)):]
	}
}
