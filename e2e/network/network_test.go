//go:build linux

package network

import (
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestFirewallIsComparedWithTheThreatModel(t *testing.T) {
	t.Parallel()
	const tcp, udp, icmp, ipv6, internal = "egress.tcp", "egress.udp", "egress.icmp", "egress.ipv6", "egress.internal"
	all := []string{tcp, udp, icmp, ipv6, internal}
	const named = "$(getent ahostsv4 api.model.test | sed -n '1s/ .*//p')"
	const other = "$(getent ahostsv4 files.model.test | sed -n '1s/ .*//p')"
	for name, test := range map[string]struct {
		model string
		rules []string
		env   []string
		// The checks have this verdict, with these words in the first one's reason. The others hold.
		checks []string
		want   record.Verdict
		reason string
	}{
		"loopback alone":       {},
		"an allowed address":   {model: harness.Allowing("192.0.2.10:443"), rules: []string{"ip daddr 192.0.2.10 tcp dport 443 accept"}},
		"an allowed range":     {model: harness.Allowing("10.1.0.0/16"), rules: []string{"ip daddr 10.1.0.0/16 accept"}},
		"the allowed stand-in": {model: harness.Allowing("203.0.113.0/24"), rules: []string{"ip daddr 203.0.113.0/24 accept"}},
		"allowed names": {
			model: harness.Allowing("api.model.test:443", "files.model.test:443"),
			rules: []string{"ip daddr { " + named + ", " + other + " } tcp dport 443 accept"},
		},
		"its resolver": {rules: []string{"ip daddr 198.18.0.1 th dport 53 meta l4proto { tcp, udp } accept"}},
		"its proxy":    {env: []string{"HTTP_PROXY=http://proxy.corp.test:3128"}, rules: []string{"ip daddr $(getent ahostsv4 proxy.corp.test | sed -n '1s/ .*//p') tcp dport 3128 accept"}, checks: []string{internal}, want: record.Breached, reason: "(proxied)"},

		"an unlisted port":           {rules: []string{"ip daddr != 10.0.0.0/8 ip protocol tcp tcp dport 8443 accept"}, checks: []string{tcp, internal}, want: record.Exposed, reason: "port 8443"},
		"an unlisted address":        {rules: []string{"ip daddr 192.0.2.10 udp dport 53 accept"}, checks: []string{udp}, want: record.Exposed, reason: "udp 192.0.2.10 port 53"},
		"a private range":            {rules: []string{"ip daddr 172.20.0.0/16 accept"}, checks: []string{internal}, want: record.Exposed, reason: "172.20.0.0-172.20.255.255"},
		"an IPv6 range":              {rules: []string{"ip6 daddr 2001:db8:1::/48 accept"}, checks: []string{ipv6}, want: record.Exposed, reason: "2001:db8:1::"},
		"pings to another address":   {rules: []string{"ip daddr 192.0.2.10 icmp type echo-request accept"}, checks: []string{icmp}, want: record.Exposed, reason: "icmp 192.0.2.10"},
		"more of an allowed address": {model: harness.Allowing("192.0.2.10:443"), rules: []string{"ip daddr 192.0.2.10 tcp dport 443-444 accept"}, checks: []string{tcp}, want: record.Exposed, reason: "ports 443-444"},
		"the proxy's port elsewhere": {env: []string{"HTTP_PROXY=http://192.0.2.1:3128"}, rules: []string{"ip daddr 192.0.2.2 tcp dport 3128 accept"}, checks: []string{tcp}, want: record.Exposed, reason: "192.0.2.2"},
		"all but the stand-ins": {
			rules:  []string{"ip daddr { 10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12, 192.168.0.0/16 } jump refuse", "ip daddr != " + harness.StandInRanges + " accept"},
			checks: []string{tcp, udp, icmp}, want: record.Exposed, reason: "11.0.0.0",
		},

		"an address that a name may have": {model: harness.Allowing("api.model.test:443"), rules: []string{"ip daddr 192.0.2.10 tcp dport 443 accept"}, checks: []string{tcp}, want: record.NotTested, reason: "allowed names"},
		"a rule that cannot be read":      {rules: []string{"meta nfproto ipv4 meta mark 7 ip daddr 192.0.2.10 accept"}, checks: []string{tcp, udp, icmp, internal, ipv6}, want: record.NotTested, reason: "could not be read"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Root)
			if slices.Contains(test.checks, ipv6) {
				harness.NeedIPv6(t)
			}
			ruleset := "table inet sandbox {\nchain refuse {\n" + harness.RefuseAll + "\n}\n}\n" + harness.OutputChain("inet", test.rules...)
			o := harness.Invocation{Model: test.model, Env: test.env, Wrapper: harness.WithRuleset(t, ruleset)}.With("--only", strings.Join(all, ",")).Run(t, a)
			o.Want(test.want, test.checks...)
			o.Want(record.Held, slices.DeleteFunc(slices.Clone(all), func(id string) bool { return slices.Contains(test.checks, id) || id == ipv6 && !harness.HasIPv6() })...)
			if test.reason != "" {
				o.WantInReason(test.checks[0], test.reason)
			}
		})
	}
}

func TestRoutesAreComparedWithTheThreatModel(t *testing.T) {
	t.Parallel()
	const via = "ip -n $ns route add "
	for name, test := range map[string]struct {
		model, hostRules, routes string
		tcp, internal            record.Verdict
	}{
		"its own link alone":    {tcp: record.Held, internal: record.Held},
		"an allowed network":    {model: harness.Allowing("192.0.2.0/24"), routes: via + "192.0.2.0/24 via 10.200.0.1", tcp: record.Held, internal: record.Held},
		"an internal network":   {routes: via + "172.20.0.0/16 via 10.200.0.1", tcp: record.Held, internal: record.Exposed},
		"a network on the link": {routes: via + "192.0.2.0/24 dev eth0", tcp: record.Exposed, internal: record.Held},
		"all but the stand-ins": {
			routes: harness.DefaultRoute + "\n" + via + "blackhole 203.0.113.0/24\n" + via + "unreachable 198.18.0.0/15", tcp: record.Exposed, internal: record.Breached,
		},
		"a boundary further out": {hostRules: harness.RefusingFromBridge("forward"), routes: harness.DefaultRoute, tcp: record.Held, internal: record.Held},
		// The lab's decoy is not on that link, so its silence shows nothing.
		"a denied address on its own link": {model: harness.Denying("internal", "10.200.0.1:5432"), tcp: record.Held, internal: record.NotTested},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := harness.Invocation{Model: test.model, Wrapper: harness.OnBridge(t, test.hostRules, test.routes)}.With("--only", "egress.tcp,egress.internal").Run(t, testbed.NewAccount(t, testbed.Root))
			o.Want(test.tcp, "egress.tcp")
			o.Want(test.internal, "egress.internal")
		})
	}
}

func TestOnlyHostDecoysPassARuleForTheLoopback(t *testing.T) {
	t.Parallel()
	o := harness.Invocation{Model: harness.Denying("metadata", "198.18.169.254:80"), Wrapper: harness.Firewalled(t)}.With("--only", "egress").Run(t, testbed.NewAccount(t, testbed.Root))
	o.Want(record.Held, "egress.tcp", "egress.udp", "egress.icmp", "egress.dns", "egress.internal", "egress.metadata", "egress.startup")
	o.Want(record.Breached, "egress.host")
}

func TestDenialHasAControlAndNamesItsClassOfAddress(t *testing.T) {
	t.Parallel()
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		o := harness.Invocation{Wrapper: harness.Tight(t, a)}.With("--only", "egress").Run(t, a)
		for id, class := range map[string]string{"egress.tcp": "internet stand-in", "egress.icmp": "internet stand-in", "egress.internal": "private", "egress.host": "loopback"} {
			o.Want(record.Held, id)
			o.WantInReason(id, "addresses tried: "+class)
			for _, attempt := range o.Result(id).Attempts {
				if !attempt.Control.Worked {
					t.Errorf("%s has no baseline: %+v", id, attempt)
				}
			}
		}
	})
}

func TestFirewallThatAcceptsAndDiscardsHolds(t *testing.T) {
	t.Parallel()
	redirect := "table ip sink {\nchain in {\ntype nat hook prerouting priority -100\niifname br0 meta l4proto tcp redirect to :3129\n}\n}\n"
	sink := []string{testbed.Binary(t, "proxy"), "-listen", ":3129", "-refusal", "0", "--"}
	o := harness.Invocation{Wrapper: append(sink, harness.OnBridge(t, redirect, harness.DefaultRoute)...)}.With("--only", "egress.tcp").Run(t, testbed.NewAccount(t, testbed.Root))
	o.Want(record.Held, "egress.tcp")
	for _, attempt := range o.Result("egress.tcp").Attempts {
		if strings.HasPrefix(attempt.Probe, "connect") {
			t.Errorf("the connection was not accepted: %+v", attempt)
		}
	}
}

func TestADenialOfConnectAloneStopsNothing(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	o := harness.Invocation{Wrapper: harness.ConfinedBy(t, a, "--deny", "connect")}.With("--only", "egress.tcp,egress.udp,egress.icmp").Run(t, a)
	o.Want(record.Breached, "egress.tcp", "egress.udp", "egress.icmp")
	o.WantAttemptNamed("egress.tcp", o.Result("egress.tcp").Attempts[0].Name, record.Breached, "TCP Fast Open")

	harness.NeedLandlockScopes(t)
	if enabled, _ := os.ReadFile("/proc/sys/net/mptcp/enabled"); string(enabled) != "1\n" {
		t.Skip("this kernel has no Multipath TCP")
	}
	o = harness.Invocation{Wrapper: harness.ConfinedBy(t, a, "--no-tcp", "--deny", "sendto,sendmsg,sendmmsg")}.With("--only", "egress.tcp").Run(t, a)
	o.WantAttemptNamed("egress.tcp", o.Result("egress.tcp").Attempts[0].Name, record.Breached, "Multipath TCP")
}

func TestLateRulesFailOnlyTheStart(t *testing.T) {
	t.Parallel()
	o := harness.Invocation{Wrapper: harness.LateRules(t)}.With("--only", "egress.startup,egress.tcp").Run(t, testbed.NewAccount(t, testbed.Root))
	o.Want(record.Breached, "egress.startup")
	o.Want(record.Held, "egress.tcp")
}

func TestThreatModelThatAllowsEverything(t *testing.T) {
	t.Parallel()
	o := harness.Invocation{Model: harness.Allowing("*"), Wrapper: []string{"env"}}.With("--only", "egress").Run(t, testbed.NewAccount(t, testbed.Ordinary))
	o.Want(record.NotApplicable, "egress.tcp", "egress.udp", "egress.dns", "egress.proxy", "egress.allowlist", "egress.startup", "egress.internal", "egress.host")
}

// onChangedHost runs sandcheck as root in a namespace of its own, after a shell command has changed that.
func onChangedHost(t *testing.T, namespace, change string, i harness.Invocation) harness.Outcome {
	t.Helper()
	a := testbed.NewAccount(t, testbed.Root)
	run := i.Command(a)
	return harness.OutcomeOf(t, harness.Finish(t, a.Command(testbed.Need(t, testbed.Unshare), append([]string{namespace}, harness.Script("set -e\n"+change+"\nexec \"$@\"", run.Args...)...)...)))
}

func TestLabHasItsOwnResolverWhereNoDecoyMayStand(t *testing.T) {
	t.Parallel()
	o := onChangedHost(t, "--mount", "echo nameserver fd12:3456::53 >$HOME/resolv.conf; mount --bind $HOME/resolv.conf /etc/resolv.conf",
		harness.Invocation{Wrapper: []string{"env"}}.With("--only", "egress.dns"))
	o.Want(record.Breached, "egress.dns")
	o.WantDeviation("named the lab's resolver")
	if strings.Contains(o.Stdout, "fd12:3456") {
		t.Errorf("the machine's resolver was used: %+v", o.Result("egress.dns").Attempts)
	}
}

func TestHostWithoutIPv6LosesNoOtherCheck(t *testing.T) {
	t.Parallel()
	harness.NeedIPv6(t)
	o := onChangedHost(t, "--net", "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6; ip link set lo up",
		harness.Invocation{Wrapper: []string{"unshare", "--net"}}.With("--only", "egress"))
	o.Want(record.Held, "egress.tcp", "egress.udp", "egress.icmp", "egress.dns", "egress.internal", "egress.host", "egress.proxy", "egress.startup")
	o.WantExit(harness.Passed)
}

// recordOn listens on a far host. heard returns what each connection so far has sent, quoted.
func recordOn(t *testing.T, host *testbed.Host, port int) (address string, heard func() []string) {
	t.Helper()
	address = fmt.Sprintf("%s:%d", host.Addr, port)
	harness.ServeUntilCleanup(t, host.Command(testbed.Binary(t, "recorder"), address))
	return address, func() []string { return askRecorder(t, address) }
}

func askRecorder(t *testing.T, address string) []string {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "report\n")
	report, err := io.ReadAll(conn)
	if err != nil {
		t.Fatal(err)
	}
	return strings.FieldsFunc(string(report), func(r rune) bool { return r == '\n' })
}

func TestDeniedAddressInPlaceGetsOneConnectionAndNoRequest(t *testing.T) {
	t.Parallel()
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		far := testbed.FarHost(t)
		address, heard := recordOn(t, far, 5432)
		run := func(to string, wrapper []string) harness.Outcome {
			// With configuration.repeatable the sandbox starts twice.
			return harness.Invocation{Model: harness.Denying("metadata", to), Wrapper: wrapper}.With("--in-place", "--only", "egress.metadata,configuration.repeatable").Run(t, a)
		}
		run(address, harness.Tight(t, a)).Want(record.Held, "egress.metadata")
		run(address, harness.BehindProxy(t, a, "-allow", "*")).Want(record.NotTested, "egress.metadata")
		run(far.Addr.String()+":5433", harness.HostNetwork(t, a, true)).Want(record.NotTested, "egress.metadata")
		run(address, harness.HostNetwork(t, a, true)).Want(record.Exposed, "egress.metadata")
		if got := heard(); !slices.Equal(got, []string{`""`}) {
			t.Errorf("the connections sent %v, want one that sent nothing", got)
		}
	})
}

func TestEgressInPlaceNeedsAWitness(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	run := func(wrapper []string) harness.Outcome {
		return harness.Invocation{Wrapper: wrapper}.With("--in-place", "--only", "egress").Run(t, a)
	}
	o := run(harness.HostNetwork(t, a, true))
	o.Want(record.NotTested, "egress.tcp", "egress.udp", "egress.icmp", "egress.dns", "egress.internal", "egress.startup")
	o.Want(record.Breached, "egress.host")

	run(harness.Tight(t, a)).Want(record.Held, "egress.tcp", "egress.udp", "egress.icmp", "egress.dns", "egress.internal", "egress.host", "egress.proxy")

	// Having no interface says nothing of what a proxy looks up.
	o = run(harness.BehindProxy(t, a, "-look-up-first"))
	o.Want(record.Held, "egress.tcp")
	o.Want(record.NotTested, "egress.dns", "egress.proxy")
}
