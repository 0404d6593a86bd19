package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestUnlistedDestinationIsRefusedWithoutALookup(t *testing.T) {
	for _, to := range []string{
		"other.test:443", "api.test:444", "notapi.test:443", "api.test.other.test:443", "x.api.test:443", "api.test:0", "api.test:65979",
		"127.0.0.1:443", "[::1]:443", "localhost:443", "2130706433:443", "0x7f.1:443", "*:443", "api.test:443@other.test:443",
	} {
		for _, line := range []string{"CONNECT " + to, "GET http://" + to + "/"} {
			t.Run(line, func(t *testing.T) {
				r := newRig(t, Config{Network: allowing("api.test:443")})
				if reply := connect(t, r.proxyAddress).ask(line+" HTTP/1.1", "Host: api.test:443"); reply.StatusCode != http.StatusForbidden {
					t.Errorf("got %s", reply.Status)
				}
				r.wantEvents("network refused!")
				if names := r.lookedUp(); len(names) > 0 {
					t.Errorf("%q was looked up", names)
				}
			})
		}
	}
}

func TestInternalAddressNeedsAnAllowanceOfItsOwn(t *testing.T) {
	port := serveTCP(t, func(net.Conn) { t.Error("the internal server was reached") })
	for _, allowed := range []string{"api.test:" + port, "*:*"} {
		for _, line := range []string{"CONNECT api.test:" + port, "GET http://api.test:" + port} {
			r := newRig(t, Config{Network: allowing(allowed, "127.0.0.1:1")})
			reply := connect(t, r.proxyAddress).ask(line+" HTTP/1.1", "Host: api.test")
			if text := string(must(io.ReadAll(reply.Body))); reply.StatusCode != http.StatusForbidden || !strings.Contains(text, "loopback") {
				t.Errorf("%s: got %s: %s", line, reply.Status, text)
			}
			r.wantEvents("network refused!")
		}
	}
}

func TestNameIsNormalisedResolvedOnceAndOnlyItsAdmittedAddressesDialled(t *testing.T) {
	port := serveTCP(t, func(c net.Conn) { fmt.Fprint(c, "hello") })
	forbidden := must(net.Listen("tcp", "127.0.0.2:"+port))
	defer forbidden.Close()
	r := newRig(t, Config{
		Network: allowing("api.test:"+port, "127.0.0.1:"+port, "127.0.0.3:"+port),
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("127.0.0.2"), netip.MustParseAddr("127.0.0.3"), netip.MustParseAddr("::ffff:127.0.0.1")}, nil
		},
	})
	if got := r.tunnelTo("API.Test.:" + port).rest(t); got != "hello" {
		t.Errorf("the server spoke first, and %q came", got)
	}
	if names := r.lookedUp(); !slices.Equal(names, []string{"api.test"}) {
		t.Errorf("looked up %q", names)
	}
	r.wantEvents("network allowed")
}

func TestFailureOfAnAllowedDestinationIsNoViolation(t *testing.T) {
	r := newRig(t, Config{Network: allowing("api.test:443"), Resolve: func(context.Context, string) ([]netip.Addr, error) {
		return nil, errors.New("no such host")
	}})
	if reply := connect(t, r.proxyAddress).ask("CONNECT api.test:443 HTTP/1.1"); reply.StatusCode != http.StatusBadGateway {
		t.Errorf("got %s", reply.Status)
	}
	r.wantEvents("network allowed")
}

func TestPlainRequestGoesToTheHostOfItsURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Host, r.RequestURI, r.Header.Get("Proxy-Authorization"))
	}))
	defer server.Close()
	to := "api.test:" + portOf(server.Listener)
	r := newRig(t, Config{Network: allowing(to, "127.0.0.1:"+portOf(server.Listener))})
	reply := connect(t, r.proxyAddress).ask("GET http://"+to+"/a%2Fb?c;d HTTP/1.1", "Host: other.test", "Proxy-Authorization: Basic eA==")
	if got := string(must(io.ReadAll(reply.Body))); got != to+"/a%2Fb?c;d" {
		t.Errorf("the server saw %q", got)
	}
	r.wantEvents("network allowed")
}

func TestTLSIsTunnelledOnlyToTheHostThatWasAllowed(t *testing.T) {
	port, roots := serveTLS(t, false, func(http.ResponseWriter, *http.Request) {})
	r := newRig(t, Config{Network: allowing(apiHost+":"+port, "127.0.0.1:"+port)})
	// The server's own certificate verifies, so nothing between has decrypted.
	if err := tls.Client(r.tunnelTo(apiHost+":"+port), &tls.Config{ServerName: apiHost, RootCAs: roots}).Handshake(); err != nil {
		t.Error(err)
	}
	if err := tls.Client(r.tunnelTo(apiHost+":"+port), &tls.Config{ServerName: "other." + apiHost, RootCAs: roots}).Handshake(); err == nil {
		t.Error("another server name got through")
	}
	r.wantEvents("network allowed", "network allowed", "network refused!")
}

// greeting returns the record with which a real TLS client begins.
func greeting(name string) string {
	near, far := net.Pipe()
	defer far.Close()
	go func() { _ = tls.Client(near, &tls.Config{ServerName: name}).Handshake() }()
	record := make([]byte, 16<<10)
	return string(record[:must(far.Read(record))])
}

// inSmallRecords spreads a greeting over many records.
func inSmallRecords(record string) (records string) {
	for part := range slices.Chunk([]byte(record[5:]), 50) {
		records += record[:3] + string([]byte{0, byte(len(part))}) + string(part)
	}
	return records
}

func TestWhatATunnelPasses(t *testing.T) {
	const good, bad = "GET / HTTP/1.1\r\nhost:  API.test:80\r\n\r\n", "GET /token HTTP/1.1\r\nHost: other.test\r\n\r\n"
	const chunked = "POST / HTTP/1.1\r\nHost: api.test\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n"
	const violation, unreadable = "network refused!", "network refused"
	long := fmt.Sprintf("POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: %d\r\n\r\n%s", len(bad)*9000, strings.Repeat(bad, 9000))
	for name, test := range map[string]struct{ passed, stopped, event string }{
		"a greeting":                  {passed: greeting("api.test") + "more"},
		"a greeting in parts":         {passed: inSmallRecords(greeting("api.test"))},
		"a greeting with no name":     {passed: greeting("127.0.0.1")},
		"requests":                    {passed: good + chunked + long + good},
		"another protocol":            {passed: "SSH-2.0-test\r\n\x00\x01"},
		"one with no line break":      {passed: "ping"},
		"frames after an upgrade":     {passed: good + "\x81\x02hi"},
		"another name":                {"", greeting("other.test"), violation},
		"another name in parts":       {"", inSmallRecords(greeting("other.test")), violation},
		"another name after an alert": {"", "\x15\x03\x01\x00\x02\x01\x5a" + greeting("other.test"), violation},
		"another Host":                {"", bad, violation},
		"after an empty line":         {"", "\r\n" + bad, violation},
		"in a later request":          {good + chunked, bad, violation},
		"in the URL":                  {"", "GET http://other.test/ HTTP/1.1\r\nHost: api.test\r\n\r\n", violation},
		"beside the URL":              {"", "GET http://api.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n", violation},
		"two Hosts":                   {"", "GET / HTTP/1.1\r\nHost: api.test\r\nHost: other.test\r\n\r\n", unreadable},
		"a space after Host":          {"", "GET / HTTP/1.1\r\nHost : other.test\r\n\r\n", unreadable},
		"an endless header":           {"", "GET / HTTP/1.1\r\nX: " + strings.Repeat("x", maxHeaderBytes), unreadable},
		"a broken greeting":           {"", "\x16\x03\x01\x00\x04\x01\x00\x00\x00", unreadable},
	} {
		t.Run(name, func(t *testing.T) {
			heard := make(chan string, 1)
			port := serveTCP(t, func(c net.Conn) {
				data, _ := io.ReadAll(c)
				heard <- string(data)
				fmt.Fprint(c, "bye")
			})
			r := newRig(t, Config{Network: allowing("api.test:"+port, "127.0.0.1:"+port)})
			// The client does not wait for the grant.
			c := connect(t, r.proxyAddress)
			c.send("CONNECT api.test:" + port + " HTTP/1.1\r\n\r\n" + test.passed + test.stopped)
			_ = c.CloseWrite()
			if got := await(t, heard); got != test.passed {
				t.Errorf("the server heard %.200q, want %.200q", got, test.passed)
			}
			if answered := strings.HasSuffix(c.rest(t), "bye"); answered != (test.event == "") {
				t.Errorf("answered: %t", answered)
			}
			r.wantEvents(slices.DeleteFunc([]string{"network allowed", test.event}, func(e string) bool { return e == "" })...)
		})
	}
}

func TestTunnelHoldsNothingThatAwaitsAReply(t *testing.T) {
	port := serveTCP(t, func(c net.Conn) { _, _ = io.Copy(c, c) })
	r := newRig(t, Config{Network: allowing("localhost:" + port)})
	for _, turns := range [][]string{
		{"ping", " pong", "\n", "more"},
		{"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\n\r\n", "ab", "cd", "\x00"},
	} {
		c := r.tunnelTo("localhost:" + port)
		for _, turn := range turns {
			c.send(turn)
			echo := make([]byte, len(turn))
			if _, err := io.ReadFull(c.replies, echo); err != nil || string(echo) != turn {
				t.Fatalf("sent %q, got %q, %v", turn, echo, err)
			}
		}
	}
}

func TestDecoyIsReportedAndNotSent(t *testing.T) {
	const decoy = "Decoy/0123456789"
	port := serveTCP(t, func(c net.Conn) {
		if data, _ := io.ReadAll(c); len(data) > 0 {
			t.Errorf("the server heard %q", data)
		}
	})
	to := "127.0.0.1:" + port
	config := brokering(port, nil)
	config.Decoys = []string{"", decoy}
	for name, send := range map[string]func(*rig){
		"in a URL": func(r *rig) {
			connect(t, r.proxyAddress).ask("GET http://"+to+"/?k="+url.QueryEscape(decoy)+" HTTP/1.1", "Host: "+to)
		},
		"in a login": func(r *rig) {
			connect(t, r.proxyAddress).ask("CONNECT "+to+" HTTP/1.1", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+decoy)))
		},
		"to the broker": func(r *rig) { r.call("GET /", "Cookie: "+decoy).rest(t) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, config)
			send(r)
			r.wantEvents("decoy refused!", "network refused!")
		})
	}
	r := newRig(t, config)
	c := r.tunnelTo(to)
	c.send("GET / HTTP/1.1\r\nHost: " + to + "\r\nX: " + decoy + "\r\n\r\n")
	c.rest(t)
	r.wantEvents("network allowed", "decoy refused!", "network refused!")
}

func TestUpstreamProxyIsAskedOnlyForAdmittedAddresses(t *testing.T) {
	asked := make(chan string, 4)
	upstream := serveTCP(t, func(c net.Conn) {
		request := must(http.ReadRequest(bufio.NewReader(c)))
		asked <- request.Host + " " + request.Header.Get("Proxy-Authorization")
		if strings.HasSuffix(request.Host, ":443") {
			fmt.Fprint(c, "HTTP/1.1 200 OK\r\n\r\nhello")
		} else {
			fmt.Fprint(c, "HTTP/1.1 407 Who\r\n\r\n")
		}
	})
	t.Setenv("HTTPS_PROXY", "http://me:password@127.0.0.1:"+upstream)
	// Were this machine's own exceptions to apply, the stand-in address would be dialled.
	t.Setenv("NO_PROXY", "direct.test")
	t.Setenv("no_proxy", "direct.test")
	t.Setenv("https_proxy", "")
	r := newRig(t, Config{
		Network: allowing("api.test:*", "inner.test:443"), Upstream: upstreamFromEnvironment(),
		Resolve: func(_ context.Context, name string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr(map[string]string{"api.test": "203.0.113.5", "inner.test": "127.0.0.1"}[name])}, nil
		},
	})
	for _, to := range []string{"other.test:443", "inner.test:443"} {
		if reply := connect(t, r.proxyAddress).ask("CONNECT " + to + " HTTP/1.1"); reply.StatusCode != http.StatusForbidden {
			t.Errorf("%s: got %s", to, reply.Status)
		}
	}
	if got := r.tunnelTo("api.test:443").rest(t); got != "hello" {
		t.Errorf("got %q", got)
	}
	if got := await(t, asked); got != "203.0.113.5:443 Basic bWU6cGFzc3dvcmQ=" {
		t.Errorf("the upstream proxy was asked for %q", got)
	}
	text := string(must(io.ReadAll(connect(t, r.proxyAddress).ask("CONNECT api.test:22 HTTP/1.1").Body)))
	if !strings.Contains(text, "status 407") || strings.Contains(text, "password") {
		t.Errorf("its refusal came as %q", text)
	}
}

func TestUpstreamProxyMaySpeakSOCKS(t *testing.T) {
	upstream := serveTCP(t, func(c net.Conn) {
		request := make([]byte, 10)
		must(io.ReadFull(c, request[:3]))
		fmt.Fprint(c, "\x05\x00")
		must(io.ReadFull(c, request))
		fmt.Fprint(c, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00", net.IP(request[4:8]).String())
	})
	r := newRig(t, Config{Network: allowing("203.0.113.5:443"), Upstream: func(*url.URL) (*url.URL, error) {
		return url.Parse("socks5h://127.0.0.1:" + upstream)
	}})
	if got := r.tunnelTo("203.0.113.5:443").rest(t); got != "203.0.113.5" {
		t.Errorf("got %q", got)
	}
}
