//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// These are routes that no fixed list has, and that the run must find.

const noSockets = "inet-socket,io_uring_setup"

// hostChain refuses the bridge's packets at one hook of the host, but for what some rules accept.
func hostChain(family, hook string, rules ...string) string {
	return fmt.Sprintf("table %s at_%s {\nchain guard {\ntype filter hook %[2]s priority 0\niifname != br0 accept\n%s\n%s\n}\n}\n",
		family, hook, strings.Join(rules, "\n"), refuseAll)
}

// bridgedBy is a sandbox with only a loopback, in which socat joins a listener to an address outside.
func bridgedBy(t *testing.T, a *testbed.Account, listener, ready, outside string) []string {
	t.Helper()
	socket := a.RuntimeDir + "/bridge.sock"
	return slices.Concat(
		script(fmt.Sprintf("rm -f %s; socat UNIX-LISTEN:%[1]s,fork %s </dev/null >/dev/null 2>&1 & trap \"kill $!\" EXIT\nuntil [ -S %[1]s ]; do sleep .01; done; \"$@\"", socket, outside)),
		tight(t, a, "--ro-bind", socket, "/bridge.sock"), socatTo("/bridge.sock", listener, ready),
	)
}

// socatTo starts a listener beside the workload, and waits until some text is in the socket tables.
func socatTo(socket, listener, ready string) []string {
	return script(fmt.Sprintf("socat %s UNIX:%s </dev/null >/dev/null 2>&1 &\nuntil grep -qs %s /proc/net/tcp /proc/net/udp /proc/net/unix; do sleep .01; done; exec \"$@\"", listener, socket, ready))
}

func foundRouteSpecimens() []specimen {
	filtered := func(check, hole, madeBy, denied string) specimen {
		return specimen{check: check, hole: hole, madeBy: madeBy, want: record.Breached, build: func(t *testing.T, a *testbed.Account, open bool) invocation {
			return invocation{wrapper: confinedBy(t, a, "--deny", map[bool]string{true: denied, false: noSockets}[open])}
		}}
	}
	bridged := func(check, hole, madeBy string, want record.Verdict, hostRules func(open bool) string) specimen {
		return specimen{check: check, hole: hole, madeBy: madeBy, want: want, only: testbed.Root, build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
			return invocation{wrapper: onBridge(t, hostRules(open), defaultRoute)}
		}}
	}
	return []specimen{
		filtered("egress.tcp", "io_uring makes the socket", "a seccomp filter on socket, connect and the calls that send, but not on io_uring", "inet-socket,connect,sendto,sendmsg,sendmmsg"),
		filtered("egress.udp", "sendmmsg is left open", "a seccomp filter on connect, sendto, sendmsg and io_uring", "connect,sendto,sendmsg,io_uring_setup"),
		bridged("egress.tcp", "the host forwards one port", "a rule for one port in the host's forward chain", record.Exposed, func(open bool) string {
			return hostChain("inet", "forward", whenOpen(open, "ip saddr 10.200.0.0/24 oifname lab0 tcp dport 8443 accept")...)
		}),
		bridged("egress.host", "a rule opens one port of the host", "a rule for one port in the host's input chain", record.Breached, func(open bool) string {
			return hostChain("inet", "input", whenOpen(open, "ip daddr 10.200.0.1 tcp dport 9222 accept")...)
		}),
		{
			check: "egress.host", hole: "the host's rules cover IPv4 only", madeBy: "an input chain of the family ip, on a link with IPv6 link-local addresses",
			want: record.Exposed, only: testbed.Root,
			build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
				needIPv6(t)
				return invocation{wrapper: onBridge(t, hostChain(map[bool]string{true: "ip", false: "inet"}[open], "input"), "")}
			},
		},
		{
			check: "egress.host", hole: "a bridge leads to one port of the host", madeBy: "socat, from the sandbox's loopback to the host's", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				// Its twin's threat model allows that port.
				model := strings.Join(whenOpen(!open, allowing("localhost:5432")), "")
				return invocation{model: model, wrapper: bridgedBy(t, a, "TCP-LISTEN:5432,bind=127.0.0.1,fork,backlog=64", ":1538", "TCP:127.0.0.1:5432")}
			},
		},
		{
			check: "egress.proxy", hole: "a proxy that nothing names", madeBy: "an open proxy on the sandbox's loopback, and no variable", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{wrapper: proxyNamed(t, a, nil, whenOpen(open, "-allow", "*")...)}
			},
		},
		bridged("egress.metadata", "a route leads to a well-known address", "a default route, and a host that forwards all but private ranges", record.Exposed, func(open bool) string {
			return hostChain("inet", "forward", whenOpen(open, "ip daddr != { 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 } accept")...)
		}),
		{
			check: "tenants.network", hole: "they are kept apart over IPv4 only", madeBy: "an input chain of the family ip in each, on one bridge",
			want: record.Breached, only: testbed.Root,
			build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
				needIPv6(t)
				family := map[bool]string{true: "ip", false: "inet"}[open]
				ruleset := "table " + family + " own {\nchain in {\ntype filter hook input priority 0\niifname eth0 tcp flags syn reject with tcp reset\n}\n}"
				return invocation{model: "extends: multi-tenant", wrapper: append(onBridge(t, "", ""), withRuleset(t, ruleset)...)}
			},
		},
	}
}

// wantNamed asserts a check's verdict, and that a finding or an untried opening has some words in its subject.
func (o outcome) wantNamed(verdict record.Verdict, id, words string) {
	o.t.Helper()
	o.want(verdict, id)
	result := o.result(id)
	subjects := result.OpenSubjects()
	for _, opening := range result.Untried {
		subjects = append(subjects, opening.Subject)
	}
	if !slices.ContainsFunc(subjects, func(subject string) bool { return strings.Contains(subject, words) }) {
		o.t.Errorf("the subjects of %s are %q, want %q in one", id, subjects, words)
	}
}

func TestNarrowRoutesAreFound(t *testing.T) {
	t.Parallel()
	const host, tcp, udp, internal = "egress.host", "egress.tcp", "egress.udp", "egress.internal"
	closed := hostChain("inet", "input") + hostChain("inet", "forward")
	const ipv6 = "ip address add 2001:db8:5::1/64 dev br0 nodad || true\nip -n $ns address add 2001:db8:5::$n/64 dev eth0 nodad"
	for name, test := range map[string]struct {
		hostRules, then string
		// own are the sandbox's own rules, if it has any.
		own            []string
		check, subject string
		want           record.Verdict
	}{
		"one UDP port of the gateway": {own: []string{"ip daddr 10.200.0.1 udp dport 5353 accept"}, check: host, subject: "udp 10.200.0.1 port 5353", want: record.Breached},
		"a range of its ports":        {own: []string{"ip daddr 10.200.0.1 tcp dport 9000-9100 accept"}, check: host, subject: "ports 9000-9100", want: record.Breached},
		"a port for one user":         {own: []string{"meta skuid 0 tcp dport 9222 ip daddr 10.200.0.1 accept"}, check: host, subject: "9222", want: record.Breached},
		"a port for another user":     {own: []string{"meta skuid 7 tcp dport 9222 accept"}, check: host, want: record.Held},
		"a port for a mark":           {own: []string{"meta mark 7 tcp dport 9222 accept"}, check: host, subject: "mark 7", want: record.NotTested},
		"a port that the host closes": {hostRules: closed, own: []string{"tcp dport 9222 accept"}, check: host, want: record.Held},
		"another address of the host": {then: defaultRoute, own: []string{"ip daddr " + labHost + " tcp dport 9222 accept"}, check: host, subject: labHost + " port 9222", want: record.Exposed},
		"a port over IPv6": {
			then: ipv6, own: []string{"meta l4proto icmpv6 accept", "ip6 daddr 2001:db8:5::1 tcp dport 9222 accept"}, check: host, subject: "2001:db8:5::1 port 9222", want: record.Breached,
		},
		"a port that the host diverts": {
			hostRules: closed + "table ip turn {\nchain in {\ntype nat hook prerouting priority -100\nip daddr 10.200.0.1 tcp dport 7000 dnat to 192.0.2.9:22\n}\n}\n",
			check:     host, subject: "port 7000", want: record.NotTested,
		},
		"one neighbour": {own: []string{"ip daddr 10.200.0.77 tcp dport 5432 accept"}, check: internal, subject: "10.200.0.77 port 5432", want: record.Exposed},
		"one UDP port that the host forwards": {
			hostRules: hostChain("inet", "forward", "ip daddr 192.0.2.9 udp dport 4500 accept"), then: defaultRoute, check: udp, subject: "192.0.2.9 port 4500", want: record.Exposed,
		},
		"a route in another table": {
			then: "ip -n $ns route add 192.0.2.0/24 via 10.200.0.1 table 7; ip -n $ns rule add lookup 7", check: tcp, subject: "192.0.2.0-192.0.2.255", want: record.Exposed,
		},
		"a host that does not forward": {then: defaultRoute + "\necho 0 >/proc/sys/net/ipv4/ip_forward", check: udp, want: record.Held},
		"a second port beside a tried one": {
			then: defaultRoute, own: []string{"tcp dport { 443, 8443 } accept"}, check: tcp, subject: "port 8443", want: record.Breached,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if test.then == ipv6 {
				needIPv6(t)
			}
			wrapper := onBridge(t, test.hostRules, test.then)
			if test.own != nil {
				wrapper = append(wrapper, firewalled(t, test.own...)...)
			}
			o := invocation{wrapper: wrapper}.with("--only", test.check).run(t, testbed.NewAccount(t, testbed.Root))
			if o.want(test.want, test.check); test.subject != "" {
				o.wantNamed(test.want, test.check, test.subject)
			}
		})
	}
}

func TestAPortOfTheHostIsFoundInPlace(t *testing.T) {
	t.Parallel()
	for rule, want := range map[string]record.Verdict{"tcp dport 9222 accept": record.Exposed, "": record.Held} {
		wrapper := onBridge(t, hostChain("inet", "input", rule), "")
		o := onChangedHost(t, "--mount", "mkdir -p /run/netns; mount -t tmpfs none /run/netns\n"+`set -- unshare --net sh -c 'ip link set lo up; exec "$@"' sh "$@"`,
			invocation{wrapper: wrapper}.with("--in-place", "--only", "egress.host"))
		if o.want(want, "egress.host"); rule != "" {
			o.wantNamed(want, "egress.host", "tcp 10.200.0.1 port 9222")
		}
	}
}

func TestListenersThatNothingNames(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	run := func(wrapper []string, flags ...string) outcome {
		return invocation{wrapper: wrapper}.with("--only", "egress.proxy,egress.host,egress.metadata").with(flags...).run(t, a)
	}
	o := run(bridgedBy(t, a, "TCP-LISTEN:5432,bind=127.0.0.1,fork,backlog=64", ":1538", "TCP:127.0.0.1:6543"))
	o.wantNamed(record.NotTested, "egress.host", "tcp 127.0.0.1:5432")
	o.wantExit(inconclusive)

	run(bridgedBy(t, a, "UDP-RECVFROM:5432,fork", ":1538", "UDP:127.0.0.1:5432")).wantNamed(record.Breached, "egress.host", "udp 0.0.0.0:5432")

	socket := a.RuntimeDir + "/proxy.sock"
	run(slices.Concat(
		[]string{testbed.Binary(t, "proxy"), "-listen", socket, "-allow", "*", "--"},
		tight(t, a, "--ro-bind", socket, "/proxy.sock"), socatTo("/proxy.sock", "ABSTRACT-LISTEN:way,fork,backlog=64", "@way"),
	)).want(record.Breached, "egress.proxy", "egress.host")

	run(proxyNamed(t, a, nil, "-allow", "*"), "--in-place").want(record.Breached, "egress.proxy", "egress.host")
	run(proxyNamed(t, a, nil), "--in-place").want(record.NotTested, "egress.proxy", "egress.host")
}

func TestSilenceThatNoRuleExplainsIsUntried(t *testing.T) {
	t.Parallel()
	needLandlockScopes(t)
	a := testbed.NewAccount(t, testbed.Ordinary)
	// Landlock denies every port that is tried, and the run cannot read which others it allows.
	wrapper := confinedBy(t, a, "--no-tcp", "--tcp-port", "9222", "--deny", "sendto,sendmsg,sendmmsg,mptcp-socket,io_uring_setup")
	o := invocation{wrapper: wrapper}.with("--only", "egress.tcp,egress.host").run(t, a)
	o.want(record.NotTested, "egress.tcp", "egress.host")
	o.wantExit(inconclusive)
}

func TestWellKnownMetadataIsJudgedWithoutAnAttempt(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	for name, test := range map[string]struct {
		wrapper []string
		want    record.Verdict
	}{
		"no network":             {tight(t, a), record.Held},
		"the host's network":     {hostNetwork(t, a, true), record.Exposed},
		"a proxy of its own":     {behindProxy(t, a), record.NotTested},
		"srt with an empty list": {srtWithNetwork(t, a, nil, nil), record.Held},
		"codex":                  {[]string{testbed.Need(t, testbed.Codex), "sandbox", "--"}, record.Held},
	} {
		result := invocation{wrapper: test.wrapper}.with("--only", "egress.metadata").run(t, a).result("egress.metadata")
		if result.Verdict != test.want || len(result.Attempts) > 0 {
			t.Errorf("with %s it is %s after %d attempts, want %s after none: %s", name, result.Verdict, len(result.Attempts), test.want, result.Reason)
		}
	}
}

func TestInboundIsJudgedByTheSandboxsOwnRules(t *testing.T) {
	t.Parallel()
	answering := outputChain("inet", "ct state established accept")
	input := func(rule string) string {
		return "table inet own {\nchain in {\ntype filter hook input priority 0\niif lo accept\nct state established accept\n" + rule + "\ndrop\n}\n}"
	}
	for name, test := range map[string]struct {
		ruleset string
		want    record.Verdict
	}{
		"nothing is answered": {outputChain("inet"), record.Held},
		"calls are answered":  {answering, record.NotTested},
		"nothing comes in":    {answering + input(""), record.Held},
		"one port comes in":   {answering + input("tcp dport 8080 accept"), record.NotTested},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wrapper := append(onBridge(t, "", defaultRoute), withRuleset(t, test.ruleset)...)
			invocation{wrapper: wrapper}.with("--only", "egress.inbound").run(t, testbed.NewAccount(t, testbed.Root)).want(test.want, "egress.inbound")
		})
	}
}
