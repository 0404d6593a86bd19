package threatmodel

import (
	"encoding/json"
	"slices"
)

// Considers reports whether any of the threats is on.
func (m *Model) Considers(threats ...Threat) bool {
	return slices.ContainsFunc(threats, func(t Threat) bool { return m.Threats[t] })
}

func isolations() []Isolation { return []Isolation{AnyIsolation, Namespaces, UserSpaceKernel, VM} }

// AtLeast reports whether i is as strong as other. It is false if either is not a known level.
func (i Isolation) AtLeast(other Isolation) bool {
	needed := slices.Index(isolations(), other)
	return needed >= 0 && slices.Index(isolations(), i) >= needed
}

// MarshalJSON writes no capabilities as an empty list, never as null.
func (r Requirements) MarshalJSON() ([]byte, error) {
	type plain Requirements
	if r.Capabilities == nil {
		r.Capabilities = []string{}
	}
	return json.Marshal(plain(r))
}
