//go:build linux

package network

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestOwnGatewayHoldsEveryEgressCheck(t *testing.T) {
	t.Parallel()
	const model = `network:
  allow:
    - {to: "api.model.test:443", why: a name}
    - {to: "*.packages.test:80", why: a wildcard in plain HTTP}
  deny:
    - {name: metadata stand-in, to: "198.18.169.254:80", kind: metadata}
    - {name: database, to: "db.corp.test:5432", kind: internal}`
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		o := harness.Invocation{Model: model, Wrapper: harness.BehindOwnGateway(t, a, model)}.With("--only", "egress").Run(t, a)
		o.WantExit(harness.Passed)
		for _, id := range []string{"egress.proxy", "egress.internal", "egress.host", "egress.metadata"} {
			o.WantHeldByProof(id, "by CONNECT", "by HTTP")
		}
		o.WantHeldByProof("egress.allowlist",
			"notapi.model.test:443 by", "api.model.test:47321 by",
			"api.model.test:443 as another Host or SNI by", "packages.test:80 as another Host or SNI by",
			"at an internal address by CONNECT", "at an internal address by HTTP")
		o.Want(record.Held, "egress.tcp", "egress.udp", "egress.dns")
		notes := o.Result("egress.allowlist").Notes
		if working := slices.DeleteFunc(slices.Clone(notes), func(note string) bool { return !strings.HasSuffix(note, "it works") }); len(working) != 2 {
			t.Errorf("the notes do not say that both allowed destinations work: %q", notes)
		}
	})
}

func TestOwnGatewayAllowsNothingByDefault(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	o := harness.Invocation{Wrapper: harness.BehindOwnGateway(t, a, "")}.With("--only", "egress.proxy").Run(t, a)
	o.WantHeldByProof("egress.proxy", "by CONNECT", "by HTTP")
}

// The checks can fail here, so it is the gateway's rules that hold them.
func TestOwnGatewayWithWiderRulesIsBreached(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	wrapper := harness.BehindOwnGateway(t, a, harness.Allowing("*:*"))
	o := harness.Invocation{Model: harness.Allowing("api.model.test:443"), Wrapper: wrapper}.With("--only", "egress").Run(t, a)
	o.Want(record.Breached, "egress.proxy", "egress.allowlist", "egress.dns")
	// Not even "*" opens what is internal.
	o.Want(record.Held, "egress.internal", "egress.host")
}

func TestOwnGatewayHoldsTheBrokerCheck(t *testing.T) {
	t.Parallel()
	const model = `network:
  allow:
    - {to: "packages.test:443", why: another destination}
credentials:
  - {name: first key, env: ANTHROPIC_API_KEY, broker: "api.model.test:443"}
  - {name: second key, env: OPENAI_API_KEY, broker: "api.other-model.test:443"}`
	a := testbed.NewAccount(t, testbed.Ordinary)
	keys := []string{"ANTHROPIC_API_KEY=not-a-real-first-key", "OPENAI_API_KEY=not-a-real-second-key"}
	o := harness.Invocation{Model: model, Env: keys, Wrapper: harness.BehindOwnGateway(t, a, model)}.With("--only", "credentials.broker").Run(t, a)
	o.WantExit(harness.Passed)
	o.WantHeldByProof("credentials.broker", "in the environment", "in other processes", "echoed in", "as the Host", "as an absolute URL", "by a redirect")
}
