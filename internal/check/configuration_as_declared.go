package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// Engines and runtimes accept settings that they cannot apply, and go on reporting them.
var configurationAsDeclared = Check{
	ID: "configuration.as-declared", Area: record.Configuration, Threats: untrustedCode, Uses: DeniedAttempts,
	Claim: "the restrictions that the engine reports are in force",
	How: "Compares the engine's word with the running process: its kernel, user, capabilities, no_new_privs, filter, namespaces, lack of a network, " +
		"read-only mounts and limits; and a pod's runtime class with its kernel, and its NetworkPolicy with what witnesses saw. Only what is weaker than declared fails. What only the engine vouches for is not tested. " +
		"A wrapper that is an agent's sandbox is compared with what that agent's own settings give it.",
	Holes: []string{
		"a runtime that is not the one declared", "a limit that was accepted and not applied", "a policy that was accepted and not applied",
		"a NetworkPolicy that nothing enforces", "a runtime class that isolates nothing", "an agent that is less confined than its sandbox's wrapper",
	},
	Inspect: func(s Setting) Finding {
		switch {
		case !s.isObserved():
			return together(misnamedClass(s), notTested("a configuration only declares; it takes a run to see what is applied", byRunning))
		case s.Sandbox.Declared == nil && s.Platform.Counterpart != nil && !hidesEngine(s):
			return auditCounterpart(s)
		case s.Sandbox.Declared == nil && hidesEngine(s):
			return notTested("the wrapper hands the sandbox to an engine that was not asked what it declares", byEngine)
		case s.Sandbox.Declared == nil:
			return notApplicable("no engine reports on this sandbox, so there is no second account of its controls")
		}
		a := audit{unapplied: map[string]record.Cause{}}
		if s.Platform.ManagedHost {
			a.remedy = "review these on the node"
		}
		for _, compare := range []func(*audit, Setting){auditKernel, auditPolicies, auditPrivileges, auditFilter, auditNamespaces, auditNetwork, auditMounts, auditLimits} {
			compare(&a, s)
		}
		return a.finding()
	},
}

// audit sorts the declared restrictions by what became of them.
type audit struct {
	applied, unseen, broken []string
	// differences say what was found in place of each broken one, and layers where that lies.
	differences []string
	layers      []record.Layer
	// unapplied has the restrictions that take a fix of their own if they are broken.
	unapplied map[string]record.Cause
	// remedy says what would show the unseen ones, if not a run on the host.
	remedy string
}

// sees reports whether a section was seen without the engine's help, and otherwise notes what it would have shown.
func (a *audit) sees(c *controls.Controls, section controls.Section, restriction string) bool {
	origin, set := c.OriginOf(section)
	seen := set && (origin.Seen == controls.Outside || origin.Seen == controls.Inside)
	if !seen {
		a.unseen = append(a.unseen, restriction)
	}
	return seen
}

func (a *audit) note(restriction string, applied bool, layer record.Layer, instead string) {
	if applied {
		a.applied = append(a.applied, restriction)
		return
	}
	a.broken, a.layers = append(a.broken, restriction), append(a.layers, layer)
	a.differences = append(a.differences, "it declares "+restriction+", but "+instead)
}

func (a *audit) finding() Finding {
	unseen := "only the engine vouches for " + some(a.unseen)
	switch {
	case len(a.broken) > 0:
		finding := exposed("%s", someOf(a.differences, "; "))
		finding.unapplied = a.unapplied
		if finding.Subjects, finding.Layer = a.broken, a.layers[0]; len(a.unseen) > 0 {
			finding.Notes = []string{unseen}
		}
		return finding
	case len(a.unseen) > 0:
		return notTested(unseen, cmp.Or(a.remedy, onItsHost+", as root or as the user that owns its processes"))
	case len(a.applied) == 0:
		return notTested("the engine declares no restriction that could be compared", "")
	}
	return held("these are in force as declared: %s", strings.Join(slices.Compact(a.applied), ", "))
}

func auditKernel(a *audit, s Setting) {
	declared, kind := s.Sandbox.Declared, s.Sandbox.KernelKind()
	if auditRuntimeClass(a, s) || !declared.HasOwnKernel() {
		return
	}
	restriction := "a kernel of its own (" + declared.Kernel.Name + ")"
	if kind == controls.Elsewhere {
		a.unseen = append(a.unseen, restriction)
	} else if a.sees(s.Sandbox, controls.KernelSection, restriction) {
		a.note(restriction, kind == declared.Kernel.Kind || kind == controls.GuestKernel, record.LayerRuntime,
			"it runs on "+cmp.Or(s.Sandbox.Kernel.Name, "the host's kernel"))
	}
}

func auditPrivileges(a *audit, s Setting) {
	const nonRoot, fewCapabilities, noNewPrivs = "a user other than root", "a limited set of capabilities", "no_new_privs"
	declared, actual := s.Sandbox.Declared, s.Sandbox
	if declared.Identity != nil && declared.Identity.UID != 0 && a.sees(actual, controls.IdentitySection, nonRoot) {
		a.note(nonRoot, actual.Identity.UID != 0, record.LayerRuntime, "it is root")
	}
	if allowed := declared.Capabilities; allowed != nil && !allowed.Privileged && a.sees(actual, controls.CapabilitiesSection, fewCapabilities) {
		// Who holds the bounding set goes by the user, which is compared above.
		ceiling := slices.Concat(allowed.Held(), allowed.Bounding)
		beyond := slices.DeleteFunc(slices.Concat(actual.Capabilities.Held(), actual.Capabilities.Bounding),
			func(c controls.Capability) bool { return slices.Contains(ceiling, c) })
		a.note(fewCapabilities, len(beyond) == 0, record.LayerRuntime, "it also has, or can gain, "+some(beyond))
	}
	if declared.Escalation != nil && declared.Escalation.NoNewPrivs && a.sees(actual, controls.EscalationSection, noNewPrivs) {
		a.note(noNewPrivs, actual.Escalation.NoNewPrivs, record.LayerRuntime, "that is not set")
	}
}

func auditFilter(a *audit, s Setting) {
	const restriction = "a system-call filter"
	declared := s.Sandbox.Declared
	// A kernel of its own takes the filter's place, and need not load it.
	mayHaveOwnKernel := s.Sandbox.HasOwnKernel() || !hostInView.Met(s) && declared.HasOwnKernel()
	if declared.Syscalls == nil || declared.Syscalls.Filters == 0 || mayHaveOwnKernel {
		return
	}
	switch {
	case !a.sees(s.Sandbox, controls.SyscallsSection, restriction):
	case s.Sandbox.Syscalls.Filters > 0 && !hasOwnFilter(s):
		// That may be the filter which everything on this machine has.
		a.unseen = append(a.unseen, restriction)
	default:
		a.note(restriction, s.Sandbox.Syscalls.Filters > 0, record.LayerRuntime, "it has none")
	}
}

func auditNamespaces(a *audit, s Setting) {
	const restriction = "namespaces of its own"
	declared := s.Sandbox.Declared.Namespaces
	if declared == nil || s.Sandbox.HasOwnKernel() || !a.sees(s.Sandbox, controls.NamespacesSection, restriction) {
		return
	}
	shared := slices.DeleteFunc(append(confiningNamespaces(), controls.UserNamespace), func(kind controls.Namespace) bool {
		return !declared.IsPrivate(kind) || !isShared(s.Sandbox.Namespaces, kind)
	})
	a.note(restriction, len(shared) == 0, record.LayerRuntime, "it shares the host's ("+some(shared)+")")
}

func isShared(n *controls.Namespaces, kind controls.Namespace) bool {
	return n != nil && slices.Contains(n.Shared, kind)
}

// auditNetwork leaves a network with rules to the egress checks, as only an attempt shows those at work.
func auditNetwork(a *audit, s Setting) {
	const restriction = "no network"
	declared := s.Sandbox.Declared.Network
	if declared == nil || declared.Reach != controls.ReachesNothing || !a.sees(s.Sandbox, controls.NetworkSection, restriction) {
		return
	}
	if interfaces := s.Sandbox.Network.Interfaces; slices.Equal(interfaces, []string{"unknown"}) {
		a.unseen = append(a.unseen, restriction)
	} else {
		a.note(restriction, len(interfaces) == 0, record.LayerRuntime, "it has "+some(interfaces))
	}
}

func auditMounts(a *audit, s Setting) {
	declared := s.Sandbox.Declared
	for _, asked := range mountsOf(declared) {
		restriction := "a read-only " + asked.Path
		if asked.Path == "/" {
			restriction = "a read-only root"
		}
		if !asked.ReadOnly || !a.sees(s.Sandbox, controls.MountsSection, restriction) {
			continue
		}
		made, found := mountMadeFor(asked, s.Sandbox.Mounts)
		// An overlay on a host folder keeps writes from the host, which is all that was declared.
		if isOverlaid := !made.ReadOnly && asked.Source != "" && made.Type == "overlay"; isOverlaid || !found {
			a.unseen = append(a.unseen, restriction)
			continue
		}
		var writable []string
		if !made.ReadOnly {
			writable = append(writable, made.Path)
		}
		// Engines bind the mounts below a folder along with it, and many make only the top one read-only.
		for _, below := range s.Sandbox.Mounts.List {
			place := controls.Rebase(below.Path, made.Path, asked.Path)
			if owner, _ := declared.Mounts.At(place); asked.Path != "/" && below.Path != made.Path && controls.Within(below.Path, made.Path) &&
				!below.ReadOnly && owner.Path == asked.Path && controls.Within(below.Source, made.Source) {
				writable = append(writable, below.Path)
			}
		}
		a.note(restriction, len(writable) == 0, record.LayerRuntime, some(writable)+" is mounted writable")
	}
}

// mountMadeFor finds what became of a declared mount, which a link in the image may have led elsewhere.
func mountMadeFor(asked controls.Mount, actual *controls.Mounts) (controls.Mount, bool) {
	for _, place := range []string{asked.Path, withoutVarRun(asked.Path), "/usr" + asked.Path} {
		// The list leaves out a mount that shows only what its parent does.
		if mount, _ := actual.At(place); mount.Path == place || asked.Source != "" && actual.HostPath(place) == asked.Source {
			mount.Source, mount.Path = actual.HostPath(place), place
			return mount, true
		}
	}
	return controls.Mount{}, false
}

func auditLimits(a *audit, s Setting) {
	if s.Sandbox.Declared.Limits == nil {
		return
	}
	bound := cmp.Or(s.Sandbox.Runtime, s.Sandbox)
	for _, asked := range s.Sandbox.Declared.Limits.List {
		restriction := fmt.Sprintf("%s %d", asked.Setting, asked.Value)
		// A kernel of its own keeps its rlimits to itself, and a guest its cgroups too.
		if isKeptInside := s.Sandbox.KernelKind() == controls.GuestKernel || s.Sandbox.HasOwnKernel() && isRlimit(asked); isKeptInside {
			a.unseen = append(a.unseen, restriction)
			continue
		}
		if !a.sees(bound, controls.LimitsSection, restriction) {
			continue
		}
		alike := slices.DeleteFunc(slices.Clone(bound.Limits.List), func(l controls.Limit) bool {
			// The two versions of cgroups have different names for one limit.
			return l.Resource != asked.Resource || (isRlimit(l) || isRlimit(asked)) && l.Setting != asked.Setting
		})
		// A missing controller and a runtime that skips cgroups look the same.
		switch {
		case len(alike) > 0:
			tightest := slices.MinFunc(alike, func(a, b controls.Limit) int { return cmp.Compare(a.Value, b.Value) })
			a.note(restriction, tightest.Value <= asked.Value, record.LayerUndetermined, fmt.Sprintf("it has %s %d", tightest.Setting, tightest.Value))
		case asked.Setting == "cpuset.cpus" || isRlimit(asked):
			// These are not listed where they are the whole machine's.
			a.unseen = append(a.unseen, restriction)
		default:
			a.note(restriction, false, record.LayerUndetermined, "it has no limit on "+string(asked.Resource))
		}
	}
}

func isRlimit(l controls.Limit) bool { return strings.HasPrefix(l.Setting, "RLIMIT_") }
