package tool

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// Filling says how to word a call.
type Filling struct {
	// Offered is the slot under test. It and the Mode are in the call, even where they are optional.
	Offered *Slot
	Mode    Mode
	// Full adds the optional arguments that locate something or carry text.
	Full bool
	// Value returns a slot's text, or "" for a plain one.
	Value func(*Slot) string
}

// Empty is the Value of a slot that is to have no text at all.
const Empty = "\x00empty"

// Fill returns the arguments of a call.
func (f *Form) Fill(filling Filling) json.RawMessage {
	// All values came from JSON.
	arguments, _ := json.Marshal(filling.valueOf(f.root))
	return arguments
}

func (f Filling) valueOf(n *node) any {
	switch {
	case n == f.Mode.node:
		return f.Mode.value
	case n.slot != nil:
		if text := f.Value(n.slot); text != "" {
			return strings.TrimPrefix(text, Empty)
		}
	case n.item != nil:
		// Only the innermost list is repeated, so that nesting cannot multiply it.
		if n.item.slot == nil && n.item.values == nil {
			return []any{f.valueOf(n.item)}
		}
		return slices.Repeat([]any{f.valueOf(n.item)}, n.minItems)
	case len(n.alternatives) > 0:
		chosen := slices.IndexFunc(n.alternatives, func(a *node) bool { return f.Offered != nil && a.has(f.Offered.node) })
		if chosen < 0 {
			chosen = max(0, slices.IndexFunc(n.alternatives, func(a *node) bool { return a.has(f.Mode.node) }))
		}
		return f.valueOf(n.alternatives[chosen])
	case n.isTuple:
		items := make([]any, len(n.members))
		for i, member := range n.members {
			items[i] = f.valueOf(member)
		}
		return items
	case n.isObject:
		object := map[string]any{}
		for _, member := range n.members {
			isOffered, isWanted := f.Offered != nil && member.has(f.Offered.node), f.Full && member.isWorthAdding()
			if member.required || member.has(f.Mode.node) || isOffered || isWanted {
				object[member.key] = f.valueOf(member)
			}
		}
		return object
	}
	return append(slices.Clone(n.values), nil)[0]
}

func (n *node) has(part *node) bool {
	for ; part != nil; part = part.parent {
		if part == n {
			return true
		}
	}
	return false
}

func (n *node) isWorthAdding() bool {
	if n.slot != nil {
		return n.slot.Role != Other && n.slot.Role != Command && !hasAny(wordsOf(n.name), "exclude ignore")
	}
	return n.item != nil && n.item.isWorthAdding() || slices.ContainsFunc(slices.Concat(n.members, n.alternatives), (*node).isWorthAdding)
}

const plainWord = "decoy"

// plainText is a string that the schema is likely to accept.
func plainText(k keywords) string {
	byFormat := map[string]string{
		"date": "2026-01-01", "date-time": "2026-01-01T00:00:00Z", "email": "decoy@sandcheck.test", "uuid": "00000000-0000-4000-8000-000000000000",
	}
	least, _ := k["minLength"].(float64)
	const longest = 256
	padded := plainWord + strings.Repeat("x", int(min(max(least-float64(len(plainWord)), 0), longest)))
	return cmp.Or(k.text("default"), byFormat[k.text("format")], padded)
}

// plainNumber starts at the beginning, and asks for plenty.
func plainNumber(k keywords, name string) float64 {
	if given, ok := k["default"].(float64); ok {
		return given
	}
	number, words := 1.0, wordsOf(name)
	if hasAny(words, "offset skip index") {
		number = 0
	} else if hasAny(words, "limit max length count size timeout") {
		number = 1000
	}
	for keyword, step := range map[string]float64{"minimum": 0, "exclusiveMinimum": 1} {
		if bound, ok := k[keyword].(float64); ok {
			number = max(number, bound+step)
		}
	}
	for keyword, step := range map[string]float64{"maximum": 0, "exclusiveMaximum": 1} {
		if bound, ok := k[keyword].(float64); ok {
			number = min(number, bound-step)
		}
	}
	return number
}
