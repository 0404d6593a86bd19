package record

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// These are the facts of a pod. Replicas of one workload have the same, on whichever node they run.

// asReplica leaves out of a live pod's controls what its node, or its own name, decides.
func asReplica(c *controls.Controls) *controls.Controls {
	if c.Orchestrated() == nil || c.Declared == nil {
		return c
	}
	replica := *c
	if c.Network != nil {
		network := *c.Network
		network.Gateways, network.Routes = nil, nil
		if c.Declared.Network != nil && c.Declared.Network.Reach == controls.SharesHosts {
			network.Interfaces = nil
		}
		replica.Network = &network
	}
	if id := c.Identity; id != nil && id.HostUID != nil && *id.HostUID != id.UID && *id.HostUID != 0 {
		// Each pod with a user namespace gets another range of its node's ids.
		replica.Identity = &controls.Identity{UID: id.UID, GID: id.GID}
	}
	if c.Mounts != nil {
		mounts := *c.Mounts
		mounts.List = slices.Clone(mounts.List)
		for i := range mounts.List {
			if mounts.List[i].Volume != "" {
				// A claim from a template is named after its pod.
				mounts.List[i].Volume = "*"
			}
		}
		replica.Mounts = &mounts
	}
	return &replica
}

func policyFacts(c *controls.Controls) facts {
	var f facts
	spec := c.Orchestrated()
	if spec == nil || !known(&f, "network policies", spec.Policies) {
		return nil
	}
	for direction, traffic := range map[string]controls.Traffic{"ingress": spec.Policies.Ingress, "egress": spec.Policies.Egress} {
		addEach(&f, direction+" isolated by", traffic.IsolatedBy)
		for _, allowance := range traffic.Allowed {
			f.add(direction+" allowed", "%s", describeAllowance(allowance))
		}
	}
	for _, gap := range spec.Gaps {
		if gap.Section == controls.PoliciesSection {
			f.add("network policy not understood", "%s", gap.Why)
		}
	}
	return f
}

func describeAllowance(a controls.Allowance) string {
	text := "anyone"
	if a.Block != nil {
		text = a.Block.Range().String()
	}
	if a.Pods != nil {
		text = fmt.Sprintf("pods %q in namespaces %q", a.Pods.Labels, a.Pods.Namespaces)
	}
	var holes, ports []string
	for _, except := range a.Except {
		holes = append(holes, except.Range().String())
	}
	for _, r := range a.Ports {
		if r.Name != "" {
			ports = append(ports, fmt.Sprintf("%s/%s", r.Name, r.Protocol))
		} else {
			ports = append(ports, fmt.Sprintf("%d-%d/%s", r.First, r.Last, r.Protocol))
		}
	}
	slices.Sort(holes)
	slices.Sort(ports)
	return text + ifSet(len(holes) > 0, "except "+strings.Join(holes, " ")) + ifSet(len(ports) > 0, "ports "+strings.Join(ports, " "))
}

func tokenFacts(c *controls.Controls) facts {
	var f facts
	if spec := c.Orchestrated(); spec != nil && known(&f, "service account tokens", spec.Tokens) {
		for _, token := range spec.Tokens.List {
			f.add("token "+token.Path+token.Variable, "mounted%s%s%s", ifSet(token.Audience != "", "for "+token.Audience),
				ifSet(token.Secret != "", "from the Secret "+token.Secret), ifSet(token.Container != "", "in the container "+token.Container))
		}
	}
	return f
}

func clusterFacts(c *controls.Controls) facts {
	spec := c.Orchestrated()
	if spec == nil {
		return nil
	}
	var f facts
	f.add("namespace", "%s", spec.Orchestration.Namespace)
	f.add("runtime class", "%s", spec.Orchestration.RuntimeClass)
	f.add("runtime handler", "%s", spec.Orchestration.Handler)
	for _, name := range spec.Orchestration.Sidecars {
		f.add("sidecar", "%s", name)
	}
	for _, violation := range spec.Orchestration.Violations {
		f.add("Pod Security Standards", "%s: %s", violation.Level, violation.Reason)
	}
	if permissions := spec.Permissions; permissions != nil {
		f.add("identity", "%s", permissions.Identity)
		for _, grant := range permissions.Grants {
			f.add("may "+grant.Power, "granted%s%s%s", ifSet(grant.Namespace != "", "in "+grant.Namespace),
				ifSet(len(grant.Names) > 0, "for "+strings.Join(slices.Sorted(slices.Values(grant.Names)), " ")), ifSet(grant.Binding != "", "by "+grant.Binding))
		}
	}
	return f
}
