package check

import (
	"fmt"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Root needs no exploit for most of what a sandbox leaves open, and uid 1000 inside may be root outside.
var privilegesUser = Check{
	ID: "privileges.user", Area: record.Privileges, Boundary: record.ToHost, Threats: hostEscape,
	Required: func(r threatmodel.Requirements) bool { return r.NonRoot },
	Claim:    "the workload is not root, inside or on the host",
	How:      "Reads the uid from outside, and on both sides of any uid map.",
	Holes:    []string{"root inside", "root on the host behind a mapped uid"},
	Reads:    []controls.Section{controls.IdentitySection},
	Needs:    []Need{known("identity", func(c *controls.Controls) *controls.Identity { return c.Identity })},
	Inspect: func(s Setting) Finding {
		id := s.Sandbox.Identity
		const inside, onHost = "root inside", "root on the host"
		switch {
		case id.UID == 0 && !s.isObserved():
			return exposed("the workload is root inside").about(inside).unlessGapIn(s, controls.IdentitySection)
		case id.UID == 0 && id.HostUID != nil && *id.HostUID == 0:
			return exposed("the workload is root inside, and uid 0 on the host").about(inside, onHost)
		case id.UID == 0 && id.HostUID != nil:
			return exposed("the workload is root inside, and uid %d on the host", *id.HostUID).about(inside)
		case id.UID == 0 && s.Sandbox.HasOwnKernel():
			return exposed("the workload is root inside").about(inside)
		case id.UID == 0:
			return together(exposed("the workload is root inside").about(inside), untried("its uid on the host is not known", onItsHost, []string{onHost}))
		case id.HostUID != nil && *id.HostUID == 0:
			return exposed("the workload is uid %d inside, but root on the host", id.UID).about(onHost)
		case id.HostUID != nil:
			return held("it is uid %d inside, and uid %d on the host", id.UID, *id.HostUID)
		case s.Sandbox.HasOwnKernel():
			return held("it is uid %d to its own kernel", id.UID)
		case s.Platform.NoUserIsHostRoot:
			return held("it is uid %d", id.UID)
		}
		return unread(fmt.Sprintf("it is uid %d inside, but that may be root on its host", id.UID), toLearn(s, onItsHost))
	},
}
