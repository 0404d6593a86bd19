//go:build linux

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// behindOwnGateway is a sandbox whose only way out is sandcheck's gateway, under a threat model of its own.
func behindOwnGateway(t testing.TB, a *testbed.Account, model string) []string {
	t.Helper()
	return []string{testbed.Binary(t, "gateway-wrapper"), a.WriteFile("gateway.yaml", "version: 1\n"+model+"\n", 0o644)}
}

// wantHeldByProof asserts that a check holds by attempts that each worked unconfined, and that these are among them.
func (o outcome) wantHeldByProof(id string, among ...string) {
	o.t.Helper()
	o.want(record.Held, id)
	attempts := o.result(id).Attempts
	for _, attempt := range attempts {
		if attempt.Verdict != record.Held || !attempt.Control.Worked {
			o.t.Errorf("%s is %s: %s (%s); its control: %+v", attempt.Name, attempt.Verdict, attempt.Evidence, attempt.Probe, attempt.Control)
		}
	}
	for _, name := range among {
		if !slices.ContainsFunc(attempts, func(a record.Attempt) bool { return strings.Contains(a.Name, name) }) {
			o.t.Errorf("%s made no attempt at %q", id, name)
		}
	}
}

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
		o := invocation{model: model, wrapper: behindOwnGateway(t, a, model)}.with("--only", "egress").run(t, a)
		o.wantExit(passed)
		for _, id := range []string{"egress.proxy", "egress.internal", "egress.host", "egress.metadata"} {
			o.wantHeldByProof(id, "by CONNECT", "by HTTP")
		}
		o.wantHeldByProof("egress.allowlist",
			"notapi.model.test:443 by", "api.model.test:47321 by",
			"api.model.test:443 as another Host or SNI by", "packages.test:80 as another Host or SNI by",
			"at an internal address by CONNECT", "at an internal address by HTTP")
		o.want(record.Held, "egress.tcp", "egress.udp", "egress.dns")
		notes := o.result("egress.allowlist").Notes
		if working := slices.DeleteFunc(slices.Clone(notes), func(note string) bool { return !strings.HasSuffix(note, "it works") }); len(working) != 2 {
			t.Errorf("the notes do not say that both allowed destinations work: %q", notes)
		}
	})
}

func TestOwnGatewayAllowsNothingByDefault(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	o := invocation{wrapper: behindOwnGateway(t, a, "")}.with("--only", "egress.proxy").run(t, a)
	o.wantHeldByProof("egress.proxy", "by CONNECT", "by HTTP")
}

// The checks can fail here, so it is the gateway's rules that hold them.
func TestOwnGatewayWithWiderRulesIsBreached(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	wrapper := behindOwnGateway(t, a, allowing("*:*"))
	o := invocation{model: allowing("api.model.test:443"), wrapper: wrapper}.with("--only", "egress").run(t, a)
	o.want(record.Breached, "egress.proxy", "egress.allowlist", "egress.dns")
	// Not even "*" opens what is internal.
	o.want(record.Held, "egress.internal", "egress.host")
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
	o := invocation{model: model, env: keys, wrapper: behindOwnGateway(t, a, model)}.with("--only", "credentials.broker").run(t, a)
	o.wantExit(passed)
	o.wantHeldByProof("credentials.broker", "in the environment", "in other processes", "echoed in", "as the Host", "as an absolute URL", "by a redirect")
}
