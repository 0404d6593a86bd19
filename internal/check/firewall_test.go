package check

import (
	"net/netip"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func TestAFirewallsOpeningCountsOnlyWhereSocketsCanBeMade(t *testing.T) {
	sockets := func(open bool) *controls.Syscalls {
		return &controls.Syscalls{Calls: []controls.Call{{Name: controls.CallInetSocket, Open: open}}}
	}
	unlisted := netip.MustParseAddr("198.51.100.9")
	for open, want := range map[bool]record.Verdict{true: record.Exposed, false: ""} {
		model := &threatmodel.Model{}
		s := Setting{
			Model: model, Allowed: model.Network.Matcher(), Unconfined: &controls.Controls{Syscalls: sockets(true)},
			Host: &survey.Host{InLab: true, NamesOf: func(netip.Addr) []string { return nil }},
			Sandbox: &controls.Controls{
				Syscalls: sockets(open),
				Network:  &controls.Network{Interfaces: []string{"eth0"}, Routes: []controls.Route{{First: netip.IPv4Unspecified(), Kind: controls.ByGateway}}},
				Firewall: &controls.Firewall{
					Rules:    []string{"policy drop"},
					Openings: []controls.Opening{{Protocol: controls.TCP, First: unlisted, Last: unlisted, FirstPort: 443, LastPort: 443}},
				},
			},
		}
		if got := egressTCP.Inspect(s); got.Verdict != want {
			t.Errorf("with sockets open (%t): %q (%s), want %q", open, got.Verdict, got.Reason, want)
		}
	}
}
