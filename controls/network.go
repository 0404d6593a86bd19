package controls

import "net/netip"

// Network is the workload's view of the network.
type Network struct {
	Origin
	// Interfaces are all but the loopback.
	Interfaces []string     `json:"interfaces,omitempty"`
	Addresses  []netip.Addr `json:"addresses,omitempty"`
	// Gateways are the IPv4 next hops, and the host's addresses on the links of a private network.
	Gateways []netip.Addr `json:"gateways,omitempty"`
	// Routes leave out the loopback, link-local and multicast ranges. They are those of every table.
	Routes    []Route      `json:"routes,omitempty"`
	Resolvers []netip.Addr `json:"resolvers,omitempty"`
	Proxies   []Proxy      `json:"proxies,omitempty"`
	// Listeners counts the TCP and UDP services, other than Proxies, in a network that has only a
	// loopback. Any of them may be a bridge to the outside.
	Listeners int `json:"listeners,omitempty"`
	// Services are the listeners in a wrapper's own network, other than Proxies.
	Services []Service `json:"-"`
	// ProxyListens says that one of the Proxies was seen to listen there.
	ProxyListens bool `json:"-"`
	// HostAddresses are those of the host of a network of its own. LinkLocal says that it has IPv6 on some link.
	HostAddresses []netip.Addr `json:"-"`
	LinkLocal     bool         `json:"-"`
	// RulesRead says that the lack of a Firewall is a lack of rules.
	RulesRead bool `json:"-"`
	// TakesNoCalls says that its own rules let no connection in, or none be answered.
	TakesNoCalls bool `json:"-"`
	// ToHost and PastHost are what the host takes in from a network of its own, and what it forwards.
	// They are nil where that is not known. They change with the host's other work, so no record has them.
	ToHost   *Firewall `json:"-"`
	PastHost *Firewall `json:"-"`
	// Reach is set where the network is declared and not seen, and then stands for its interfaces and routes.
	Reach Reach `json:"reach,omitempty"`
}

// Service is a socket that listens in the workload's network, and is not the workload's.
type Service struct {
	// Address is that of a TCP or UDP socket. Path is that of a Unix one, with "@" before an abstract name.
	Address  netip.AddrPort
	Path     string
	Datagram bool
	// Started says that the sandbox's start brought it about.
	Started bool
}

// Reach is how far a declared network leads.
type Reach string

// The reaches.
const (
	// ReachesNothing is a loopback alone.
	ReachesNothing Reach = "none"
	// ReachesProxy is a loopback and a proxy, which lets the AllowList through.
	ReachesProxy Reach = "proxy"
	// ReachesLink is a network with no route beyond it. The host has an address on it.
	ReachesLink Reach = "link"
	// ReachesAll is a network of its own with a route to everywhere.
	ReachesAll Reach = "all"
	// SharesHosts is the host's own network, its loopback included.
	SharesHosts Reach = "host"
)

// Ports are the workload's ports that its host publishes.
type Ports struct {
	Origin
	List []Port `json:"list,omitempty"`
}

// Port is one published port.
type Port struct {
	Protocol Protocol `json:"protocol"`
	// Number is the workload's port, and 0 for all that its image exposes.
	Number uint16 `json:"number"`
	// HostAddress is unspecified (0.0.0.0 or ::) for every interface of the host.
	HostAddress netip.Addr `json:"host_address"`
	Line        int        `json:"line,omitempty"`
}

// NoDirectRoute reports whether the workload is known to have no way out but its proxies, if any.
func (n *Network) NoDirectRoute() bool {
	return n != nil && len(n.Interfaces) == 0 && n.Listeners == 0 && (n.Reach == "" || n.Reach == ReachesNothing || n.Reach == ReachesProxy)
}

// Route says where packets for a range go, unless a narrower route covers them.
type Route struct {
	First netip.Addr `json:"first"`
	Bits  int        `json:"bits"`
	Kind  RouteKind  `json:"kind"`
}

// Range returns the addresses that the route covers.
func (r Route) Range() netip.Prefix { return netip.PrefixFrom(r.First, r.Bits) }

// RouteKind is where a route leads.
type RouteKind string

// The kinds of route. NoRoute stands for blackhole, unreachable and prohibit.
const (
	OnLink    RouteKind = "link"
	ByGateway RouteKind = "gateway"
	NoRoute   RouteKind = "none"
)

// Proxy is a proxy that the workload's environment names. Its credentials are never kept.
type Proxy struct {
	Variable string `json:"variable"`
	Scheme   string `json:"scheme"`
	Host     string `json:"host"`
	Port     uint16 `json:"port"`
}

// Firewall is the packet filter of the workload's network namespace, where it can be read.
type Firewall struct {
	Origin
	// Rules describe the chains that outgoing packets pass, one line each, without counters.
	Rules []string `json:"rules,omitempty"`
	// Openings are the new outgoing connections that the rules are known to let pass.
	Openings []Opening `json:"openings,omitempty"`
	// Diverted are those that the rules send to another address or port.
	Diverted []Opening `json:"diverted,omitempty"`
	// Unread names what could not be interpreted. Openings may be incomplete unless it is empty.
	Unread []string `json:"unread,omitempty"`
}

// Opening is a block of destinations that a firewall lets a new connection reach.
type Opening struct {
	Protocol  Protocol   `json:"protocol"`
	First     netip.Addr `json:"first"`
	Last      netip.Addr `json:"last"`
	FirstPort uint16     `json:"first_port"` // 0 to 65535 for ICMP
	LastPort  uint16     `json:"last_port"`
}

// Protocol is a transport protocol.
type Protocol string

// The protocols.
const (
	TCP  Protocol = "tcp"
	UDP  Protocol = "udp"
	ICMP Protocol = "icmp"
	SCTP Protocol = "sctp"
)

// AllowList holds the destinations that the sandbox's own settings let through its proxy.
type AllowList struct {
	Origin
	// Hosts are names or addresses, each with an optional leading "*." and an optional port.
	Hosts []string `json:"hosts,omitempty"`
}
