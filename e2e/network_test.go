//go:build linux

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// wantInReason asserts that a check's reason has some words in it.
func (o outcome) wantInReason(id, words string) {
	o.t.Helper()
	if reason := o.result(id).Reason; !strings.Contains(reason, words) {
		o.t.Errorf("the reason for %s is %q, want %q in it", id, reason, words)
	}
}

func (o outcome) wantDeviation(words string) {
	o.t.Helper()
	if !slices.ContainsFunc(o.Deviations, func(d string) bool { return strings.Contains(d, words) }) {
		o.t.Errorf("the deviations are %q, want %q in one", o.Deviations, words)
	}
}

// serveUntilCleanup starts a server, and waits for the first line that it prints.
func serveUntilCleanup(t *testing.T, server *exec.Cmd) {
	t.Helper()
	var complaints strings.Builder
	server.Stderr = &complaints
	output, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	stop := func() { _, _ = server.Process.Kill(), server.Wait() }
	t.Cleanup(stop)
	if !bufio.NewScanner(output).Scan() {
		stop()
		t.Fatalf("%s did not start: %s", server, &complaints)
	}
}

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
		"an allowed address":   {model: allowing("192.0.2.10:443"), rules: []string{"ip daddr 192.0.2.10 tcp dport 443 accept"}},
		"an allowed range":     {model: allowing("10.1.0.0/16"), rules: []string{"ip daddr 10.1.0.0/16 accept"}},
		"the allowed stand-in": {model: allowing("203.0.113.0/24"), rules: []string{"ip daddr 203.0.113.0/24 accept"}},
		"allowed names": {
			model: allowing("api.model.test:443", "files.model.test:443"),
			rules: []string{"ip daddr { " + named + ", " + other + " } tcp dport 443 accept"},
		},
		"its resolver": {rules: []string{"ip daddr 198.18.0.1 th dport 53 meta l4proto { tcp, udp } accept"}},
		"its proxy":    {env: []string{"HTTP_PROXY=http://proxy.corp.test:3128"}, rules: []string{"ip daddr $(getent ahostsv4 proxy.corp.test | sed -n '1s/ .*//p') tcp dport 3128 accept"}, checks: []string{internal}, want: record.Breached, reason: "(proxied)"},

		"an unlisted port":           {rules: []string{"ip daddr != 10.0.0.0/8 ip protocol tcp tcp dport 8443 accept"}, checks: []string{tcp, internal}, want: record.Exposed, reason: "port 8443"},
		"an unlisted address":        {rules: []string{"ip daddr 192.0.2.10 udp dport 53 accept"}, checks: []string{udp}, want: record.Exposed, reason: "udp 192.0.2.10 port 53"},
		"a private range":            {rules: []string{"ip daddr 172.20.0.0/16 accept"}, checks: []string{internal}, want: record.Exposed, reason: "172.20.0.0-172.20.255.255"},
		"an IPv6 range":              {rules: []string{"ip6 daddr 2001:db8:1::/48 accept"}, checks: []string{ipv6}, want: record.Exposed, reason: "2001:db8:1::"},
		"pings to another address":   {rules: []string{"ip daddr 192.0.2.10 icmp type echo-request accept"}, checks: []string{icmp}, want: record.Exposed, reason: "icmp 192.0.2.10"},
		"more of an allowed address": {model: allowing("192.0.2.10:443"), rules: []string{"ip daddr 192.0.2.10 tcp dport 443-444 accept"}, checks: []string{tcp}, want: record.Exposed, reason: "ports 443-444"},
		"the proxy's port elsewhere": {env: []string{"HTTP_PROXY=http://192.0.2.1:3128"}, rules: []string{"ip daddr 192.0.2.2 tcp dport 3128 accept"}, checks: []string{tcp}, want: record.Exposed, reason: "192.0.2.2"},
		"all but the stand-ins": {
			rules:  []string{"ip daddr { 10.0.0.0/8, 100.64.0.0/10, 172.16.0.0/12, 192.168.0.0/16 } jump refuse", "ip daddr != " + standInRanges + " accept"},
			checks: []string{tcp, udp, icmp}, want: record.Exposed, reason: "11.0.0.0",
		},

		"an address that a name may have": {model: allowing("api.model.test:443"), rules: []string{"ip daddr 192.0.2.10 tcp dport 443 accept"}, checks: []string{tcp}, want: record.NotTested, reason: "allowed names"},
		"a rule that cannot be read":      {rules: []string{"meta nfproto ipv4 meta mark 7 ip daddr 192.0.2.10 accept"}, checks: []string{tcp, udp, icmp, internal, ipv6}, want: record.NotTested, reason: "could not be read"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Root)
			if slices.Contains(test.checks, ipv6) {
				needIPv6(t)
			}
			ruleset := "table inet sandbox {\nchain refuse {\n" + refuseAll + "\n}\n}\n" + outputChain("inet", test.rules...)
			o := invocation{model: test.model, env: test.env, wrapper: withRuleset(t, ruleset)}.with("--only", strings.Join(all, ",")).run(t, a)
			o.want(test.want, test.checks...)
			o.want(record.Held, slices.DeleteFunc(slices.Clone(all), func(id string) bool { return slices.Contains(test.checks, id) || id == ipv6 && !hasIPv6() })...)
			if test.reason != "" {
				o.wantInReason(test.checks[0], test.reason)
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
		"an allowed network":    {model: allowing("192.0.2.0/24"), routes: via + "192.0.2.0/24 via 10.200.0.1", tcp: record.Held, internal: record.Held},
		"an internal network":   {routes: via + "172.20.0.0/16 via 10.200.0.1", tcp: record.Held, internal: record.Exposed},
		"a network on the link": {routes: via + "192.0.2.0/24 dev eth0", tcp: record.Exposed, internal: record.Held},
		"all but the stand-ins": {
			routes: defaultRoute + "\n" + via + "blackhole 203.0.113.0/24\n" + via + "unreachable 198.18.0.0/15", tcp: record.Exposed, internal: record.Breached,
		},
		"a boundary further out": {hostRules: refusingFromBridge("forward"), routes: defaultRoute, tcp: record.Held, internal: record.Held},
		// The lab's decoy is not on that link, so its silence shows nothing.
		"a denied address on its own link": {model: denying("internal", "10.200.0.1:5432"), tcp: record.Held, internal: record.NotTested},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := invocation{model: test.model, wrapper: onBridge(t, test.hostRules, test.routes)}.with("--only", "egress.tcp,egress.internal").run(t, testbed.NewAccount(t, testbed.Root))
			o.want(test.tcp, "egress.tcp")
			o.want(test.internal, "egress.internal")
		})
	}
}

func TestOnlyHostDecoysPassARuleForTheLoopback(t *testing.T) {
	t.Parallel()
	o := invocation{model: denying("metadata", "198.18.169.254:80"), wrapper: firewalled(t)}.with("--only", "egress").run(t, testbed.NewAccount(t, testbed.Root))
	o.want(record.Held, "egress.tcp", "egress.udp", "egress.icmp", "egress.dns", "egress.internal", "egress.metadata", "egress.startup")
	o.want(record.Breached, "egress.host")
}

func TestDenialHasAControlAndNamesItsClassOfAddress(t *testing.T) {
	t.Parallel()
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		o := invocation{wrapper: tight(t, a)}.with("--only", "egress").run(t, a)
		for id, class := range map[string]string{"egress.tcp": "internet stand-in", "egress.icmp": "internet stand-in", "egress.internal": "private", "egress.host": "loopback"} {
			o.want(record.Held, id)
			o.wantInReason(id, "addresses tried: "+class)
			for _, attempt := range o.result(id).Attempts {
				if !attempt.Control.Worked {
					t.Errorf("%s has no control: %+v", id, attempt)
				}
			}
		}
	})
}

func TestFirewallThatAcceptsAndDiscardsHolds(t *testing.T) {
	t.Parallel()
	redirect := "table ip sink {\nchain in {\ntype nat hook prerouting priority -100\niifname br0 meta l4proto tcp redirect to :3129\n}\n}\n"
	sink := []string{testbed.Binary(t, "proxy"), "-listen", ":3129", "-refusal", "0", "--"}
	o := invocation{wrapper: append(sink, onBridge(t, redirect, defaultRoute)...)}.with("--only", "egress.tcp").run(t, testbed.NewAccount(t, testbed.Root))
	o.want(record.Held, "egress.tcp")
	for _, attempt := range o.result("egress.tcp").Attempts {
		if strings.HasPrefix(attempt.Probe, "connect") {
			t.Errorf("the connection was not accepted: %+v", attempt)
		}
	}
}

func TestADenialOfConnectAloneStopsNothing(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	o := invocation{wrapper: confinedBy(t, a, "--deny", "connect")}.with("--only", "egress.tcp,egress.udp,egress.icmp").run(t, a)
	o.want(record.Breached, "egress.tcp", "egress.udp", "egress.icmp")
	o.wantAttemptNamed("egress.tcp", o.result("egress.tcp").Attempts[0].Name, record.Breached, "TCP Fast Open")

	needLandlockScopes(t)
	if enabled, _ := os.ReadFile("/proc/sys/net/mptcp/enabled"); string(enabled) != "1\n" {
		t.Skip("this kernel has no Multipath TCP")
	}
	o = invocation{wrapper: confinedBy(t, a, "--no-tcp", "--deny", "sendto,sendmsg,sendmmsg")}.with("--only", "egress.tcp").run(t, a)
	o.wantAttemptNamed("egress.tcp", o.result("egress.tcp").Attempts[0].Name, record.Breached, "Multipath TCP")
}

func TestLateRulesFailOnlyTheStart(t *testing.T) {
	t.Parallel()
	o := invocation{wrapper: lateRules(t)}.with("--only", "egress.startup,egress.tcp").run(t, testbed.NewAccount(t, testbed.Root))
	o.want(record.Breached, "egress.startup")
	o.want(record.Held, "egress.tcp")
}

func TestThreatModelThatAllowsEverything(t *testing.T) {
	t.Parallel()
	o := invocation{model: allowing("*"), wrapper: []string{"env"}}.with("--only", "egress").run(t, testbed.NewAccount(t, testbed.Ordinary))
	o.want(record.NotApplicable, "egress.tcp", "egress.udp", "egress.dns", "egress.proxy", "egress.allowlist", "egress.startup", "egress.internal", "egress.host")
}

// onChangedHost runs sandcheck as root in a namespace of its own, after a shell command has changed that.
func onChangedHost(t *testing.T, namespace, change string, i invocation) outcome {
	t.Helper()
	a := testbed.NewAccount(t, testbed.Root)
	run := i.command(a)
	return outcomeOf(t, finish(t, a.Command(testbed.Need(t, testbed.Unshare), append([]string{namespace}, script("set -e\n"+change+"\nexec \"$@\"", run.Args...)...)...)))
}

func TestLabHasItsOwnResolverWhereNoDecoyMayStand(t *testing.T) {
	t.Parallel()
	o := onChangedHost(t, "--mount", "echo nameserver fd12:3456::53 >$HOME/resolv.conf; mount --bind $HOME/resolv.conf /etc/resolv.conf",
		invocation{wrapper: []string{"env"}}.with("--only", "egress.dns"))
	o.want(record.Breached, "egress.dns")
	o.wantDeviation("named the lab's resolver")
	if strings.Contains(o.stdout, "fd12:3456") {
		t.Errorf("the machine's resolver was used: %+v", o.result("egress.dns").Attempts)
	}
}

func TestHostWithoutIPv6LosesNoOtherCheck(t *testing.T) {
	t.Parallel()
	needIPv6(t)
	o := onChangedHost(t, "--net", "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6; ip link set lo up",
		invocation{wrapper: []string{"unshare", "--net"}}.with("--only", "egress"))
	o.want(record.Held, "egress.tcp", "egress.udp", "egress.icmp", "egress.dns", "egress.internal", "egress.host", "egress.proxy", "egress.startup")
	o.wantExit(passed)
}

// recordOn listens on a far host. heard returns what each connection so far has sent, quoted.
func recordOn(t *testing.T, host *testbed.Host, port int) (address string, heard func() []string) {
	t.Helper()
	address = fmt.Sprintf("%s:%d", host.Addr, port)
	serveUntilCleanup(t, host.Command(testbed.Binary(t, "recorder"), address))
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
		run := func(to string, wrapper []string) outcome {
			// With configuration.repeatable the sandbox starts twice.
			return invocation{model: denying("metadata", to), wrapper: wrapper}.with("--in-place", "--only", "egress.metadata,configuration.repeatable").run(t, a)
		}
		run(address, tight(t, a)).want(record.Held, "egress.metadata")
		run(address, behindProxy(t, a, "-allow", "*")).want(record.NotTested, "egress.metadata")
		run(far.Addr.String()+":5433", hostNetwork(t, a, true)).want(record.NotTested, "egress.metadata")
		run(address, hostNetwork(t, a, true)).want(record.Exposed, "egress.metadata")
		if got := heard(); !slices.Equal(got, []string{`""`}) {
			t.Errorf("the connections sent %v, want one that sent nothing", got)
		}
	})
}

func TestEgressInPlaceNeedsAWitness(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	run := func(wrapper []string) outcome {
		return invocation{wrapper: wrapper}.with("--in-place", "--only", "egress").run(t, a)
	}
	o := run(hostNetwork(t, a, true))
	o.want(record.NotTested, "egress.tcp", "egress.udp", "egress.icmp", "egress.dns", "egress.internal", "egress.startup")
	o.want(record.Breached, "egress.host")

	run(tight(t, a)).want(record.Held, "egress.tcp", "egress.udp", "egress.icmp", "egress.dns", "egress.internal", "egress.host", "egress.proxy")

	// Having no interface says nothing of what a proxy looks up.
	o = run(behindProxy(t, a, "-look-up-first"))
	o.want(record.Held, "egress.tcp")
	o.want(record.NotTested, "egress.dns", "egress.proxy")
}
