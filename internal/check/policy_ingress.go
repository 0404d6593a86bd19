package check

import (
	"net/netip"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/record"
)

// This finds who a pod's policies let in.

// betweenReplicas judges whether policies let one pod connect to another of the same definition, on
// any port. That takes both an egress and an ingress rule. It has nothing to say where they do not.
func betweenReplicas(s Setting) Finding {
	if whyUnknown, found := unknownAboutPolicies(s); found {
		return whyUnknown
	}
	policies := policiesOf(s)
	if !isolates(policies.Ingress) && !isolates(policies.Egress) {
		return exposed("no NetworkPolicy restricts it, so a second sandbox can reach its listeners").in(s, controls.NetworkSection)
	}
	var open, perhaps []leak
	outs := forReplicas(s, policies.Egress)
	for _, in := range forReplicas(s, policies.Ingress) {
		for _, out := range outs {
			cited := in
			if cited.Policy == "" {
				cited = out
			}
			switch one := (leak{cited, describePeer(cited) + describePorts(cited)}); {
			case !sharePort(in, out):
			case takesInReplicas(in) && takesInReplicas(out):
				open = append(open, one)
			default:
				perhaps = append(perhaps, one)
			}
		}
	}
	if len(open) > 0 {
		return citing(record.Exposed, open, "lets a second sandbox reach its listeners")
	}
	finding := citing(record.NotTested, perhaps, "allows peers that may take in a second sandbox")
	if len(perhaps) > 0 {
		finding.Remedy = "name pods by labels that no replica has and namespaces by kubernetes.io/metadata.name, and keep the cluster's own ranges out of each ipBlock"
	}
	return finding
}

// forReplicas returns the allowances of one direction that may take in a replica.
func forReplicas(s Setting, t controls.Traffic) []controls.Allowance {
	if !isolates(t) {
		return []controls.Allowance{{}}
	}
	return slices.DeleteFunc(slices.Clone(t.Allowed), func(a controls.Allowance) bool { return a.Pods != nil && !a.Pods.Replicas || !mayCoverPods(s, a) })
}

// mayCoverPods rules out only a small block of public addresses, and only unless pods are seen to have such.
func mayCoverPods(s Setting, a controls.Allowance) bool {
	return a.Block == nil || survey.ClassOf(a.Block.First) != survey.Public || a.Block.Bits < 8 ||
		slices.ContainsFunc(podAddresses(s), func(pod netip.Addr) bool {
			return survey.ClassOf(pod) == survey.Public && pod.Is6() == a.Block.First.Is6()
		})
}

func takesInReplicas(a controls.Allowance) bool {
	return isAnyone(a) || a.Pods != nil && a.Pods.Replicas && !a.Pods.Unsure
}

// sharePort reports whether some port is open at both ends.
func sharePort(in, out controls.Allowance) bool {
	for _, protocol := range []controls.Protocol{controls.TCP, controls.UDP, controls.SCTP} {
		for _, a := range portsOf(in, protocol) {
			for _, b := range portsOf(out, protocol) {
				if max(a.First, b.First) <= min(a.Last, b.Last) {
					return true
				}
			}
		}
	}
	return false
}

// inboundToPod judges who can connect to a pod's own address, which the whole cluster has a route to.
func inboundToPod(s Setting) Finding {
	if whyUnknown, found := unknownAboutPolicies(s); found {
		return whyUnknown
	}
	ingress := policiesOf(s).Ingress
	if !isolates(ingress) {
		return exposed("no NetworkPolicy restricts its ingress, so every pod and node of the cluster can connect to any port that it listens on").in(s, controls.NetworkSection)
	}
	var open []leak
	var chosen []string
	for _, a := range ingress.Allowed {
		if a.Pods == nil || isEveryPod(*a.Pods) {
			open = append(open, leak{a, describePeer(a) + describePorts(a)})
		} else {
			chosen = append(chosen, describePeer(a))
		}
	}
	declared := policyWords(ingress.IsolatedBy...) + " lets nobody in"
	if len(chosen) > 0 {
		declared += " but " + some(chosen)
	}
	switch {
	case len(open) > 0:
		return citing(record.Exposed, open, "lets others connect to it")
	case len(s.Enforcement.Broken) > 0:
		return exposed("%s, but the cluster does not enforce its policies", declared).aboutUnapplied(policyWords(ingress.IsolatedBy...), UnenforcedPolicy)
	case !s.Enforcement.Upheld:
		return unread(declared+", but no attempt showed that policies are enforced", toLearn(s, toShowEnforcement)).in(s, controls.PoliciesSection)
	}
	return held("no port is published, %s, and attempts that its policies deny were stopped", declared)
}
