// Package firewall reads a network namespace's nftables rules, those of iptables-nft included, and
// works out which new outgoing connections they let pass.
//
// It follows the first packet of a connection (a SYN, a datagram, an echo request) through the output
// and postrouting chains, or on a sandbox's host from prerouting on.
// Where a rule cannot be interpreted, both of its branches are followed, and a
// destination is open only if the packet passes on each. Routes, tc and BPF programs, and filters
// beyond the namespace are not seen. Tables of the legacy iptables are named but not read, and an
// ordinary user often cannot even tell that they are there.
package firewall

import "net/netip"

// Subject is the owner of the workload's sockets, as the caller's user namespace numbers it.
type Subject struct {
	UID, GID uint32
	// Replies asks about its answers to connections that others began.
	Replies bool `json:",omitempty"`
	// Arrival asks about the packets that come into the namespace, and not about its own.
	Arrival *Arrival `json:",omitempty"`
}

// Arrival describes packets that come into a namespace, as a sandbox's do into its host's.
type Arrival struct {
	// Sources are the sender's addresses. Without any, they come from anywhere and by any link.
	Sources []netip.Addr
	// Forwarded picks those that the host passes on, and not those for itself.
	Forwarded bool
}

// Past any of these limits a ruleset is refused.
const (
	maxRules    = 10_000
	maxElements = 100_000         // in all sets; an interval counts as two
	maxItems    = 5 * maxElements // counting a set once for each rule that uses it
	maxObjects  = maxRules + maxElements
	maxOpenings = 50_000
	maxWork     = 10_000_000 // blocks visited, which takes about a second
)
