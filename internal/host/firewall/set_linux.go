package firewall

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// These are missing from x/sys/unix.
const (
	elementKeyEnd      = 10
	elementExpressions = 11
	elementCatchAll    = 2
)

type set struct {
	// name is fit to show, and empty for a set that is written in its rule.
	name    string
	keySize int
	// opaque says that the elements alone do not tell what matches.
	opaque  bool
	entries []entry
}

type entry struct {
	span
	// verdict is that of a verdict map.
	verdict attributes
	// ends marks the key just past an interval.
	ends bool
}

func (l *loader) set(m member) (*set, error) {
	if known := l.sets[m]; known != nil {
		return known, nil
	}
	s := &set{}
	l.sets[m] = s
	var flags uint32
	err := l.ask(unix.NFT_MSG_GETSET, 0, m.family, map[int]string{unix.NFTA_SET_TABLE: m.table.name, unix.NFTA_SET_NAME: m.name}, func(o object) error {
		flags, s.keySize = o.number(unix.NFTA_SET_FLAGS), int(o.number(unix.NFTA_SET_KEY_LEN))
		return nil
	})
	if flags&unix.NFT_SET_ANONYMOUS == 0 {
		s.name = "@" + printable(m.name)
	}
	// Packets themselves fill a dynamic set.
	if s.opaque = flags&unix.NFT_SET_EVAL != 0; err != nil || s.opaque {
		return s, err
	}
	// The kernel lists a large set in parts, by position. While it resizes a hash that was just filled,
	// positions move: some elements come twice, and as many never.
	for before, tries := l.elements, 1; ; tries++ {
		l.elements, s.entries = before, nil
		if err := l.listElements(m, s); err != nil {
			return s, err
		}
		if s.sort(); !s.hasRepeats() {
			s.bound(flags&unix.NFT_SET_INTERVAL != 0)
			return s, nil
		} else if tries == maxListings {
			return s, fmt.Errorf("the set %s kept changing while it was read", s.name)
		}
	}
}

const maxListings = 5

func (l *loader) listElements(m member, s *set) error {
	names := map[int]string{unix.NFTA_SET_ELEM_LIST_TABLE: m.table.name, unix.NFTA_SET_ELEM_LIST_SET: m.name}
	return l.ask(unix.NFT_MSG_GETSETELEM, unix.NLM_F_DUMP, m.family, names, func(o object) error {
		for _, element := range o.get(unix.NFTA_SET_ELEM_LIST_ELEMENTS).all() {
			if l.elements++; l.elements > maxElements {
				return fmt.Errorf("the sets hold more than %d elements", maxElements)
			}
			s.add(element)
		}
		return nil
	})
}

func (s *set) add(element attributes) {
	flags, key := element.number(unix.NFTA_SET_ELEM_FLAGS), element.value(unix.NFTA_SET_ELEM_KEY)
	// An element's own limit or quota decides whether it matches.
	attached := element.get(unix.NFTA_SET_ELEM_EXPR)
	stateful := element.has(elementExpressions) || attached != nil && attached.text(unix.NFTA_EXPR_NAME) != "counter"
	if stateful || flags&elementCatchAll != 0 || len(key) != s.keySize {
		s.opaque = true
		return
	}
	s.entries = append(s.entries, entry{
		span:    span{key, element.value(elementKeyEnd)},
		verdict: element.get(unix.NFTA_SET_ELEM_DATA).get(unix.NFTA_DATA_VERDICT),
		ends:    flags&unix.NFT_SET_ELEM_INTERVAL_END != 0,
	})
}

func compareEntries(a, b entry) int {
	endsFirst := func(e entry) int {
		if e.ends {
			return 0
		}
		return 1
	}
	return cmp.Or(bytes.Compare(a.low, b.low), endsFirst(a)-endsFirst(b), bytes.Compare(a.high, b.high))
}

func (s *set) sort() { slices.SortFunc(s.entries, compareEntries) }

func (s *set) hasRepeats() bool {
	for i := 1; i < len(s.entries); i++ {
		if compareEntries(s.entries[i-1], s.entries[i]) == 0 {
			return true
		}
	}
	return false
}

// bound gives each of the sorted entries its upper bound. Unless an interval has that with it, it
// lasts up to the next key.
func (s *set) bound(intervals bool) {
	for i := range s.entries {
		switch e := &s.entries[i]; {
		case e.high != nil || e.ends:
		case !intervals:
			e.high = e.low
		case i+1 < len(s.entries):
			e.high = previous(s.entries[i+1].low)
		default:
			e.high = ones(s.keySize)
		}
	}
	s.entries = slices.DeleteFunc(s.entries, func(e entry) bool { return e.ends })
}

func previous(key []byte) []byte {
	key = slices.Clone(key)
	for i := range slices.Backward(key) {
		if key[i]--; key[i] != 0xff {
			break
		}
	}
	return key
}

// split cuts a key into its terms, each of which fills whole registers.
func (e entry) split(terms []term) item {
	spans, at := make(item, len(terms)), 0
	for i, t := range terms {
		spans[i] = span{e.low[at : at+t.size], e.high[at : at+t.size]}
		at += t.registers() * registerSize
	}
	return spans
}
