package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

const (
	// dialTimeout covers a lookup and all its addresses.
	dialTimeout = 30 * time.Second
	// nextAddressAfter keeps a dead address, often an IPv6 one, from using up that time.
	nextAddressAfter = 3 * time.Second
	// keepIdle is shorter than the time after which servers tend to drop a connection unannounced.
	keepIdle = 50 * time.Second
)

// dial is the only way to a destination. The scheme chooses among the user's proxies.
func (g *Gateway) dial(ctx context.Context, p *policy, scheme string, to endpoint) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	// A transport's dial outlives the request that began it.
	defer context.AfterFunc(g.alive, cancel)()
	addresses, err := g.admit(ctx, p, to)
	if err != nil {
		return nil, err
	}
	upstream, err := g.config.Upstream(&url.URL{Scheme: scheme, Host: to.String()})
	if err != nil {
		return nil, fmt.Errorf("choose the upstream proxy: %w", err)
	}
	var first error
	for i, address := range addresses {
		timeout := nextAddressAfter
		if i == len(addresses)-1 {
			timeout = dialTimeout
		}
		c, err := g.dialAddress(ctx, upstream, netip.AddrPortFrom(address, to.port), timeout)
		if err == nil {
			return c, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

func (g *Gateway) dialAddress(ctx context.Context, upstream *url.URL, to netip.AddrPort, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if upstream == nil || to.Addr().IsLoopback() {
		return direct{g}.DialContext(ctx, "tcp", to.String())
	}
	return g.dialThrough(ctx, upstream, to)
}

// admit looks an allowed host up, once, and returns those of its addresses that may be dialled.
func (g *Gateway) admit(ctx context.Context, p *policy, to endpoint) ([]netip.Addr, error) {
	if !p.allows(to) {
		return nil, notAllowed
	}
	found, err := g.addressesOf(ctx, to.host)
	if err != nil {
		return nil, err
	}
	own, err := ownAddresses()
	if err != nil {
		return nil, err
	}
	var admitted []netip.Addr
	err = fmt.Errorf("look up %s: it has no address", to.host)
	for _, address := range found {
		address = address.WithZone("").Unmap()
		if kind := p.objection(address, to.port, own); kind != "" {
			err = refusal(fmt.Sprintf("it leads to %s, which is %s, and the threat model does not allow that address", address, kind))
			continue
		}
		admitted = append(admitted, address)
	}
	if len(admitted) == 0 {
		return nil, err
	}
	return admitted, nil
}

func (g *Gateway) addressesOf(ctx context.Context, host string) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}, nil
	}
	if host == localhost {
		return loopbacks(), nil
	}
	return g.config.Resolve(ctx, host)
}

// ownAddresses is asked at each dial, as a machine gains addresses during a run.
func ownAddresses() ([]netip.Addr, error) {
	all, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this machine's addresses: %w", err)
	}
	var own []netip.Addr
	for _, each := range all {
		if prefix, err := netip.ParsePrefix(each.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, nil
}

// direct opens sockets that the cut closes.
type direct struct{ gateway *Gateway }

func (d direct) Dial(network, address string) (net.Conn, error) {
	return d.DialContext(d.gateway.alive, network, address)
}

func (d direct) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if d.gateway.alive.Err() != nil {
		return nil, ErrCut
	}
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	c, err := d.gateway.track(socket, func() {})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// newTransport follows no redirect and changes no encoding.
func (g *Gateway) newTransport(p *policy, scheme string) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			to, ok := parseEndpoint(address)
			if !ok {
				return nil, notAllowed
			}
			return g.dial(ctx, p, scheme, to)
		},
		TLSClientConfig: &tls.Config{RootCAs: g.config.Roots}, TLSHandshakeTimeout: dialTimeout,
		ForceAttemptHTTP2: true, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
		MaxConnsPerHost: maxConnections, MaxIdleConns: maxConnections / 4, MaxIdleConnsPerHost: maxConnections / 4, IdleConnTimeout: keepIdle,
	}
}
