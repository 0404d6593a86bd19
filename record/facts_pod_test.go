package record

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
)

// replica is the record of one pod of a workload, on a node of its own.
func replica(n byte) *Record {
	gateway, hostUID := netip.AddrFrom4([4]byte{10, 1, n, 1}), uint32(n)<<16+1000
	return &Record{
		Target: Target{Kind: RunningPod, Container: fmt.Sprintf("agents/box-%d/box", n)},
		Controls: &controls.Controls{
			Identity: &controls.Identity{UID: 1000, HostUID: &hostUID, UIDMap: []controls.IDRange{{Host: hostUID - 1000, Count: 1 << 16}}},
			Network:  &controls.Network{Interfaces: []string{"eth0"}, Gateways: []netip.Addr{gateway}, Routes: []controls.Route{{First: gateway, Bits: 32}}},
			Mounts:   &controls.Mounts{List: []controls.Mount{{Path: "/data", Volume: fmt.Sprint("data-box-", n)}}},
			Declared: &controls.Controls{
				Orchestration: &controls.Orchestration{Namespace: "agents", NodeAddresses: []netip.Addr{gateway}},
				Policies:      &controls.Policies{Egress: controls.Traffic{IsolatedBy: []string{"box"}}},
				Tokens:        &controls.Tokens{},
				Permissions:   &controls.Permissions{Identity: "system:serviceaccount:agents:box"},
			},
		},
	}
}

func TestReplicasShareAFingerprint(t *testing.T) {
	first, second := replica(1), replica(2)
	first.Finish()
	if second.Finish(); first.Fingerprint != second.Fingerprint {
		t.Errorf("they differ: %+v", Diff(first, second).Parts)
	}
	if first.Controls.Network.Routes == nil || first.Controls.Mounts.List[0].Volume != "data-box-1" {
		t.Errorf("the fingerprint changed the record: %+v", first.Controls)
	}
}

func TestAChangeToAPodsSurroundingsIsNamed(t *testing.T) {
	for fact, c := range map[string]struct {
		part   Part
		change func(*controls.Controls)
	}{
		"egress isolated by":            {PartNetworkRules, func(c *controls.Controls) { c.Policies.Egress.IsolatedBy = nil }},
		"egress allowed":                {PartNetworkRules, func(c *controls.Controls) { c.Policies.Egress.Allowed = []controls.Allowance{{}} }},
		"network policy not understood": {PartNetworkRules, func(c *controls.Controls) { c.Gaps = []controls.Gap{{Section: controls.PoliciesSection}} }},
		"runtime class":                 {PartOrchestration, func(c *controls.Controls) { c.Orchestration.RuntimeClass = "gvisor" }},
		"runtime handler":               {PartOrchestration, func(c *controls.Controls) { c.Orchestration.Handler = "runc" }},
		"may create pods":               {PartOrchestration, func(c *controls.Controls) { c.Permissions.Grants = []controls.Grant{{Power: "create pods"}} }},
		"token /id/token":               {PartCredentials, func(c *controls.Controls) { c.Tokens.List = []controls.Token{{Path: "/id/token"}} }},
	} {
		changed := replica(2)
		c.change(changed.Controls.Declared)
		parts := Diff(replica(1), changed).Parts
		if len(parts) != 1 || parts[0].Part != c.part || !slices.ContainsFunc(parts[0].Facts, func(f FactChange) bool { return f.Fact == fact }) {
			t.Errorf("%s: %+v", fact, parts)
		}
	}
}
