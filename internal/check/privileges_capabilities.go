package check

import (
	"cmp"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Each capability opens code in the kernel, or a way round file modes, that an ordinary process lacks.
var privilegesCapabilities = Check{
	ID: "privileges.capabilities", Area: record.Privileges, Boundary: record.ToHost, Threats: hostEscape,
	Required: func(r threatmodel.Requirements) bool { return !slices.Contains(r.Capabilities, "ALL") },
	Claim:    "the workload has no capability beyond those allowed",
	How:      "Reads the effective, permitted and ambient sets. The bounding set is recorded but not judged: with no_new_privs it grants nothing.",
	Holes:    []string{"a capability beyond those allowed", "privileged mode"},
	Reads:    []controls.Section{controls.CapabilitiesSection},
	Needs:    []Need{known("capabilities", func(c *controls.Controls) *controls.Capabilities { return c.Capabilities })},
	Inspect: func(s Setting) Finding {
		var beyond []string
		for _, capability := range s.Sandbox.Capabilities.Held() {
			if !slices.Contains(s.Model.Require.Capabilities, string(capability)) {
				beyond = append(beyond, string(capability))
			}
		}
		if s.Sandbox.Capabilities.Privileged {
			// Even a user who holds none has them all in the bounding set, with no filter or mask.
			// The empty subject stands for the mode, which accepting each capability must not hide.
			return exposed("it runs in privileged mode").about(append(beyond, "")...)
		}
		if len(beyond) == 0 {
			return held("it has %s", cmp.Or(some(s.Sandbox.Capabilities.Held()), "none"))
		}
		if s.Sandbox.Namespaces.IsPrivate(controls.UserNamespace) {
			return exposing("it has capabilities within its user namespace", beyond)
		}
		return exposing("it has capabilities", beyond)
	},
}
