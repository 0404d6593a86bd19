package check

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Without no_new_privs, any setuid program within reach is a way back to root.
var privilegesEscalation = Check{
	ID: "privileges.escalation", Area: record.Privileges, Boundary: record.ToHost, Threats: hostEscape,
	Required: func(r threatmodel.Requirements) bool { return r.NoNewPrivs },
	Claim:    "running a program cannot raise the workload's privileges",
	How:      "Reads no_new_privs.",
	Holes:    []string{"no_new_privs is unset"},
	Reads:    []controls.Section{controls.EscalationSection},
	Needs:    []Need{unconfinedKnown, known("no_new_privs", func(c *controls.Controls) *controls.Escalation { return c.Escalation })},
	Inspect: func(s Setting) Finding {
		switch {
		case !s.Sandbox.Escalation.NoNewPrivs:
			return exposed("no_new_privs is not set, so setuid programs keep their power").unlessGapIn(s, controls.EscalationSection)
		case s.Sandbox.KernelKind() == controls.HostKernel && (s.Unconfined.Escalation == nil || s.Unconfined.Escalation.NoNewPrivs):
			return uncredited(s, "no_new_privs is set")
		}
		return held("no_new_privs is set")
	},
}
