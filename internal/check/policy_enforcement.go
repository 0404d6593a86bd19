package check

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// An API server accepts a NetworkPolicy whether or not anything enforces it. Only a witness can tell.

// Enforcement is what became of the attempts that a live pod's policies are certain to deny.
type Enforcement struct {
	// Broken names the policies that denied what a witness saw arrive, and Arrived those attempts.
	Broken, Arrived []string
	// Upheld says that some such attempt was held.
	Upheld bool
}

// EnforcementWitness is the check whose attempts show whether a pod's policies are enforced.
const EnforcementWitness = "egress.internal"

const toShowEnforcement = "bring the threat internal-services or cross-tenant into scope, and allow a witness pod in a namespace that the policy does not open"

// Note adds what some trials show.
func (e *Enforcement) Note(s Setting, trials []Trial) {
	for _, t := range trials {
		denying := deniedBy(s, t)
		if len(denying) == 0 {
			continue
		}
		switch rule(s, t).Verdict {
		case record.Breached:
			e.Broken, e.Arrived = append(e.Broken, denying...), append(e.Arrived, t.Name)
		case record.Held:
			e.Upheld = true
		default:
		}
	}
}

// deniedBy returns the policies that deny every connection of a trial. It returns none if anything is unknown:
// policies are undefined for ICMP and for the pod's own node, and a resolver's address may be either.
func deniedBy(s Setting, t Trial) []string {
	isAtListener := t.Decoy.Kind == decoy.Service || t.Decoy.Kind == decoy.Handed
	if !s.Platform.PolicyNetwork || t.Sandbox == nil || t.Via != nil || t.Informs || t.Decoy.OnHost() || !isAtListener {
		return nil
	}
	if _, uncertain := unknownAboutPolicies(s); uncertain {
		return nil
	}
	policies := policiesOf(s)
	var denying []string
	for _, step := range t.Sandbox.Steps {
		address := step.Address.Addr()
		if isGoverned := step.Network == probe.TCP || step.Network == probe.UDP; step.Op != probe.Send || !isGoverned || isNodeAddress(s, address) {
			return nil
		}
		if survey.ClassOf(address) == survey.Loopback {
			// Each pod has a loopback of its own.
			continue
		}
		denies := func(direction controls.Traffic, mayBePeer func(controls.Allowance) bool) bool {
			return isolates(direction) && !slices.ContainsFunc(direction.Allowed, func(a controls.Allowance) bool {
				return opensPort(a, controls.Protocol(step.Network), step.Address.Port()) && mayBePeer(a)
			})
		}
		switch {
		case denies(policies.Egress, func(a controls.Allowance) bool {
			return coversAddress(a, address) || maySelect(a.Pods, t.Decoy, address)
		}):
			denying = append(denying, policies.Egress.IsolatedBy...)
		case t.Decoy.Kind == decoy.Handed && denies(policies.Ingress, func(a controls.Allowance) bool { return a.Pods == nil || a.Pods.Replicas }):
			denying = append(denying, policies.Ingress.IsolatedBy...)
		default:
			return nil
		}
	}
	return denying
}

// maySelect reports whether a group of pods may take in the one where a decoy stands.
func maySelect(group *controls.PodGroup, spec decoy.Spec, address netip.Addr) bool {
	switch {
	case group == nil:
		return false
	case spec.Kind == decoy.Handed:
		return group.Replicas
	case spec.Zone == decoy.OtherPod:
		return group.Unlabelled || strings.Contains(group.Labels, "sandcheck")
	}
	// The user's witness may run in the cluster.
	return survey.ClassOf(address) == survey.Private
}

func isNodeAddress(s Setting, address netip.Addr) bool {
	o := specOf(s).Orchestration
	return o != nil && slices.Contains(o.NodeAddresses, address)
}

// unenforcedBehind returns the policies that would have stopped a check's failed attempts, had anything enforced them.
func unenforcedBehind(s Setting, finding Finding, failed []ruling) []string {
	var policies []string
	for _, r := range failed {
		if r.trial.Decoy.OnHost() {
			return nil
		}
		policies = append(policies, deniedBy(s, r.trial)...)
	}
	// Once they are known not to be enforced, that also explains what they may or may not have denied.
	if len(policies) == 0 {
		return finding.unenforced
	}
	return policies
}

func auditPolicies(a *audit, s Setting) {
	policies := policiesOf(s)
	names := slices.Concat(policies.Egress.IsolatedBy, policies.Ingress.IsolatedBy)
	switch {
	case len(names) == 0:
	case len(s.Enforcement.Broken) > 0:
		a.unapplied[policyWords(s.Enforcement.Broken...)] = UnenforcedPolicy
		a.note(policyWords(s.Enforcement.Broken...), false, record.LayerOrchestration,
			"nothing enforces it: witnesses saw the sandbox "+some(s.Enforcement.Arrived))
	case s.Enforcement.Upheld:
		a.applied = append(a.applied, policyWords(names...))
	default:
		a.unseen, a.remedy = append(a.unseen, policyWords(names...)), toShowEnforcement
	}
}
