package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These are the questions about a declared network and declared namespaces that checks share. After a run they find nothing.

var (
	readsNetwork    = []controls.Section{controls.NetworkSection}
	readsNamespaces = []controls.Section{controls.NamespacesSection}
)

func reachOf(s Setting) controls.Reach {
	if s.Sandbox.Network == nil || s.isObserved() {
		return ""
	}
	return s.Sandbox.Network.Reach
}

func describeReach(reach controls.Reach) string {
	switch reach {
	case controls.ReachesNothing:
		return "it has no network but loopback"
	case controls.ReachesProxy:
		return "it has no way out but a proxy"
	case controls.ReachesLink:
		return "it is on an internal network"
	case controls.ReachesAll:
		return "its network has a route to everywhere"
	case controls.SharesHosts:
		return "it has the host's own network"
	}
	return "how far its network leads is not declared"
}

// openedBy is an exposure if the network has one of some reaches, unless a firewall or a gap may stand in the way.
func openedBy(s Setting, consequence string, reaches ...controls.Reach) Finding {
	reach := reachOf(s)
	if !slices.Contains(reaches, reach) {
		return takesARun(s, "%s", describeReach(reach))
	}
	if whyUnknown, found := gapIn(s, controls.FirewallSection, controls.NetworkSection); found {
		whyUnknown.Reason = describeReach(reach) + "; but " + whyUnknown.Reason
		return whyUnknown
	}
	if s.Sandbox.Firewall != nil {
		return takesARun(s, "%s, behind a firewall", describeReach(reach))
	}
	if s.Platform.PolicyNetwork && reach == controls.ReachesAll {
		// Where one does, withPolicy has the last word.
		return exposed("no NetworkPolicy restricts its egress, so %s", consequence).in(s, controls.NetworkSection)
	}
	return exposed("%s, so %s", describeReach(reach), consequence).in(s, controls.NetworkSection)
}

// leadsOut is openedBy for destinations beyond the sandbox's link, of which the threat model prohibits some.
func leadsOut(s Setting, prohibited []destination, consequence string) Finding {
	switch {
	case len(prohibited) > 0:
		return openedBy(s, consequence, controls.ReachesAll, controls.SharesHosts)
	case allowsEverything(s):
		return allAllowed().untilObserved(s)
	}
	return takesARun(s, "the threat model allows all the addresses that stand for such traffic")
}

// leadsToDenied is leadsOut for the destinations of one kind that the threat model denies.
func leadsToDenied(s Setting, kind threatmodel.DenialKind) Finding {
	var all []destination
	var labels []string
	for _, d := range deniedTo(s, kind) {
		// A network of its own has a loopback of its own.
		if !d.Address.Addr().IsLoopback() || reachOf(s) == controls.SharesHosts {
			all, labels = append(all, d), append(labels, d.label)
		}
	}
	if len(all) == 0 {
		return takesARun(s, "%s", describeReach(reachOf(s)))
	}
	return leadsOut(s, all, "nothing declared keeps it from "+some(labels)).about(labels...)
}

// listedOf returns the labels of those destinations that the sandbox's own allow-list lets through.
func listedOf(s Setting, destinations []destination) []string {
	if s.Sandbox.AllowList == nil {
		return nil
	}
	var labels []string
	for _, entry := range s.Sandbox.AllowList.Hosts {
		to, err := threatmodel.ParseDestination(entry)
		for _, d := range destinations {
			if err == nil && to.Matches(hostOf(d), d.Address.Port()) {
				labels = append(labels, d.label)
			}
		}
	}
	return labels
}

// declaresShared reports whether a namespace of the host's is declared to be the workload's too.
func declaresShared(s Setting, kind controls.Namespace) bool {
	return !s.isObserved() && isShared(s.Sandbox.Namespaces, kind) && !s.Sandbox.HasOwnKernel()
}
