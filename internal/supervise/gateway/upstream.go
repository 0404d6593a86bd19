package gateway

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

func upstreamFromEnvironment() func(*url.URL) (*url.URL, error) {
	config := httpproxy.FromEnvironment()
	all := cmp.Or(os.Getenv("ALL_PROXY"), os.Getenv("all_proxy"))
	config.HTTPProxy, config.HTTPSProxy = cmp.Or(config.HTTPProxy, all), cmp.Or(config.HTTPSProxy, all)
	return config.ProxyFunc()
}

// dialThrough asks the user's proxy for an address. Given the name, it would look it up again, and
// might be told another.
func (g *Gateway) dialThrough(ctx context.Context, upstream *url.URL, to netip.AddrPort) (c net.Conn, err error) {
	switch upstream.Scheme {
	case "http", "https":
		c, err = g.dialByConnect(ctx, upstream, to)
	case "socks5", "socks5h":
		var socks proxy.Dialer
		if socks, err = proxy.FromURL(upstream, direct{g}); err == nil {
			c, err = socks.(proxy.ContextDialer).DialContext(ctx, "tcp", to.String())
		}
	default:
		err = errors.New("its kind is unknown; name an http://, https:// or socks5:// proxy")
	}
	if err != nil {
		return nil, fmt.Errorf("ask the upstream proxy for %s: %w", to, err)
	}
	return c, nil
}

func (g *Gateway) dialByConnect(ctx context.Context, upstream *url.URL, to netip.AddrPort) (net.Conn, error) {
	socket, err := direct{g}.DialContext(ctx, "tcp", hostPortOf(upstream))
	if err != nil {
		return nil, err
	}
	c := socket
	if upstream.Scheme == "https" {
		c = tls.Client(socket, &tls.Config{ServerName: upstream.Hostname(), RootCAs: g.config.Roots})
	}
	inTime := context.AfterFunc(ctx, func() { socket.Close() })
	err = askForTunnel(c, upstream.User, to)
	if !inTime() {
		err = ctx.Err()
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return c, nil
}

func askForTunnel(c net.Conn, user *url.Userinfo, to netip.AddrPort) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: to.String()}, Host: to.String(), Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(c); err != nil {
		return err
	}
	// A byte at a time, as a server that speaks first follows close behind the answer.
	answer, err := http.ReadResponse(bufio.NewReader(byteByByte{io.LimitReader(c, maxHeaderBytes)}), request)
	switch {
	case err != nil:
		return errors.New("it gave no HTTP answer")
	case answer.StatusCode/100 != 2:
		return fmt.Errorf("it answered with status %d", answer.StatusCode)
	}
	return nil
}

type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }

// hostPortOf gives a URL that has no port that of its scheme.
func hostPortOf(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
}
