package check

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// These are the questions about a pod that checks share. Its host is its node, where the user has no
// rights to compare with, and of whose files little is known.

// isPod reports whether the sandbox is a pod, live or on paper.
func isPod(s Setting) bool {
	return s.Sandbox.Orchestrated() != nil || s.Host != nil && s.Host.Cluster != nil
}

// specOf returns the orchestrator's word. It is empty, never nil, where there is none.
func specOf(s Setting) *controls.Controls {
	if spec := s.Sandbox.Orchestrated(); spec != nil {
		return spec
	}
	return &controls.Controls{}
}

// asSpecified is the setting in which a live pod's spec is read as a manifest would be.
func asSpecified(s Setting) Setting {
	s.Sandbox, s.OnPaper = specOf(s), true
	return s
}

// RestsOnNetwork reports whether the network decides the check, which a pod's own spec cannot settle.
func (c Check) RestsOnNetwork() bool {
	return len(c.Reads) > 0 && c.Reads[0] == controls.NetworkSection
}

// worse returns the more severe finding, or the first of two alike. Nothing outweighs "not-applicable".
func worse(a, b Finding) Finding {
	if a.Verdict == record.NotApplicable {
		return a
	}
	return together(a, b)
}
