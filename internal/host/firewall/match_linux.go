package firewall

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
)

// truth is ordered so that "and" is min and "or" is max.
type truth byte

const (
	no truth = iota
	maybe
	yes
)

// matches tells, for every destination, whether the packet meets all of a rule's conditions.
func (p packet) matches(r *rule, work *budget) *plane[truth] {
	all := newPlane(p.whole, yes, work)
	for _, c := range r.conditions {
		for b, t := range p.meets(c, work).blocks(p.whole) {
			if c.negated {
				t = yes - t
			}
			if t != yes {
				all.paint(b, func(old truth) truth { return min(old, t) })
			}
		}
		if all.isAll(no) {
			break
		}
	}
	return all
}

// meets leaves the condition's negation to the caller.
func (p packet) meets(c condition, work *budget) *plane[truth] {
	if c.opaque != "" {
		return newPlane(p.whole, maybe, work)
	}
	some := newPlane(p.whole, no, work)
	for _, spans := range c.items {
		if work.spend(1); work.spent() {
			break
		}
		b, t := p.whole, yes
		for i, s := range spans {
			t = min(t, p.narrow(&b, c.terms[i], s))
		}
		if t != no && b.first.Compare(b.last) <= 0 && b.firstPort <= b.lastPort {
			some.paint(b, func(old truth) truth { return max(old, t) })
		}
	}
	return some
}

// narrow shrinks b to the destinations for which the term may lie within the span.
func (p packet) narrow(b *box, t term, s span) truth {
	switch {
	case t.field == p.address:
		low, high, ok := t.widen(s, p.whole.first.BitLen()/8)
		if !ok {
			return maybe
		}
		if first := address(low); b.first.Less(first) {
			b.first = first
		}
		if last := address(high); last.Less(b.last) {
			b.last = last
		}
		return yes
	case t.field == port && p.protocol != controls.ICMP:
		low, high, ok := t.widen(s, 2)
		if !ok {
			return maybe
		}
		b.firstPort = max(b.firstPort, portNumber(binary.BigEndian.Uint16(low)))
		b.lastPort = min(b.lastPort, portNumber(binary.BigEndian.Uint16(high)))
		return yes
	}
	values, inside := p.values[t.field], 0
	for _, value := range values {
		if len(value) < t.size {
			return maybe
		}
		if value = t.of(value); bytes.Compare(s.low, value) <= 0 && bytes.Compare(value, s.high) <= 0 {
			inside++
		}
	}
	switch {
	case len(values) > 0 && inside == 0:
		return no
	case len(values) > 0 && inside == len(values):
		return yes
	}
	return maybe
}

// of returns the term's value, given its field's.
func (t term) of(value []byte) []byte {
	value = slices.Clone(value[:t.size])
	for i := range t.mask {
		value[i] &= t.mask[i]
	}
	if t.swapped {
		return network32(binary.NativeEndian.Uint32(value))
	}
	return value
}

// widen turns a span of the term into one of its whole field. That takes a mask which is a prefix.
func (t term) widen(s span, size int) (low, high []byte, ok bool) {
	if t.swapped || t.size > size {
		return nil, nil, false
	}
	low, high = make([]byte, size), ones(size)
	copy(low, s.low)
	copy(high, s.high)
	ended := false
	for i, bits := range t.mask {
		free := ^bits
		if ended && bits != 0 || free&(free+1) != 0 || low[i]&free != 0 {
			return nil, nil, false
		}
		high[i] |= free
		ended = free != 0
	}
	return low, high, true
}
