package firewall

// ruleset is all that decides an outgoing packet's fate, as plain values.
type ruleset struct {
	// hooks are in the order in which a packet meets them.
	hooks []hook
	// links are the interfaces by which a packet may leave.
	links []link
	// owner is numbered as the rules number users. It is nil where that is not known.
	owner *Subject
	// replies says that the packets answer a connection, and begin none.
	replies bool
	// arrival is nil for the namespace's own packets.
	arrival *arrival
	// legacy4 and legacy6 name the tables of the legacy iptables that are in use.
	legacy4, legacy6 []string
}

type link struct {
	index    uint32
	name     string
	loopback bool
}

// hook is a base chain's attachment to the output path.
type hook struct {
	chain    *chain
	family   byte
	number   uint32
	priority int32
	nat      bool
	policy   rule
}

type chain struct {
	// table starts with its family. Both names are fit to show.
	table, name string
	rules       []*rule
}

type rule struct {
	chain      *chain
	conditions []condition
	action     action
	// label is shown in place of conditions, for a policy.
	label string
}

// condition holds when the terms, taken together, lie within one of the items.
type condition struct {
	terms   []term
	items   []item
	negated bool
	// set names the items, unless they are written in the rule.
	set string
	// opaque, if not empty, names a test that is not interpreted.
	opaque string
}

// item has one span for each term.
type item []span

// span is an inclusive range of byte strings, which is how the kernel compares everything.
type span struct{ low, high []byte }

// term is a field's first size bytes, after an optional mask and then an optional swap to network order.
type term struct {
	field   field
	size    int
	mask    []byte
	swapped bool
}

// field is a property of a packet, by the name shown in rules. Any other than these has an unknown value.
type field string

const (
	family       field = "nfproto"
	etherType    field = "ether type"
	protocol     field = "l4proto"
	protocol4    field = "ip protocol"
	protocol6    field = "ip6 nexthdr"
	source4      field = "ip saddr"
	source6      field = "ip6 saddr"
	destination4 field = "ip daddr"
	destination6 field = "ip6 daddr"
	addressType  field = "daddr type"
	sourcePort   field = "sport"
	port         field = "dport"
	tcpFlags     field = "tcp flags"
	icmpType     field = "icmp type"
	icmpCode     field = "icmp code"
	state        field = "ct state"
	user         field = "skuid"
	group        field = "skgid"
	linkIndex    field = "oif"
	linkName     field = "oifname"
	entryIndex   field = "iif"
	entryName    field = "iifname"
	mark         field = "mark"
	trace        field = "nftrace"
)

// The bits of the state field.
const (
	stateInvalid = 1 << iota
	stateEstablished
	stateRelated
	stateNew
	stateUntracked = 1 << 6
)

type action struct {
	verb verb
	// target is the chain of a jump or a goto.
	target *chain
}

// verb is what a rule does, by the name shown in rules. Any other than these has an unknown effect.
type verb string

const (
	proceed   verb = ""
	accept    verb = "accept"
	drop      verb = "drop"
	reject    verb = "reject"
	jump      verb = "jump"
	goTo      verb = "goto"
	back      verb = "return"
	redirect  verb = "redirect"
	dnat      verb = "dnat"
	sourceNAT verb = "snat"
)

func within(t term, low, high []byte, negated bool) condition {
	return condition{terms: []term{t}, items: []item{{{low, high}}}, negated: negated}
}
