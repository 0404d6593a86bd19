package firewall

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

type table struct {
	family byte
	name   string
}

func (t table) title() string {
	families := map[byte]string{unix.NFPROTO_IPV4: "ip", unix.NFPROTO_IPV6: "ip6", unix.NFPROTO_INET: "inet", unix.NFPROTO_NETDEV: "netdev"}
	return families[t.family] + " " + printable(t.name)
}

// member names a chain or a set.
type member struct {
	table
	name string
}

// loader fetches only the chains and sets that an outgoing packet can meet.
type loader struct {
	*session
	// path lists the hooks that the packet meets, in order.
	path                              []uint32
	chains                            map[member]*chain
	sets                              map[member]*set
	rules, elements, items, anonymous int
	// asksOwner says that some rule goes by a socket's owner.
	asksOwner bool
}

func (l *loader) hooks() ([]hook, error) {
	dormant := map[table]bool{}
	err := l.ask(unix.NFT_MSG_GETTABLE, unix.NLM_F_DUMP, unix.AF_UNSPEC, nil, func(o object) error {
		dormant[table{o.family, o.text(unix.NFTA_TABLE_NAME)}] = o.number(unix.NFTA_TABLE_FLAGS)&unix.NFT_TABLE_F_DORMANT != 0
		return nil
	})
	if err != nil {
		return nil, err
	}
	type base struct {
		hook
		member member
		drops  bool
	}
	var bases []base
	err = l.ask(unix.NFT_MSG_GETCHAIN, unix.NLM_F_DUMP, unix.AF_UNSPEC, nil, func(o object) error {
		m := member{table{o.family, o.text(unix.NFTA_CHAIN_TABLE)}, o.text(unix.NFTA_CHAIN_NAME)}
		attachment := o.get(unix.NFTA_CHAIN_HOOK)
		h := hook{
			family: o.family, nat: o.text(unix.NFTA_CHAIN_TYPE) == "nat",
			number: attachment.number(unix.NFTA_HOOK_HOOKNUM), priority: int32(attachment.number(unix.NFTA_HOOK_PRIORITY)),
		}
		if attachment != nil && !dormant[m.table] && l.stage(h) >= 0 {
			bases = append(bases, base{h, m, o.number(unix.NFTA_CHAIN_POLICY) == verdictDrop})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(bases, func(a, b base) int {
		return cmp.Or(cmp.Compare(l.stage(a.hook), l.stage(b.hook)), cmp.Compare(a.priority, b.priority), cmp.Compare(a.family, b.family),
			cmp.Compare(a.member.table.name, b.member.table.name), cmp.Compare(a.member.name, b.member.name))
	})
	var hooks []hook
	for _, b := range bases {
		if b.chain, err = l.chain(b.member); err != nil {
			return nil, err
		}
		hooks = append(hooks, b.withPolicy(b.drops))
	}
	return hooks, nil
}

func pathOf(arrival *Arrival) []uint32 {
	switch {
	case arrival == nil:
		return []uint32{unix.NF_INET_LOCAL_OUT, unix.NF_INET_POST_ROUTING}
	case arrival.Forwarded:
		return []uint32{unix.NF_INET_PRE_ROUTING, unix.NF_INET_FORWARD, unix.NF_INET_POST_ROUTING}
	}
	return []uint32{unix.NF_INET_PRE_ROUTING, unix.NF_INET_LOCAL_IN}
}

// stage orders the hooks of the packet's path. It is negative for any other.
func (l *loader) stage(h hook) int {
	switch h.family {
	case unix.NFPROTO_IPV4, unix.NFPROTO_IPV6, unix.NFPROTO_INET:
		return slices.Index(l.path, h.number)
	case unix.NFPROTO_NETDEV:
		if h.number == unix.NF_NETDEV_EGRESS && slices.Contains(l.path, unix.NF_INET_POST_ROUTING) {
			return len(l.path)
		}
	}
	return -1
}

func (h hook) withPolicy(drops bool) hook {
	h.policy = rule{chain: h.chain, action: action{verb: accept}}
	if drops {
		h.policy.action.verb = drop
	}
	// An egress chain sees the frames of some devices only, which is not modelled.
	if h.family == unix.NFPROTO_NETDEV && (drops || len(h.chain.rules) > 0) {
		h.policy.action.verb = verb(fmt.Sprintf("%s, after %d rules", h.policy.action.verb, len(h.chain.rules)))
		h.chain.rules = nil
	}
	name := "egress"
	if h.family != unix.NFPROTO_NETDEV {
		name = []string{"prerouting", "input", "forward", "output", "postrouting"}[h.number]
	}
	h.policy.label = fmt.Sprintf("hook %s priority %d policy", name, h.priority)
	return h
}

func (l *loader) chain(m member) (*chain, error) {
	if known := l.chains[m]; known != nil {
		return known, nil
	}
	c := &chain{table: m.title(), name: printable(m.name)}
	// The kernel numbers these from a counter that the whole machine shares.
	if strings.HasPrefix(m.name, "__chain") {
		l.anonymous++
		c.name = fmt.Sprintf("(chain %d)", l.anonymous)
	}
	l.chains[m] = c
	var programs []attributes
	names := map[int]string{unix.NFTA_RULE_TABLE: m.table.name, unix.NFTA_RULE_CHAIN: m.name}
	err := l.ask(unix.NFT_MSG_GETRULE, unix.NLM_F_DUMP, m.family, names, func(o object) error {
		programs = append(programs, o.get(unix.NFTA_RULE_EXPRESSIONS))
		return l.countRule()
	})
	if err != nil {
		return nil, err
	}
	for _, program := range programs {
		if err := (&compiler{loader: l, table: m.table, into: c, registers: map[int]term{}}).compile(program); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (l *loader) countRule() error {
	if l.rules++; l.rules > maxRules {
		return fmt.Errorf("outgoing packets meet more than %d rules", maxRules)
	}
	return nil
}
