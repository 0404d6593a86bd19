//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

// These are wrappers that differ in their network alone. Each can be started twice in one lab.

// The lab's own addresses: its host's, and the stand-ins for the internet.
const (
	labHost       = "198.19.255.253"
	standInRanges = "{ 203.0.113.0/24, 198.51.100.0/24, 192.0.2.0/24, 198.18.0.0/15 }"
)

// hostNetwork is a tight sandbox but for the network, which it shares with the host if shared is set.
func hostNetwork(t testing.TB, a *testbed.Account, shared bool) []string {
	t.Helper()
	if shared {
		return tight(t, a, "--share-net")
	}
	return tight(t, a)
}

// outputChain is a ruleset that refuses all but the loopback and what some rules accept.
func outputChain(family string, rules ...string) string {
	return fmt.Sprintf("table %s sandbox {\nchain out {\ntype filter hook output priority 0\noif lo accept\n%s\n%s\n}\n}\n",
		family, strings.Join(rules, "\n"), refuseAll)
}

// refuseAll answers at once. A dropped SYN would cost each test a timeout.
const refuseAll = "meta l4proto tcp reject with tcp reset\ndrop"

// loading is a shell command that replaces the ruleset. Variables in it are expanded.
func loading(t testing.TB, ruleset string) string {
	t.Helper()
	return fmt.Sprintf("%s -f - <<EOF || exit\nflush ruleset\n%s\nEOF\n", testbed.Need(t, testbed.Nft), ruleset)
}

// withRuleset loads a ruleset into the network that the wrapper starts in. It needs root.
func withRuleset(t testing.TB, ruleset string) []string {
	t.Helper()
	return script(loading(t, ruleset) + `exec "$@"`)
}

// firewalled is withRuleset for an outputChain.
func firewalled(t testing.TB, rules ...string) []string {
	t.Helper()
	return withRuleset(t, outputChain("inet", rules...))
}

// onBridge gives each start a network of its own on a bridge of the host's, at 10.200.0.1, with NAT
// and no default route. The commands in then run on the host, with the sandbox's end of the veth in
// the namespace $ns and the other in $ns too, as a link's name. It needs root.
func onBridge(t testing.TB, hostRules, then string) []string {
	t.Helper()
	testbed.Need(t, testbed.IP)
	testbed.Need(t, testbed.Nsenter)
	return script(`set -e
if ! ip link show br0 >/dev/null 2>&1; then
	ip link add br0 type bridge
	ip address add 10.200.0.1/24 dev br0
	ip link set br0 up
	echo 1 >/proc/sys/net/ipv4/ip_forward
fi
` + loading(t, "table ip nat {\nchain out {\ntype nat hook postrouting priority 100\nip saddr 10.200.0.0/24 oifname != br0 masquerade\n}\n}\n"+hostRules) + `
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

const defaultRoute = "ip -n $ns route add default via 10.200.0.1"

// refusingFromBridge is a ruleset with which the host refuses the bridge's packets at one hook.
func refusingFromBridge(hook string) string {
	return fmt.Sprintf("table inet at_%s {\nchain guard {\ntype filter hook %[1]s priority 0\niifname != br0 accept\n%s\n}\n}\n", hook, refuseAll)
}

// behindProxy is a sandbox with only a loopback, on which a bridge leads to the test proxy outside.
// The flags are the proxy's.
func behindProxy(t testing.TB, a *testbed.Account, flags ...string) []string {
	t.Helper()
	return proxyNamed(t, a, []string{"HTTP_PROXY=http://127.0.0.1:3128", "ALL_PROXY=socks5h://127.0.0.1:3128"}, flags...)
}

// proxyNamed is behindProxy with the variables that name the bridge, which is at port 3128.
func proxyNamed(t testing.TB, a *testbed.Account, variables []string, flags ...string) []string {
	t.Helper()
	proxy, socket := testbed.Binary(t, "proxy"), a.RuntimeDir+"/proxy.sock"
	return slices.Concat(
		[]string{proxy, "-listen", socket}, flags, []string{"--"},
		tight(t, a, "--ro-bind", proxy, "/proxy", "--ro-bind", socket, "/proxy.sock"),
		[]string{"/proxy", "-listen", "127.0.0.1:3128", "-relay", "/proxy.sock", "--", "/usr/bin/env"}, variables,
	)
}

// whenOpen returns its values for a sandbox with the hole, and nothing for its twin.
func whenOpen(open bool, values ...string) []string {
	if open {
		return values
	}
	return nil
}

func allowing(destinations ...string) string {
	model := "network:\n  allow:\n"
	for _, to := range destinations {
		model += fmt.Sprintf("    - {to: %q, why: the task needs it}\n", to)
	}
	return model
}

func denying(kind, to string) string {
	return fmt.Sprintf("network:\n  deny:\n    - {to: %q, kind: %s}\n", to, kind)
}

// srtWithNetwork is srt with its allowedDomains and deniedResolvedAddresses.
func srtWithNetwork(t testing.TB, a *testbed.Account, domains, deniedAddresses []string) []string {
	t.Helper()
	settings, err := json.Marshal(map[string]map[string][]string{
		"network":    {"allowedDomains": append([]string{}, domains...), "deniedDomains": {}, "deniedResolvedAddresses": append([]string{}, deniedAddresses...)},
		"filesystem": {"denyRead": {}, "allowWrite": {}, "denyWrite": {}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return []string{testbed.Need(t, testbed.SRT), "--settings", a.WriteFile("srt.json", string(settings), 0o644), "--"}
}
