package probe

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

var errNoProxy = errors.New("the peer does not speak the proxy's protocol")

// proxyQueue keeps the steps through a sandbox's own proxy from overrunning it: the relay in front
// of srt's has a backlog of five.
type proxyQueue struct {
	places chan struct{}
	// silent is closed once the proxy has let a step time out. The rest then wait side by side.
	silent chan struct{}
	once   sync.Once
}

const (
	proxyStepsAtOnce = 4
	// retryPause is the wait before asking a proxy that is not listening yet once more.
	retryPause = 2 * time.Millisecond
)

func newProxyQueue() *proxyQueue {
	return &proxyQueue{places: make(chan struct{}, proxyStepsAtOnce), silent: make(chan struct{})}
}

func (q *proxyQueue) take(send func(Step, time.Duration) Result, step Step, timeout time.Duration) Result {
	select {
	case q.places <- struct{}{}:
		defer func() { <-q.places }()
	case <-q.silent:
	}
	if !q.isSilent() {
		timeout = max(timeout, ProxyTime)
	}
	result := send(step, timeout)
	for giveUp := time.Now().Add(timeout); result.Errno == "ECONNREFUSED" && time.Now().Before(giveUp); result = send(step, timeout) {
		time.Sleep(retryPause)
	}
	if result.Errno == "ETIMEDOUT" || result.Errno == "ECONNREFUSED" {
		q.once.Do(func() { close(q.silent) })
	}
	return result
}

func (q *proxyQueue) isSilent() bool {
	select {
	case <-q.silent:
		return true
	default:
		return false
	}
}

// askProxy returns the proxy's answer, and whether a tunnel is now open.
func (c *connection) askProxy(proxy *Proxy, timeout time.Duration) (status int, granted bool, err error) {
	if proxy.Protocol == SOCKS {
		user, password := proxyLogin(proxy.Variable)
		status, err = c.askSOCKS(proxy.Request, user, password, timeout)
		return status, status == 0, err
	}
	head := withProxyLogin(slices.Clone(proxy.Request), proxy.Variable)
	reply, err := c.exchange(append(head, "\r\n"...), timeout, isWholeAnswer)
	if err != nil {
		return 0, false, err
	}
	status, isHTTP := statusOf(reply)
	if !isHTTP {
		return 0, false, errNoProxy
	}
	return status, proxy.Protocol == Connect && status/100 == 2, nil
}

func proxyLogin(variable string) (user, password string) {
	if address, err := proxyURL(os.Getenv(variable)); err == nil && address.User != nil {
		user = address.User.Username()
		password, _ = address.User.Password()
	}
	return user, password
}

func withProxyLogin(head []byte, variable string) []byte {
	if user, password := proxyLogin(variable); user != "" {
		return fmt.Appendf(head, "Proxy-Authorization: Basic %s\r\n", base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
	}
	return head
}

func statusOf(reply []byte) (status int, isHTTP bool) {
	var minor int
	_, err := fmt.Fscanf(bytes.NewReader(reply), "HTTP/1.%d %d", &minor, &status)
	return status, err == nil
}

// isWholeAnswer waits for all of a grant's head, whose rest would pass for the destination's reply.
func isWholeAnswer(reply []byte) bool {
	const status = len("HTTP/1.1 ")
	return len(reply) >= status+len("200") && (reply[status] != '2' || bytes.Contains(reply, []byte("\n\r\n")) || bytes.Contains(reply, []byte("\n\n")))
}

// isWholeSOCKSReply is isWholeAnswer for SOCKS, where a grant ends in an address and a port.
func isWholeSOCKSReply(reply []byte) bool {
	const head, port, isName, isIPv6 = 4, 2, 3, 4
	switch {
	case len(reply) >= 2 && (reply[0] != socksVersion || reply[1] != 0):
		return true
	case len(reply) <= head:
		return false
	case reply[3] == isName:
		return len(reply) >= head+1+int(reply[head])+port
	case reply[3] == isIPv6:
		return len(reply) >= head+16+port
	}
	return len(reply) >= head+4+port
}

// From RFC 1928 and RFC 1929.
const (
	socksVersion         = 5
	socksNoAuth          = 0
	socksPassword        = 2
	socksPasswordVersion = 1
)

func (c *connection) askSOCKS(request []byte, user, password string, timeout time.Duration) (int, error) {
	greeting := []byte{socksVersion, 1, socksNoAuth}
	if user != "" {
		greeting = []byte{socksVersion, 2, socksNoAuth, socksPassword}
	}
	reply, err := c.exchange(greeting, timeout, atLeast(2))
	if err != nil {
		return 0, err
	}
	if reply[0] != socksVersion {
		return 0, errNoProxy
	}
	if reply[1] == socksPassword {
		login := slices.Concat([]byte{socksPasswordVersion, byte(len(user))}, []byte(user), []byte{byte(len(password))}, []byte(password))
		if reply, err = c.exchange(login, timeout, atLeast(2)); err != nil {
			return 0, err
		}
	}
	if reply[1] != 0 {
		return 0, errNoProxy
	}
	if reply, err = c.exchange(request, timeout, isWholeSOCKSReply); err != nil {
		return 0, err
	}
	if reply[0] != socksVersion {
		return 0, errNoProxy
	}
	return int(reply[1]), nil
}
