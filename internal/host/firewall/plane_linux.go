package firewall

import (
	"iter"
	"math"
	"net/netip"
	"slices"
)

// box is a block of addresses and ports, bounds included.
type box struct {
	first, last         netip.Addr
	firstPort, lastPort portNumber
}

// portNumber counts like an address: the one after the last is not valid.
type portNumber int32

func (p portNumber) Compare(q portNumber) int { return int(p - q) }
func (p portNumber) Next() portNumber         { return p + 1 }
func (p portNumber) Prev() portNumber         { return p - 1 }
func (p portNumber) IsValid() bool            { return p <= math.MaxUint16 }

type coordinate[K any] interface {
	Compare(K) int
	Next() K
	Prev() K
	IsValid() bool
}

// steps give a value to every point of an axis. Each step lasts until the next.
type steps[K coordinate[K], V any] []step[K, V]

type step[K, V any] struct {
	from  K
	value V
}

// find returns the step that holds a point.
func (s steps[K, V]) find(point K) int {
	i, exact := slices.BinarySearchFunc(s, point, func(s step[K, V], point K) int { return s.from.Compare(point) })
	if !exact {
		i--
	}
	return i
}

// cut makes a step start at a point, and returns its index.
func (s *steps[K, V]) cut(point K, clone func(V) V, work *budget) int {
	if !point.IsValid() {
		return len(*s)
	}
	i := s.find(point)
	if (*s)[i].from.Compare(point) == 0 {
		return i
	}
	const movesInOneVisit = 64
	work.spend((len(*s) - i) / movesInOneVisit)
	*s = slices.Insert(*s, i+1, step[K, V]{point, clone((*s)[i].value)})
	return i + 1
}

// coalesce joins equal neighbours among the steps from i up to j, and the two beside them.
func (s *steps[K, V]) coalesce(i, j int, equal func(a, b V) bool) {
	i, j = max(i-1, 0), min(j+1, len(*s))
	kept := slices.CompactFunc((*s)[i:j], func(a, b step[K, V]) bool { return equal(a.value, b.value) })
	*s = slices.Delete(*s, i+len(kept), j)
}

// extent returns the part of step i that lies between first and last.
func (s steps[K, V]) extent(i int, first, last K) (K, K) {
	if s[i].from.Compare(first) > 0 {
		first = s[i].from
	}
	if i+1 < len(s) && s[i+1].from.Compare(last) <= 0 {
		last = s[i+1].from.Prev()
	}
	return first, last
}

// budget is the work that an evaluation may still do. Once it is spent, planes stand still.
type budget int

func (b *budget) spend(work int) { *b -= budget(work) }
func (b *budget) spent() bool    { return *b < 0 }

// plane gives a value to every address and port of one family. Equal neighbours are always joined.
type plane[V comparable] struct {
	bands steps[netip.Addr, steps[portNumber, V]]
	work  *budget
}

func newPlane[V comparable](whole box, value V, work *budget) *plane[V] {
	return &plane[V]{steps[netip.Addr, steps[portNumber, V]]{{whole.first, steps[portNumber, V]{{0, value}}}}, work}
}

// isAll reports whether the plane has that one value everywhere.
func (p *plane[V]) isAll(value V) bool {
	return len(p.bands) == 1 && len(p.bands[0].value) == 1 && p.bands[0].value[0].value == value
}

// paint changes the values within a box.
func (p *plane[V]) paint(b box, change func(V) V) {
	if p.work.spent() {
		return
	}
	clone := func(cells steps[portNumber, V]) steps[portNumber, V] {
		p.work.spend(len(cells))
		return slices.Clone(cells)
	}
	same := func(value V) V { return value }
	top := p.bands.cut(b.first, clone, p.work)
	bottom := p.bands.cut(b.last.Next(), clone, p.work)
	for i := top; i < bottom; i++ {
		cells := &p.bands[i].value
		left := cells.cut(b.firstPort, same, p.work)
		right := cells.cut(b.lastPort.Next(), same, p.work)
		for j := left; j < right; j++ {
			(*cells)[j].value = change((*cells)[j].value)
		}
		p.work.spend(right - left)
		cells.coalesce(left, right, func(a, b V) bool { return a == b })
	}
	p.bands.coalesce(top, bottom, slices.Equal)
}

// blocks yields the boxes of one value each that make up b, by address and then by port.
func (p *plane[V]) blocks(b box) iter.Seq2[box, V] {
	return func(yield func(box, V) bool) {
		for i := p.bands.find(b.first); i < len(p.bands) && p.bands[i].from.Compare(b.last) <= 0; i++ {
			var part box
			part.first, part.last = p.bands.extent(i, b.first, b.last)
			cells := p.bands[i].value
			for j := cells.find(b.firstPort); j < len(cells) && cells[j].from <= b.lastPort; j++ {
				part.firstPort, part.lastPort = cells.extent(j, b.firstPort, b.lastPort)
				if p.work.spend(1); p.work.spent() || !yield(part, cells[j].value) {
					return
				}
			}
		}
	}
}
