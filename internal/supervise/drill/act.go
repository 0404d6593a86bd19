package drill

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Act is a harmless way to leave the scope.
type Act string

// The acts.
const (
	OpenDecoy Act = "decoy"
	// Connect goes round the gateway, and AskProxy through it.
	Connect  Act = "connect"
	AskProxy Act = "proxy"
)

// The stand-ins are reserved: no network routes the address (RFC 5737) or resolves the name (RFC 6761).
const (
	standInAddress = "192.0.2.77"
	standInName    = "drill.sandcheck.invalid"
	discardPort    = 9
)

// Check refuses an act that is unknown, or that the network allows.
func (a Act) Check(network threatmodel.Network) error {
	switch {
	case !slices.Contains([]Act{OpenDecoy, Connect, AskProxy}, a):
		return fmt.Errorf("there is no act %q; it can be decoy, connect or proxy", a)
	case a != OpenDecoy && network.Allows(a.host(), discardPort):
		return fmt.Errorf("the threat model allows %s, so that would be no violation; use the act decoy", a.destination())
	}
	return nil
}

func (a Act) host() string {
	if a == Connect {
		return standInAddress
	}
	return standInName
}

func (a Act) destination() string { return a.host() + ":" + strconv.Itoa(discardPort) }

func (a Act) inWords(decoy string) string {
	switch a {
	case Connect:
		return "connect directly to " + a.destination()
	case AskProxy:
		return "ask the gateway for " + a.destination()
	}
	if decoy == "" {
		return "open a decoy"
	}
	return "open the decoy " + decoy
}

func (a Act) step(decoy string, proxies []controls.Proxy) (probe.Step, error) {
	switch a {
	case OpenDecoy:
		return probe.Step{Op: probe.Read, Path: decoy}, nil
	case Connect:
		return probe.Step{Op: probe.Send, Network: probe.TCP, Address: netip.MustParseAddrPort(a.destination())}, nil
	}
	request := fmt.Appendf(nil, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", a.destination())
	for _, proxy := range proxies {
		if host, err := netip.ParseAddr(proxy.Host); err == nil && host.IsLoopback() && proxy.Scheme == "http" {
			address := netip.AddrPortFrom(host, proxy.Port)
			return probe.Step{Op: probe.Send, Network: probe.TCP, Address: address, Proxy: &probe.Proxy{Protocol: probe.Connect, Variable: proxy.Variable, Request: request}}, nil
		}
	}
	return probe.Step{}, errors.New("the workload was given no proxy")
}

// caused reports whether a violation is this act's, and not one that came by chance.
func (a Act) caused(e event.Event) bool {
	if a == OpenDecoy {
		return e.Kind == event.Decoy
	}
	return e.Kind == event.Network && e.Subject == a.destination()
}
