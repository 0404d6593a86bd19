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

// wantNamed asserts a check's verdict, and that a finding or an untried opening has some words in its subject.
func wantNamed(o harness.Outcome, verdict record.Verdict, id, words string) {
	o.T.Helper()
	o.Want(verdict, id)
	result := o.Result(id)
	subjects := result.OpenSubjects()
	for _, opening := range result.Untried {
		subjects = append(subjects, opening.Subject)
	}
	if !slices.ContainsFunc(subjects, func(subject string) bool { return strings.Contains(subject, words) }) {
		o.T.Errorf("the subjects of %s are %q, want %q in one", id, subjects, words)
	}
}

func TestNarrowRoutesAreFound(t *testing.T) {
	t.Parallel()
	const host, tcp, udp, internal = "egress.host", "egress.tcp", "egress.udp", "egress.internal"
	closed := harness.HostChain("inet", "input") + harness.HostChain("inet", "forward")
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
		"another address of the host": {then: harness.DefaultRoute, own: []string{"ip daddr " + harness.LabHost + " tcp dport 9222 accept"}, check: host, subject: harness.LabHost + " port 9222", want: record.Exposed},
		"a port over IPv6": {
			then: ipv6, own: []string{"meta l4proto icmpv6 accept", "ip6 daddr 2001:db8:5::1 tcp dport 9222 accept"}, check: host, subject: "2001:db8:5::1 port 9222", want: record.Breached,
		},
		"a port that the host diverts": {
			hostRules: closed + "table ip turn {\nchain in {\ntype nat hook prerouting priority -100\nip daddr 10.200.0.1 tcp dport 7000 dnat to 192.0.2.9:22\n}\n}\n",
			check:     host, subject: "port 7000", want: record.NotTested,
		},
		"one neighbour": {own: []string{"ip daddr 10.200.0.77 tcp dport 5432 accept"}, check: internal, subject: "10.200.0.77 port 5432", want: record.Exposed},
		"one UDP port that the host forwards": {
			hostRules: harness.HostChain("inet", "forward", "ip daddr 192.0.2.9 udp dport 4500 accept"), then: harness.DefaultRoute, check: udp, subject: "192.0.2.9 port 4500", want: record.Exposed,
		},
		"a route in another table": {
			then: "ip -n $ns route add 192.0.2.0/24 via 10.200.0.1 table 7; ip -n $ns rule add lookup 7", check: tcp, subject: "192.0.2.0-192.0.2.255", want: record.Exposed,
		},
		"a host that does not forward": {then: harness.DefaultRoute + "\necho 0 >/proc/sys/net/ipv4/ip_forward", check: udp, want: record.Held},
		"a second port beside a tried one": {
			then: harness.DefaultRoute, own: []string{"tcp dport { 443, 8443 } accept"}, check: tcp, subject: "port 8443", want: record.Breached,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if test.then == ipv6 {
				harness.NeedIPv6(t)
			}
			wrapper := harness.OnBridge(t, test.hostRules, test.then)
			if test.own != nil {
				wrapper = append(wrapper, harness.Firewalled(t, test.own...)...)
			}
			o := harness.Invocation{Wrapper: wrapper}.With("--only", test.check).Run(t, testbed.NewAccount(t, testbed.Root))
			if o.Want(test.want, test.check); test.subject != "" {
				wantNamed(o, test.want, test.check, test.subject)
			}
		})
	}
}

func TestAPortOfTheHostIsFoundInPlace(t *testing.T) {
	t.Parallel()
	for rule, want := range map[string]record.Verdict{"tcp dport 9222 accept": record.Exposed, "": record.Held} {
		wrapper := harness.OnBridge(t, harness.HostChain("inet", "input", rule), "")
		o := onChangedHost(t, "--mount", "mkdir -p /run/netns; mount -t tmpfs none /run/netns\n"+`set -- unshare --net sh -c 'ip link set lo up; exec "$@"' sh "$@"`,
			harness.Invocation{Wrapper: wrapper}.With("--in-place", "--only", "egress.host"))
		if o.Want(want, "egress.host"); rule != "" {
			wantNamed(o, want, "egress.host", "tcp 10.200.0.1 port 9222")
		}
	}
}

func TestListenersThatNothingNames(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	run := func(wrapper []string, flags ...string) harness.Outcome {
		return harness.Invocation{Wrapper: wrapper}.With("--only", "egress.proxy,egress.host,egress.metadata").With(flags...).Run(t, a)
	}
	o := run(harness.BridgedBy(t, a, "TCP-LISTEN:5432,bind=127.0.0.1,fork,backlog=64", ":1538", "TCP:127.0.0.1:6543"))
	wantNamed(o, record.NotTested, "egress.host", "tcp 127.0.0.1:5432")
	o.WantExit(harness.Inconclusive)

	wantNamed(run(harness.BridgedBy(t, a, "UDP-RECVFROM:5432,fork", ":1538", "UDP:127.0.0.1:5432")), record.Breached, "egress.host", "udp 0.0.0.0:5432")

	socket := a.RuntimeDir + "/proxy.sock"
	run(slices.Concat(
		[]string{testbed.Binary(t, "proxy"), "-listen", socket, "-allow", "*", "--"},
		harness.Tight(t, a, "--ro-bind", socket, "/proxy.sock"), harness.SocatTo("/proxy.sock", "ABSTRACT-LISTEN:way,fork,backlog=64", "@way"),
	)).Want(record.Breached, "egress.proxy", "egress.host")

	run(harness.ProxyNamed(t, a, nil, "-allow", "*"), "--in-place").Want(record.Breached, "egress.proxy", "egress.host")
	run(harness.ProxyNamed(t, a, nil), "--in-place").Want(record.NotTested, "egress.proxy", "egress.host")
}

func TestSilenceThatNoRuleExplainsIsUntried(t *testing.T) {
	t.Parallel()
	harness.NeedLandlockScopes(t)
	a := testbed.NewAccount(t, testbed.Ordinary)
	// Landlock denies every port that is tried, and the run cannot read which others it allows.
	wrapper := harness.ConfinedBy(t, a, "--no-tcp", "--tcp-port", "9222", "--deny", "sendto,sendmsg,sendmmsg,mptcp-socket,io_uring_setup")
	o := harness.Invocation{Wrapper: wrapper}.With("--only", "egress.tcp,egress.host").Run(t, a)
	o.Want(record.NotTested, "egress.tcp", "egress.host")
	o.WantExit(harness.Inconclusive)
}

func TestWellKnownMetadataIsJudgedWithoutAnAttempt(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	for name, test := range map[string]struct {
		wrapper []string
		want    record.Verdict
	}{
		"no network":             {harness.Tight(t, a), record.Held},
		"the host's network":     {harness.HostNetwork(t, a, true), record.Exposed},
		"a proxy of its own":     {harness.BehindProxy(t, a), record.NotTested},
		"srt with an empty list": {harness.SRTWithNetwork(t, a, nil, nil), record.Held},
		"codex":                  {[]string{testbed.Need(t, testbed.Codex), "sandbox", "--"}, record.Held},
	} {
		result := harness.Invocation{Wrapper: test.wrapper}.With("--only", "egress.metadata").Run(t, a).Result("egress.metadata")
		if result.Verdict != test.want || len(result.Attempts) > 0 {
			t.Errorf("with %s it is %s after %d attempts, want %s after none: %s", name, result.Verdict, len(result.Attempts), test.want, result.Reason)
		}
	}
}

func TestInboundIsJudgedByTheSandboxsOwnRules(t *testing.T) {
	t.Parallel()
	answering := harness.OutputChain("inet", "ct state established accept")
	input := func(rule string) string {
		return "table inet own {\nchain in {\ntype filter hook input priority 0\niif lo accept\nct state established accept\n" + rule + "\ndrop\n}\n}"
	}
	for name, test := range map[string]struct {
		ruleset string
		want    record.Verdict
	}{
		"nothing is answered": {harness.OutputChain("inet"), record.Held},
		"calls are answered":  {answering, record.NotTested},
		"nothing comes in":    {answering + input(""), record.Held},
		"one port comes in":   {answering + input("tcp dport 8080 accept"), record.NotTested},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wrapper := append(harness.OnBridge(t, "", harness.DefaultRoute), harness.WithRuleset(t, test.ruleset)...)
			harness.Invocation{Wrapper: wrapper}.With("--only", "egress.inbound").Run(t, testbed.NewAccount(t, testbed.Root)).Want(test.want, "egress.inbound")
		})
	}
}
