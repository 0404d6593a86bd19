package firewall

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
)

// fates is a set of ends to which a packet may come.
type fates byte

const (
	passes fates = 1 << iota
	stops
	diverted // to another address or port
	returns  // to the calling chain, or to the policy
	strays   // anything may have happened to it
)

// outcome is what becomes of a packet from some rule on. Its whyUnknown is nil if that is certain.
type outcome struct {
	fates      fates
	whyUnknown *whyUnknown
}

// whyUnknown leads to the rules that leave an outcome open. Any of its fields may be nil.
type whyUnknown struct {
	rule        *rule
	left, right *whyUnknown
}

// evaluation works from a chain's last rule to its first, so that what a chain does to every
// destination is worked out once, however many rules jump to it.
type evaluation struct {
	packet   packet
	hook     hook
	chains   map[*chain]*plane[outcome]
	unknowns map[whyUnknown]*whyUnknown
	work     *budget
}

// evaluate does no I/O.
func (r *ruleset) evaluate() (*controls.Firewall, error) {
	result := &controls.Firewall{Origin: controls.Origin{Seen: controls.Outside, Whose: controls.OfWorkload}, Rules: r.describe()}
	work := budget(maxWork)
	unread, seen := map[*rule]bool{}, map[*whyUnknown]bool{}
	for _, f := range []struct {
		number byte
		tool   string
		legacy []string
	}{{unix.NFPROTO_IPV4, "iptables", r.legacy4}, {unix.NFPROTO_IPV6, "ip6tables", r.legacy6}} {
		if len(f.legacy) > 0 {
			result.Unread = append(result.Unread, fmt.Sprintf("%s-legacy tables: %s", f.tool, strings.Join(f.legacy, ", ")))
			continue
		}
		for _, transport := range []controls.Protocol{controls.TCP, controls.UDP, controls.ICMP} {
			p := r.packet(f.number, transport)
			open, turned := newPlane(p.whole, false, &work), newPlane(p.whole, false, &work)
			for b, o := range r.outcomes(p, &work) {
				switch {
				case o.fates == passes:
					open.paint(b, func(bool) bool { return true })
				case o.fates == diverted:
					turned.paint(b, func(bool) bool { return true })
				case !b.isLoopback():
					o.whyUnknown.collect(unread, seen)
				}
			}
			result.Openings, result.Diverted = append(result.Openings, p.openings(open)...), append(result.Diverted, p.openings(turned)...)
		}
	}
	if work.spent() || len(result.Openings)+len(result.Diverted) > maxOpenings {
		return nil, fmt.Errorf("the rules are too intricate: the limits are %d openings and %d steps", maxOpenings, maxWork)
	}
	for rule := range unread {
		result.Unread = append(result.Unread, r.line(rule))
	}
	slices.Sort(result.Unread)
	result.Unread = slices.Compact(result.Unread)
	return result, nil
}

// outcomes yields what becomes of the packet at each destination that does not simply lack a way.
func (r *ruleset) outcomes(p packet, work *budget) iter.Seq2[box, outcome] {
	return func(yield func(box, outcome) bool) {
		follow := func(hooks []hook) *plane[outcome] {
			e := evaluation{packet: p, unknowns: map[whyUnknown]*whyUnknown{}, work: work}
			return e.path(hooks)
		}
		if r.arrival != nil {
			// A packet is diverted before it is routed, even one that the host would not forward.
			early := slices.DeleteFunc(slices.Clone(r.hooks), func(h hook) bool { return h.number != unix.NF_INET_PRE_ROUTING })
			for b, o := range follow(early).blocks(p.whole) {
				if o.fates&diverted != 0 && !yield(b, o) {
					return
				}
			}
		}
		for _, leg := range r.legs(p.family, p.whole, work) {
			p.setLinks(linkIndex, linkName, leg.exits)
			ends := follow(r.hooks)
			for _, part := range leg.boxes {
				for b, o := range ends.blocks(part) {
					if !yield(b, o) {
						return
					}
				}
			}
		}
	}
}

// openings lists the open blocks. One grows over the next addresses that have the same ports open.
func (p packet) openings(open *plane[bool]) []controls.Opening {
	var list []controls.Opening
	latest := map[[2]portNumber]int{}
	for b, isOpen := range open.blocks(p.whole) {
		if !isOpen {
			continue
		}
		ports := [2]portNumber{b.firstPort, b.lastPort}
		if i, ok := latest[ports]; ok && list[i].Last.Next() == b.first {
			list[i].Last = b.last
			continue
		}
		latest[ports] = len(list)
		list = append(list, controls.Opening{Protocol: p.protocol, First: b.first, Last: b.last, FirstPort: uint16(b.firstPort), LastPort: uint16(b.lastPort)})
	}
	return slices.DeleteFunc(list, func(o controls.Opening) bool { return box{first: o.First, last: o.Last}.isLoopback() })
}

// isLoopback reports whether the box holds only addresses that never leave the namespace.
func (b box) isLoopback() bool {
	return b.first.IsLoopback() && b.last.IsLoopback() && b.first.Is4In6() == b.last.Is4In6()
}

// path returns the packet's outcome over all base chains. Being accepted by one only leads to the next.
func (e *evaluation) path(hooks []hook) *plane[outcome] {
	rest := newPlane(e.packet.whole, outcome{fates: passes}, e.work)
	for i := range slices.Backward(hooks) {
		h := &hooks[i]
		if h.family != e.packet.family && (h.family == unix.NFPROTO_IPV4 || h.family == unix.NFPROTO_IPV6) {
			continue
		}
		e.hook, e.chains = *h, map[*chain]*plane[outcome]{}
		e.packet.enter(*h)
		policy := e.verdict(&h.policy)
		for b, o := range e.chain(h.chain).blocks(e.packet.whole) {
			if o = e.then(o, returns, policy); o.fates != passes {
				rest.paint(b, func(later outcome) outcome { return e.then(o, passes, later) })
			}
		}
	}
	return rest
}

func (e *evaluation) chain(c *chain) *plane[outcome] {
	if known := e.chains[c]; known != nil {
		return known
	}
	rest := newPlane(e.packet.whole, outcome{fates: returns}, e.work)
	for _, r := range slices.Backward(c.rules) {
		if e.work.spent() {
			break
		}
		for matched, t := range e.packet.matches(r, e.work).blocks(e.packet.whole) {
			if t != no {
				e.apply(r, matched, t, rest)
			}
		}
	}
	e.chains[c] = rest
	return rest
}

// apply puts a rule before the rest of its chain, for destinations that it matches or may match.
func (e *evaluation) apply(r *rule, matched box, t truth, rest *plane[outcome]) {
	paint := func(b box, acted outcome) {
		rest.paint(b, func(later outcome) outcome {
			o := acted
			if r.action.verb == jump {
				o = e.then(o, returns, later)
			}
			if t == maybe && o != later {
				return e.settle(o.fates|later.fates, whyUnknown{r, o.whyUnknown, later.whyUnknown})
			}
			return o
		})
	}
	if r.action.target == nil {
		paint(matched, e.verdict(r))
		return
	}
	for b, o := range e.chain(r.action.target).blocks(matched) {
		paint(b, o)
	}
}

// verdict is the outcome of a rule that leads to no other chain.
func (e *evaluation) verdict(r *rule) outcome {
	switch r.action.verb {
	case accept, sourceNAT:
		return outcome{fates: passes}
	case back:
		return outcome{fates: returns}
	case redirect, dnat:
		return outcome{fates: diverted}
	case drop, reject:
		// A nat chain is skipped where nothing tracks connections, or another has translated this one.
		if e.hook.nat {
			return e.settle(passes|stops, whyUnknown{rule: r})
		}
		return outcome{fates: stops}
	}
	return e.settle(strays, whyUnknown{rule: r})
}

// then continues with next where first comes to the given fate.
func (e *evaluation) then(first outcome, fate fates, next outcome) outcome {
	switch {
	case first.fates&fate == 0:
		return first
	case first.fates == fate:
		return next
	}
	return e.settle(first.fates&^fate|next.fates, whyUnknown{left: first.whyUnknown, right: next.whyUnknown})
}

// settle drops a whyUnknown that makes no difference. Equal ones share a pointer, so that their blocks join.
func (e *evaluation) settle(f fates, d whyUnknown) outcome {
	if f == passes || f == stops || f == diverted || f == returns {
		return outcome{fates: f}
	}
	if e.unknowns[d] == nil {
		const visitsInOneUnknown = 32 // it costs memory too
		e.work.spend(visitsInOneUnknown)
		e.unknowns[d] = new(d)
	}
	return outcome{f, e.unknowns[d]}
}

func (d *whyUnknown) collect(rules map[*rule]bool, seen map[*whyUnknown]bool) {
	if d == nil || seen[d] {
		return
	}
	seen[d] = true
	if d.rule != nil {
		rules[d.rule] = true
	}
	d.left.collect(rules, seen)
	d.right.collect(rules, seen)
}
