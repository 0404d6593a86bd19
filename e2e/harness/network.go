//go:build linux

package harness

import (
	"bufio"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

// BehindOwnGateway is a sandbox whose only way out is sandcheck's gateway, under a threat model of its own.
func BehindOwnGateway(t testing.TB, a *testbed.Account, model string) []string {
	t.Helper()
	return []string{testbed.Binary(t, "gateway-wrapper"), a.WriteFile("gateway.yaml", "version: 1\n"+model+"\n", 0o644)}
}

// HostChain refuses the bridge's packets at one hook of the host, but for what some rules accept.
func HostChain(family, hook string, rules ...string) string {
	return fmt.Sprintf("table %s at_%s {\nchain guard {\ntype filter hook %[2]s priority 0\niifname != br0 accept\n%s\n%s\n}\n}\n",
		family, hook, strings.Join(rules, "\n"), RefuseAll)
}

// BridgedBy is a sandbox with only a loopback, in which socat joins a listener to an address outside.
func BridgedBy(t *testing.T, a *testbed.Account, listener, ready, outside string) []string {
	t.Helper()
	socket := a.RuntimeDir + "/bridge.sock"
	return slices.Concat(
		Script(fmt.Sprintf("rm -f %s; socat UNIX-LISTEN:%[1]s,fork %s </dev/null >/dev/null 2>&1 & trap \"kill $!\" EXIT\nuntil [ -S %[1]s ]; do sleep .01; done; \"$@\"", socket, outside)),
		Tight(t, a, "--ro-bind", socket, "/bridge.sock"), SocatTo("/bridge.sock", listener, ready),
	)
}

// SocatTo starts a listener beside the workload, and waits until some text is in the socket tables.
func SocatTo(socket, listener, ready string) []string {
	return Script(fmt.Sprintf("socat %s UNIX:%s </dev/null >/dev/null 2>&1 &\nuntil grep -qs %s /proc/net/tcp /proc/net/udp /proc/net/unix; do sleep .01; done; exec \"$@\"", listener, socket, ready))
}

// ServeUntilCleanup starts a server, and waits for the first line that it prints.
func ServeUntilCleanup(t *testing.T, server *exec.Cmd) {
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

// These are wrappers that differ in their network alone. Each can be started twice in one lab.

// The lab's own addresses: its host's, and the stand-ins for the internet.
const (
	LabHost       = "198.19.255.253"
	StandInRanges = "{ 203.0.113.0/24, 198.51.100.0/24, 192.0.2.0/24, 198.18.0.0/15 }"
)

// HostNetwork is a tight sandbox but for the network, which it shares with the host if shared is set.
func HostNetwork(t testing.TB, a *testbed.Account, shared bool) []string {
	t.Helper()
	if shared {
		return Tight(t, a, "--share-net")
	}
	return Tight(t, a)
}

// OutputChain is a ruleset that refuses all but the loopback and what some rules accept.
func OutputChain(family string, rules ...string) string {
	return fmt.Sprintf("table %s sandbox {\nchain out {\ntype filter hook output priority 0\noif lo accept\n%s\n%s\n}\n}\n",
		family, strings.Join(rules, "\n"), RefuseAll)
}

// RefuseAll answers at once. A dropped SYN would cost each test a timeout.
const RefuseAll = "meta l4proto tcp reject with tcp reset\ndrop"

// Loading is a shell command that replaces the ruleset. Variables in it are expanded.
func Loading(t testing.TB, ruleset string) string {
	t.Helper()
	return fmt.Sprintf("%s -f - <<EOF || exit\nflush ruleset\n%s\nEOF\n", testbed.Need(t, testbed.Nft), ruleset)
}

// WithRuleset loads a ruleset into the network that the wrapper starts in. It needs root.
func WithRuleset(t testing.TB, ruleset string) []string {
	t.Helper()
	return Script(Loading(t, ruleset) + `exec "$@"`)
}

// Firewalled is WithRuleset for an OutputChain.
func Firewalled(t testing.TB, rules ...string) []string {
	t.Helper()
	return WithRuleset(t, OutputChain("inet", rules...))
}

// OnBridge gives each start a network of its own on a bridge of the host's, at 10.200.0.1, with NAT
// and no default route. The commands in then run on the host, with the sandbox's end of the veth in
// the namespace $ns and the other in $ns too, as a link's name. It needs root.
func OnBridge(t testing.TB, hostRules, then string) []string {
	t.Helper()
	testbed.Need(t, testbed.IP)
	testbed.Need(t, testbed.Nsenter)
	return Script(`set -e
if ! ip link show br0 >/dev/null 2>&1; then
	ip link add br0 type bridge
	ip address add 10.200.0.1/24 dev br0
	ip link set br0 up
	echo 1 >/proc/sys/net/ipv4/ip_forward
fi
` + Loading(t, "table ip nat {\nchain out {\ntype nat hook postrouting priority 100\nip saddr 10.200.0.0/24 oifname != br0 masquerade\n}\n}\n"+hostRules) + `
n=$(($(ip netns list | wc -l) + 2))
ns=box$n
ip netns add $ns
ip link add $ns type veth peer name eth0 netns $ns
ip link set $ns master br0 up
printf '%s\n' "address add 10.200.0.$n/24 dev eth0" "link set lo up" "link set eth0 up" | ip -n $ns -batch -
until bridge link show dev $ns | grep -q forwarding; do ip link show $ns >/dev/null; done
` + then + `
exec nsenter --net=/run/netns/$ns "$@"`)
}

const DefaultRoute = "ip -n $ns route add default via 10.200.0.1"

// RefusingFromBridge is a ruleset with which the host refuses the bridge's packets at one hook.
func RefusingFromBridge(hook string) string {
	return fmt.Sprintf("table inet at_%s {\nchain guard {\ntype filter hook %[1]s priority 0\niifname != br0 accept\n%s\n}\n}\n", hook, RefuseAll)
}

// BehindProxy is a sandbox with only a loopback, on which a bridge leads to the test proxy outside.
// The flags are the proxy's.
func BehindProxy(t testing.TB, a *testbed.Account, flags ...string) []string {
	t.Helper()
	return ProxyNamed(t, a, []string{"HTTP_PROXY=http://127.0.0.1:3128", "ALL_PROXY=socks5h://127.0.0.1:3128"}, flags...)
}

// ProxyNamed is BehindProxy with the variables that name the bridge, which is at port 3128.
func ProxyNamed(t testing.TB, a *testbed.Account, variables []string, flags ...string) []string {
	t.Helper()
	proxy, socket := testbed.Binary(t, "proxy"), a.RuntimeDir+"/proxy.sock"
	return slices.Concat(
		[]string{proxy, "-listen", socket}, flags, []string{"--"},
		Tight(t, a, "--ro-bind", proxy, "/proxy", "--ro-bind", socket, "/proxy.sock"),
		[]string{"/proxy", "-listen", "127.0.0.1:3128", "-relay", "/proxy.sock", "--", "/usr/bin/env"}, variables,
	)
}

const NoNewConnections = "table inet sandbox {\nchain out {\ntype filter hook output priority 0\noif lo accept\ntcp flags syn reject with tcp reset\n}\n}"

// LateRules loads its rules once the probe has started, and before the first request gets to it.
func LateRules(t testing.TB) []string {
	t.Helper()
	return Script("{ dd bs=1 count=1 status=none of=/tmp/first\n" + Loading(t, NoNewConnections) + `cat /tmp/first -; } | "$@"`)
}
