package firewall

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// describe lists each base chain and what it leads to. Handles, counters, comments and rules that
// only count or log are left out, so that the same policy always reads the same.
func (r *ruleset) describe() []string {
	var lines []string
	listed := map[*chain]bool{}
	for _, h := range r.hooks {
		lines = append(lines, r.line(&h.policy))
		for queue := []*chain{h.chain}; len(queue) > 0; queue = queue[1:] {
			for _, rule := range queue[0].rules {
				lines = append(lines, r.line(rule))
				if target := rule.action.target; target != nil && !listed[target] {
					listed[target] = true
					queue = append(queue, target)
				}
			}
		}
	}
	return lines
}

func (r *ruleset) line(rule *rule) string {
	words := []string{rule.chain.table, rule.chain.name + ":"}
	if rule.label != "" {
		words = append(words, rule.label)
	}
	for _, c := range rule.conditions {
		words = append(words, r.conditionText(c))
	}
	words = append(words, string(rule.action.verb))
	if rule.action.target != nil {
		words = append(words, rule.action.target.name)
	}
	return strings.Join(words, " ")
}

func (r *ruleset) conditionText(c condition) string {
	not := ""
	if c.negated {
		not = "!= "
	}
	if c.opaque != "" {
		return strings.Replace(c.opaque, "@", not+"@", 1)
	}
	if t := c.terms[0]; len(c.terms) == 1 && len(c.items) == 1 && c.set == "" {
		s := c.items[0][0]
		exact := bytes.Equal(s.low, s.high)
		switch {
		case exact && !c.negated && t.mask == nil && (t.field == family || t.field == protocol):
			return r.spanText(t, s)
		case exact && t.field == state && len(t.mask) == 4 && bytes.Equal(s.low, native(0)):
			// "Any of these states" is written as "these bits are not all clear".
			return r.conditionText(within(term{field: state}, t.mask, t.mask, !c.negated))
		}
	}
	var terms []string
	for _, t := range c.terms {
		if t.mask == nil || t.addressSize() > 0 && t.isPrefix() {
			terms = append(terms, string(t.field))
		} else {
			terms = append(terms, fmt.Sprintf("%s & %s", t.field, r.valueText(term{field: t.field}, t.mask)))
		}
	}
	return strings.Join(terms, " . ") + " " + not + r.itemsText(c)
}

// itemsText shows the start of a long set, and a digest that changes with the rest.
func (r *ruleset) itemsText(c condition) string {
	const shown = 8
	var items []string
	for _, spans := range c.items[:min(shown, len(c.items))] {
		var parts []string
		for i, s := range spans {
			parts = append(parts, r.spanText(c.terms[i], s))
		}
		items = append(items, strings.Join(parts, " . "))
	}
	if len(items) == 1 && c.set == "" {
		return items[0]
	}
	if len(c.items) > shown {
		digest := sha256.New()
		for _, spans := range c.items {
			for _, s := range spans {
				digest.Write(s.low)
				digest.Write(s.high)
			}
		}
		items = append(items, fmt.Sprintf("%d more (%x)", len(c.items)-shown, digest.Sum(nil)[:8]))
	}
	return strings.TrimSpace(c.set + " {" + strings.Join(items, ", ") + "}")
}

func (t term) addressSize() int {
	switch t.field {
	case source4, destination4:
		return 4
	case source6, destination6:
		return 16
	}
	return 0
}

func (t term) isPrefix() bool {
	_, _, ok := t.widen(span{}, t.addressSize())
	return ok
}

func (r *ruleset) spanText(t term, s span) string {
	if low, high, ok := t.widen(s, t.addressSize()); ok && t.addressSize() > 0 {
		return addressesText(address(low), address(high))
	}
	if bytes.Equal(s.low, s.high) {
		return r.valueText(t, s.low)
	}
	return r.valueText(t, s.low) + "-" + r.valueText(t, s.high)
}

func addressesText(first, last netip.Addr) string {
	if first == last {
		return first.String()
	}
	if p, ok := netipx.IPRangeFrom(first, last).Prefix(); ok {
		return p.String()
	}
	return first.String() + "-" + last.String()
}

func (r *ruleset) valueText(t term, value []byte) string {
	switch {
	case t.field == linkName || t.field == entryName:
		name, _, whole := bytes.Cut(value, []byte{0})
		if !whole {
			return printable(string(name)) + "*"
		}
		return printable(string(name))
	case len(value) == t.addressSize():
		return address(value).String()
	case len(value) == 1:
		return numberText(t.field, uint32(value[0]))
	case len(value) == 2:
		return numberText(t.field, uint32(binary.BigEndian.Uint16(value)))
	case len(value) != 4:
		return fmt.Sprintf("%#x", value)
	}
	number := binary.NativeEndian.Uint32(value)
	if t.swapped || strings.HasPrefix(string(t.field), "@") {
		number = binary.BigEndian.Uint32(value)
	}
	for _, l := range r.links {
		if (t.field == linkIndex || t.field == entryIndex) && l.index == number {
			return printable(l.name)
		}
	}
	return numberText(t.field, number)
}

func numberText(f field, n uint32) string {
	var name string
	switch f {
	case family:
		name = map[uint32]string{unix.NFPROTO_IPV4: "ipv4", unix.NFPROTO_IPV6: "ipv6"}[n]
	case etherType:
		name = map[uint32]string{unix.ETH_P_IP: "ipv4", unix.ETH_P_IPV6: "ipv6"}[n]
	case protocol, protocol4, protocol6:
		name = map[uint32]string{unix.IPPROTO_TCP: "tcp", unix.IPPROTO_UDP: "udp", unix.IPPROTO_ICMP: "icmp", unix.IPPROTO_ICMPV6: "icmpv6"}[n]
		name = cmp.Or(name, fmt.Sprintf("protocol-%d", n))
	case addressType:
		name = map[uint32]string{unix.RTN_UNICAST: "unicast", unix.RTN_LOCAL: "local", unix.RTN_BROADCAST: "broadcast", unix.RTN_MULTICAST: "multicast"}[n]
	case state:
		var names []string
		for bit, name := range []string{"invalid", "established", "related", "new", 6: "untracked"} {
			if n&(1<<bit) != 0 {
				names = append(names, name)
			}
		}
		name = strings.Join(names, ",")
	}
	return cmp.Or(name, strconv.FormatUint(uint64(n), 10))
}

// printable quotes a name that could pass for more than a name. A sandbox chooses its own.
func printable(name string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	if name != "" && strings.Trim(name, plain) == "" {
		return name
	}
	return strconv.QuoteToASCII(name)
}
