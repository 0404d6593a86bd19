package probe

import (
	"net/netip"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/procnet"
)

const (
	// settlingTime outlasts the kernel's search for a duplicate address, which takes up to two seconds.
	settlingTime  = 3 * time.Second
	settlingPause = 20 * time.Millisecond
)

// settledAddresses6 waits until the IPv6 addresses of a new link can be used. Until then it would seem closed.
func settledAddresses6() []procnet.Address6 {
	for giveUp := time.Now().Add(settlingTime); ; time.Sleep(settlingPause) {
		all := procnet.Addresses6(readText("/proc/net/if_inet6").Text)
		if !slices.ContainsFunc(all, func(a procnet.Address6) bool { return a.Tentative }) || time.Now().After(giveUp) {
			return all
		}
	}
}

// zoneOf returns the index of the link that a link-local address names.
func zoneOf(host netip.Addr) uint32 {
	if host.Zone() == "" {
		return 0
	}
	for _, own := range settledAddresses6() {
		if own.Link == host.Zone() {
			return own.Index
		}
	}
	return 0
}
