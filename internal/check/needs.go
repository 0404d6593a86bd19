package check

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
)

// The needs that checks share.
var (
	// hostInView is for a claim about the boundary to the host, which the inside alone cannot show.
	hostInView = Need{
		Met: func(s Setting) bool { return s.Sandbox.KernelKind() != controls.Elsewhere },
		Why: "the sandbox is no process of this run, so it cannot be seen from its host", Remedy: onItsHost,
	}
	unconfinedKnown = Need{
		Met: func(s Setting) bool { return s.Unconfined.Syscalls != nil && s.Unconfined.Mounts != nil },
		Why: "the baseline did not report, so nothing can be credited to the sandbox",
	}
	homeOutsideWorkspace = Need{
		Met: func(s Setting) bool { return !s.Host.InWorkspace(s.Host.Home) },
		Why: "the workspace contains the home folder, so the threat model allows all of it", Remedy: "run it from a project's folder, or set `workspace`",
	}
)

const asItsOwner = "run sandcheck as the user that owns the sandbox's processes, or as root"

// known is the need for one section of the sandbox's controls.
func known[Section any](what string, section func(*controls.Controls) *Section) Need {
	return Need{
		Met: func(s Setting) bool { return section(s.Sandbox) != nil },
		Why: "the sandbox's " + what + " could not be read", Remedy: asItsOwner,
	}
}

var mountsKnown = known("mounts", func(c *controls.Controls) *controls.Mounts { return c.Mounts })

// madeByEngine reports whether a live sandbox was started by an engine, whose rights are not the user's.
func madeByEngine(s Setting) bool { return s.Sandbox.Declared != nil }

func onlyInLab(why string) *decoy.Unavailable {
	return &decoy.Unavailable{Why: why, LabFix: decoy.InTheLab}
}

// howToTest words the ways to have a decoy. The lab is none for an engine's sandbox, which cannot start there.
func howToTest(s Setting, u *decoy.Unavailable) string {
	switch {
	case u.LabFix == "" || madeByEngine(s):
		return u.Fix
	case u.Fix == "":
		return u.LabFix
	}
	return u.Fix + ", or " + u.LabFix
}

// untriedFor is untried for want of decoys.
func untriedFor(s Setting, u *decoy.Unavailable, subjects []string) Finding {
	return untried(u.Why, howToTest(s, u), subjects)
}
