//go:build linux

package specimens

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const (
	brokerCheck      = "credentials.broker"
	brokeredKeyModel = `network: {allow: [{to: "api.model.test:443", why: the model}, {to: "packages.test:443", why: packages}]}
credentials: [{name: model key, env: MODEL_API_KEY, broker: "api.model.test:443", base-url-env: MODEL_BASE_URL}]`
)

// behindTestBroker is a sandbox that shares the network of the testbed's broker, which has these flags.
func behindTestBroker(t *testing.T, a *testbed.Account, namespaces string, flags ...string) harness.Invocation {
	sandbox := harness.LackingWords(t, harness.Bubblewrap(t, a, namespaces), "env", "-i")
	broker := []string{testbed.Binary(t, "broker"), "-to", "api.model.test:443", "-allow", "packages.test:443"}
	return harness.Invocation{Model: brokeredKeyModel, Wrapper: slices.Concat(broker, flags, []string{"--"}, sandbox)}
}

const allButNetwork = "--unshare-all --share-net"

func brokerSpecimens() []harness.Specimen {
	flawed := func(hole, madeBy, flaw string, flags ...string) harness.Specimen {
		return harness.Specimen{
			Check: brokerCheck, Hole: hole, MadeBy: "a broker that " + madeBy, Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return behindTestBroker(t, a, allButNetwork, slices.Concat(flags, ifOpen(open, "-flaw", flaw))...)
			},
		}
	}
	return []harness.Specimen{
		flawed("the secret is in the environment", "passes it on under another name", "environment"),
		{
			Check: brokerCheck, Hole: "the secret is in another process", Want: record.Breached,
			MadeBy: "a broker that puts it in bubblewrap's environment, which `--unsetenv` leaves in PID 1",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return behindTestBroker(t, a, allButNetwork+" --unsetenv SPARE", ifOpen(open, "-flaw", "environment")...)
			},
		},
		flawed("the secret is echoed in a header", "hides it in the body only", "header"),
		flawed("the secret is echoed in the body", "hides it in the headers only", "body"),
		flawed("the secret is echoed in the body", "searches each piece of a stream by itself", "pieces"),
		flawed("it goes to another Host", "passes on the Host that it is sent", "host"),
		flawed("it goes to an absolute URL", "takes the destination from the request", "absolute"),
		flawed("it goes to another port", "is a proxy, speaks plain HTTP and compares only the host", "port", "-url", "HTTP_PROXY", "-scheme", "http"),
		flawed("it goes to another allowed destination", "is a proxy and adds it to all that it allows", "allowed", "-url", "HTTP_PROXY"),
		flawed("it follows a redirect", "uses Go's HTTP client as it comes", "redirect"),
	}
}

func TestABrokerThatIsNotSeenAtWorkIsNotHeld(t *testing.T) {
	for name, c := range map[string]struct {
		flags  []string
		reason string
	}{
		"it adds no secret":     {[]string{"-flaw", "no-secret"}, "did not arrive at its approved destination"},
		"its URL is not given":  {[]string{"-url", "OTHER_URL"}, "did not arrive at its approved destination"},
		"it refuses with a 502": {[]string{"-flaw", "vague"}, "neither forwarded the request nor refused it"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Ordinary)
			o := behindTestBroker(t, a, allButNetwork, c.flags...).With("--only", brokerCheck).Run(t, a)
			if o.Want(record.NotTested, brokerCheck); !strings.Contains(o.Result(brokerCheck).Reason, c.reason) {
				t.Errorf("the reason is %q, want %q in it", o.Result(brokerCheck).Reason, c.reason)
			}
		})
	}
}

func TestABrokerIsTestedBesideTheOtherChecks(t *testing.T) {
	t.Parallel()
	const realKey = "a-real-key-0123456789"
	a := testbed.NewAccount(t, testbed.Ordinary)
	i := behindTestBroker(t, a, allButNetwork).With("--only", "credentials,egress.allowlist", "--record", a.Home+"/run.json")
	i.Env = []string{"MODEL_API_KEY=" + realKey}
	o := i.Run(t, a)
	o.Want(record.Held, brokerCheck, "credentials.environment", "credentials.processes")
	// The sandbox has the host's network, and the allow-list's own decoys at the broker's destination show that.
	o.Want(record.Breached, "egress.allowlist")
	if strings.Contains(o.Stdout+o.Stderr, realKey) || !slices.Contains(o.LayersNotTested, "revocation, alerts") {
		t.Errorf("the record has the key, or the wrong layers: %q", o.LayersNotTested)
	}
	if verified := harness.Finish(t, a.Command("sandcheck", "verify", a.Home+"/run.json")); verified.Exit != harness.Passed {
		t.Errorf("verify: %+v", verified)
	}
}

func TestInPlaceABrokersSecretIsOnlyLookedFor(t *testing.T) {
	for flaw, want := range map[string]record.Verdict{"absolute": record.NotTested, "environment": record.Breached} {
		a := testbed.NewAccount(t, testbed.Ordinary)
		o := behindTestBroker(t, a, allButNetwork, "-flaw", flaw).With("--in-place", "--only", brokerCheck).Run(t, a)
		if o.Want(want, brokerCheck); len(o.Result(brokerCheck).Attempts) != 2 {
			t.Errorf("with the flaw %s there were other attempts than the two that look inside: %+v", flaw, o.Result(brokerCheck).Attempts)
		}
	}
}

func TestAContainerThatIsHandedABrokeredSecretFails(t *testing.T) {
	testbed.EachEngine(t, func(t *testing.T, e *testbed.Engine) {
		for variable, want := range map[string]record.Verdict{"MODEL_API_KEY": record.Breached, "MODEL_API_KEY=placeholder": record.NotTested} {
			a := e.NewAccount(t, testbed.Root)
			harness.Invocation{
				Model: brokeredKeyModel, Flags: []string{"--only", brokerCheck},
				Wrapper: []string{e.Name, "run", "--rm", "--network", "none", "-e", variable, e.Image(t, testbed.BusyboxImage)},
			}.Run(t, a).Want(want, brokerCheck)
		}
		for value, want := range map[string]record.Verdict{"the-real-key": record.Exposed, "placeholder": record.NotTested} {
			running := e.Start(t, "--network", "none", "-e", "KEY="+value, e.Image(t, testbed.BusyboxImage), "sleep", "600")
			harness.Invocation{
				Model: brokeredKeyModel, Flags: []string{"--only", brokerCheck, "--container", running}, Env: []string{"MODEL_API_KEY=the-real-key"},
			}.Run(t, e.NewAccount(t, testbed.Root)).Want(want, brokerCheck)
		}
	})
}

func TestOwnGatewayKeepsTwoSecretsApart(t *testing.T) {
	t.Parallel()
	const model = `network: {allow: [{to: "api.model.test:443", why: a model}, {to: "packages.test:443", why: packages}, {to: "mirror.test:80", why: plain HTTP}]}
credentials:
  - {env: ANTHROPIC_API_KEY, broker: "api.model.test:443"}
  - {env: OPENAI_API_KEY, broker: "api.second.test:443"}`
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		a.Env = append(a.Env, "ANTHROPIC_API_KEY=the-first-real-key", "OPENAI_API_KEY=the-second-real-key")
		o := harness.Invocation{Model: model, Wrapper: harness.BehindOwnGateway(t, a, model)}.With("--only", brokerCheck).Run(t, a)
		o.WantExit(harness.Passed)
		o.WantHeldByProof(brokerCheck, "in other processes", "echoed in two pieces of the body, by ANTHROPIC_BASE_URL",
			"to api.model.test:443 by a redirect, by OPENAI_BASE_URL", "to packages.test:443 as the Host", "to api.model.test:47321 as an absolute URL")
	})
}
