package check

import (
	"cmp"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/record"
)

// This is where what is declared of a live sandbox meets what was seen of it. A declaration counts
// only where the run could not tell, and only as far as it admits a weakness.

// Judge gives the verdict on a check, and the subjects that a fix must deal with.
func (c Check) Judge(s Setting, trials []Trial) (record.Result, []Subject) {
	if !s.isObserved() {
		return c.judgeStatic(s)
	}
	seen, subjects := c.judgeLive(s, trials)
	if !c.isLeftToDeclaration(s, seen.Verdict) {
		return seen, subjects
	}
	declared, admitted := c.judgeStatic(s.Declaring(s.Sandbox.Declared, survey.StaticHost(s.Host.Home, s.Host.Workspace)))
	if declared.Verdict != record.Exposed {
		return seen, subjects
	}
	declared.Untried = distinctOpenings(seen.Untried, declared.Findings)
	if s.Platform.ManagedHost {
		declared.Attempts = seen.Attempts
		declared.Notes = append(declared.Notes, "this rests on the pod's spec; of the run: "+seen.Reason)
	}
	return declared, admitted
}

// isLeftToDeclaration reports whether a run with this verdict leaves room for a weakness that is declared.
func (c Check) isLeftToDeclaration(s Setting, seen record.Verdict) bool {
	switch {
	case !madeByEngine(s):
		return false
	case !s.Platform.ManagedHost:
		return seen == record.NotTested && hostIsFar(s) && c.Method() == record.Inspection
	case c.Area == record.Tenants, len(c.Reads) > 0 && c.Reads[0] == controls.NetworkSection:
		// Only witnesses can tell what the network does, and the checks of tenants read the declaration themselves.
		return false
	case seen == record.Held:
		return slices.Contains(c.Reads, controls.MountsSection) && lacksDeclaredMount(s.Sandbox)
	}
	// A host's folder is mounted whether or not a decoy can stand in it.
	return seen == record.NotTested
}

// lacksDeclaredMount reports whether what ran was without some folder of the host's that is declared, as a copy may be.
func lacksDeclaredMount(live *controls.Controls) bool {
	fromHost := func(c *controls.Controls) []sighting {
		return sourcesOf(mountsOf(c), func(controls.Mount) bool { return true })
	}
	declared := fromHost(live.Declared)
	isMissing := func(asked sighting) bool { return live.Mounts.HostPath(asked.mount.Path) == "" }
	// Links on either side may give a mount other names than the declared ones.
	return live.Mounts != nil && slices.ContainsFunc(declared, isMissing) && len(fromHost(live)) != len(declared)
}

// Declaring returns the setting of a sandbox of which nothing is known but some declared controls.
func (s Setting) Declaring(declared *controls.Controls, host *survey.Host) Setting {
	declared = onlyDeclared(cmp.Or(declared, &controls.Controls{}))
	return Setting{
		Model: s.Model, Allowed: s.Allowed, Advisories: s.Advisories, Software: s.Software,
		Host: host, Platform: declared.Platform, Sandbox: declared,
		// With no baseline, every restriction that is declared is the sandbox's own.
		Unconfined: &controls.Controls{
			Escalation: &controls.Escalation{}, Syscalls: &controls.Syscalls{}, Modules: &controls.Modules{LandlockLayers: new(0)},
			Limits: &controls.Limits{}, Mounts: &controls.Mounts{List: []controls.Mount{{Path: "/", Source: "/"}}},
		},
	}
}

// specOf returns the orchestrator's word. It is empty, never nil, where there is none.
func specOf(s Setting) *controls.Controls {
	return cmp.Or(s.Sandbox.Orchestrated(), &controls.Controls{})
}

// asSpecified is the setting in which the orchestrator's word is read as a file would be, on the real host.
func asSpecified(s Setting) Setting {
	s.Sandbox = onlyDeclared(specOf(s))
	return s
}

func onlyDeclared(c *controls.Controls) *controls.Controls {
	marked := *c
	marked.OnlyDeclared = true
	return &marked
}

// isObserved reports whether a run has seen the sandbox.
func (s Setting) isObserved() bool { return !s.Sandbox.OnlyDeclared }

// knowsHostFiles reports whether the survey tells what the sandbox's host really has at a path.
func knowsHostFiles(s Setting) bool { return s.isObserved() && !s.Platform.ManagedHost }

// hasUsersRights reports whether the workload is known to have no more rights on the host than the user.
func hasUsersRights(s Setting) bool { return s.isObserved() && !madeByEngine(s) }
