package report

import (
	"cmp"
	"fmt"
	"math"

	"github.com/sandcheck/sandcheck/controls"
)

// htmlPodSections is empty for a sandbox that is no pod, where these are not unknown but absent.
func htmlPodSections(c *controls.Controls) []htmlControl {
	if c.Orchestration == nil {
		return nil
	}
	return []htmlControl{
		htmlSection("orchestration", c.Orchestration, func(s *controls.Orchestration) (controls.Origin, []string) {
			return s.Origin, append([]string{
				prefixed("namespace: ", s.Namespace),
				"runtime class: " + cmp.Or(s.RuntimeClass, "the node's default") + prefixed(", with the handler ", s.Handler),
				htmlList("node: ", s.NodeAddresses),
				htmlList("API server: ", mapped(s.APIServer, func(e controls.Endpoint) string { return fmt.Sprintf("%s port %d", e.Address, e.Port) })),
			}, mapped(s.Violations, func(v controls.Violation) string { return "not " + v.Level + ": " + v.Reason })...)
		}),
		htmlSection("network policies", c.Policies, func(s *controls.Policies) (controls.Origin, []string) {
			return s.Origin, append(trafficSeen("ingress", "from", s.Ingress), trafficSeen("egress", "to", s.Egress)...)
		}),
		htmlSection("service account tokens", c.Tokens, func(s *controls.Tokens) (controls.Origin, []string) {
			return s.Origin, mapped(s.List, func(t controls.Token) string {
				return cmp.Or(t.Path, "$"+t.Variable) + ": " + joined(", ", "for "+cmp.Or(t.Audience, "the API server"),
					textIf(t.Automatic, "mounted automatically"), prefixed("from the Secret ", t.Secret), prefixed("in the container ", t.Container))
			})
		}),
		htmlSection("permissions", c.Permissions, func(s *controls.Permissions) (controls.Origin, []string) {
			return s.Origin, append([]string{"as " + s.Identity + textIf(len(s.Grants) == 0, ": none of the powers that are asked about")},
				mapped(s.Grants, func(g controls.Grant) string {
					return joined(" ", g.Power, htmlList("named ", g.Names), "in "+cmp.Or(g.Namespace, "the whole cluster"), prefixed("by ", g.Binding))
				})...)
		}),
	}
}

func trafficSeen(direction, preposition string, traffic controls.Traffic) []string {
	if len(traffic.IsolatedBy) == 0 {
		return []string{direction + ": not restricted"}
	}
	return append([]string{htmlList(direction+": restricted by ", traffic.IsolatedBy)}, mapped(traffic.Allowed, func(a controls.Allowance) string {
		ports := cmp.Or(commaList(mapped(a.Ports, portRangeSeen)), "every port")
		return fmt.Sprintf("%s allows %s %s %s, on %s", a.Policy, direction, preposition, peerSeen(a), ports)
	})...)
}

func peerSeen(a controls.Allowance) string {
	switch {
	case a.Block != nil:
		return a.Block.Range().String() + htmlList(" except ", mapped(a.Except, func(b controls.Block) string { return b.Range().String() }))
	case a.Pods == nil:
		return "anyone"
	}
	pods := cmp.Or(prefixed("pods with ", a.Pods.Labels), "all pods")
	if a.Pods.Namespaces == controls.AllNamespaces {
		return pods + " in every namespace"
	}
	return pods + " in " + cmp.Or(prefixed("namespaces with ", a.Pods.Namespaces), "its own namespace")
}

func portRangeSeen(ports controls.PortRange) string {
	protocol := string(ports.Protocol)
	switch {
	case ports.Name != "":
		return protocol + " port " + ports.Name
	case ports.First == 0 && ports.Last == math.MaxUint16:
		return "every " + protocol + " port"
	case ports.First == ports.Last:
		return fmt.Sprintf("%s port %d", protocol, ports.First)
	}
	return fmt.Sprintf("%s ports %d–%d", protocol, ports.First, ports.Last)
}
