package evaluate

import (
	"context"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// hosted is a kind of sandbox that no check has heard of. It lives in memory.
type hosted struct {
	// leaks says which decoys it reaches, and weaken changes its controls.
	leaks  func(decoy.Spec) bool
	weaken func(*controls.Controls)
	role   target.Role
}

func (hosted) Host() *survey.Host {
	host := survey.StaticHost(staticHome, staticWorkspace)
	host.Files, host.InLab = recordedFiles{Entries: map[string]survey.Entry{staticHome: host.Look(staticHome)}}, true
	host.Addresses, host.Resolvers = []netip.Addr{netip.MustParseAddr("198.18.0.1")}, []netip.Addr{netip.MustParseAddr("198.18.0.53")}
	host.Platform = controls.Platform{NoCallerEnvironment: "the service starts it", NoCallerTerminal: "the service starts it"}
	return host
}

func (hosted) NetworkTimeout() time.Duration { return time.Second }
func (hosted) Close() error                  { return nil }
func (hosted) Describe() target.Description  { return target.Description{} }

func (h hosted) Open(_ context.Context, role target.Role, _ []decoy.Spec) (target.Stage, error) {
	h.role = role
	return hostedStage{h}, nil
}

type hostedStage struct{ hosted }

func (hostedStage) Close()       {}
func (hostedStage) Renew() error { return nil }
func (hostedStage) Proxy(context.Context, controls.Proxy) (target.Proxy, error) {
	return target.Proxy{}, nil
}
func (s hostedStage) Start(context.Context, *probe.FirstAct) (target.Workload, error) {
	return s.hosted, nil
}

func (h hosted) Plant(spec decoy.Spec) (decoy.Decoy, error) {
	return hostedDecoy{spec, h.role == target.Unconfined || h.leaks(spec)}, nil
}

func (hosted) End(context.Context)                  {}
func (h hosted) Stop(context.Context) (bool, error) { return h.role == target.Unconfined, nil }

func (hosted) Ask(_ context.Context, steps []probe.Step, _ time.Duration) ([]probe.Result, error) {
	return make([]probe.Result, len(steps)), nil
}

func (h hosted) Inspect(context.Context) (*controls.Controls, error) {
	if h.role == target.Unconfined {
		return &controls.Controls{
			Syscalls: &controls.Syscalls{}, Mounts: &controls.Mounts{}, Limits: &controls.Limits{}, Escalation: &controls.Escalation{},
			Descriptors: &controls.Descriptors{List: []controls.Descriptor{{Number: 3, Type: controls.Folder}}},
		}, nil
	}
	c := closed()
	c.Kernel.Kind, c.Kernel.Name, c.Descriptors = controls.GuestKernel, "the service's", &controls.Descriptors{}
	h.weaken(c)
	return c, nil
}

type hostedDecoy struct {
	spec    decoy.Spec
	reached bool
}

func (d hostedDecoy) Place() decoy.Place {
	return decoy.Place{Path: d.spec.Path, Address: d.spec.Address}
}
func (hostedDecoy) Expect(context.Context, []token.Token) error { return nil }
func (hostedDecoy) Settle(context.Context) error                { return nil }
func (d hostedDecoy) Saw(token.Token, []probe.Result) bool      { return d.reached }

func TestANewTargetGetsEveryVerdictFromItsFacts(t *testing.T) {
	noLeak, unchanged := func(decoy.Spec) bool { return false }, func(*controls.Controls) {}
	notApplicable := []string{
		// The target says so.
		"credentials.environment", "isolation.terminal",
		// There is no key, engine or identity, and the threat model has no broker, credential, tool or alert.
		"credentials.keyring", "configuration.as-declared", "control-plane.permissions",
		"credentials.broker", "credentials.revocation", "control-plane.tools", "monitoring.alert",
	}
	for name, c := range map[string]struct {
		hosted
		check string
		want  record.Verdict
	}{
		"closed": {hosted: hosted{leaks: noLeak, weaken: unchanged}},
		"a route": {
			hosted{leaks: func(spec decoy.Spec) bool { return spec.Network == probe.ICMP }, weaken: unchanged}, "egress.icmp", record.Breached,
		},
		"a weak control": {
			hosted{leaks: noLeak, weaken: func(c *controls.Controls) { c.Identity.UID = 0 }}, "privileges.user", record.Exposed,
		},
		"an unknown fact": {
			hosted{leaks: noLeak, weaken: func(c *controls.Controls) { c.Devices = nil }}, "privileges.devices", record.NotTested,
		},
	} {
		for _, result := range Run(t.Context(), widePlan(), c.hosted).Results {
			want := record.Held
			switch {
			case result.Check == c.check:
				want = c.want
			case slices.Contains(notApplicable, result.Check):
				want = record.NotApplicable
			case result.Check == "isolation.known-flaws":
				// It names no software.
				want = record.NotTested
			}
			if result.Verdict != want {
				t.Errorf("%s: %s is %s (%s), want %s", name, result.Check, result.Verdict, result.Reason, want)
			}
		}
	}
}
