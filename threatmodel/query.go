package threatmodel

import (
	"encoding/json"
	"slices"
	"time"
)

// Considers reports whether any of the threats is on.
func (m *Model) Considers(threats ...Threat) bool {
	return slices.ContainsFunc(threats, func(t Threat) bool { return m.Threats[t] })
}

// Acceptance returns the acceptance of a check, whether or not it has expired.
func (m *Model) Acceptance(check string) (Acceptance, bool) {
	for _, a := range m.Accept {
		if a.Check == check {
			return a, true
		}
	}
	return Acceptance{}, false
}

// Expired reports whether the last day is over. A date that cannot be read has expired.
func (a Acceptance) Expired(now time.Time) bool {
	if a.Until == "" {
		return false
	}
	lastDay, err := time.Parse(time.DateOnly, a.Until)
	return err != nil || !now.Before(lastDay.AddDate(0, 0, 1))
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
