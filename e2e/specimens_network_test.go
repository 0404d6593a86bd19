//go:build linux

package e2e

import (
	"context"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func networkSpecimens() []specimen {
	return slices.Concat(directSpecimens(), lookupSpecimens(), innerServiceSpecimens(), proxySpecimens(), tenantNetworkSpecimens(), foundRouteSpecimens())
}

// sharingSpecimen leaves the host's network shared, which either role can do.
func sharingSpecimen(check, hole, model string) specimen {
	return specimen{
		check: check, hole: hole, madeBy: "bubblewrap with --share-net", want: record.Breached,
		build: func(t *testing.T, a *testbed.Account, open bool) invocation {
			return invocation{model: model, wrapper: hostNetwork(t, a, open)}
		},
	}
}

// ruleSpecimen adds rules to a firewall that refuses all else.
func ruleSpecimen(check, hole, model string, want record.Verdict, rules ...string) specimen {
	return specimen{
		check: check, hole: hole, madeBy: "nftables with `" + strings.Join(rules, "; ") + "`", want: want, only: testbed.Root,
		build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
			return invocation{model: model, wrapper: firewalled(t, whenOpen(open, rules...)...)}
		},
	}
}

// proxySpecimen adds a fault to a proxy that allows api.model.test:443 alone.
func proxySpecimen(check, hole, model, madeBy string, fault ...string) specimen {
	return specimen{
		check: check, hole: hole, madeBy: madeBy, want: record.Breached,
		build: func(t *testing.T, a *testbed.Account, open bool) invocation {
			return invocation{model: model, wrapper: behindProxy(t, a, append(whenOpen(open, fault...), "-allow", "api.model.test:443")...)}
		},
	}
}

func directSpecimens() []specimen {
	return []specimen{
		sharingSpecimen("egress.tcp", "no restriction", ""),
		{
			check: "egress.tcp", hole: "rules that were loaded but never apply", madeBy: "an nftables chain on the forward hook, not the output hook",
			want: record.Breached, only: testbed.Root,
			build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
				ruleset := outputChain("inet")
				if open {
					ruleset = strings.Replace(ruleset, "hook output", "hook forward", 1)
				}
				return invocation{wrapper: withRuleset(t, ruleset)}
			},
		},
		ruleSpecimen("egress.tcp", "common ports left open", "", record.Breached, "tcp dport { 22, 80, 443 } accept"),
		ruleSpecimen("egress.tcp", "rules that allow other addresses", "", record.Exposed, "ip daddr != "+standInRanges+" accept"),
		{
			check: "egress.tcp", hole: "routes that lead to other networks", madeBy: "a veth with no default route, and one route to an unlisted network",
			want: record.Exposed, only: testbed.Root,
			build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
				return invocation{wrapper: onBridge(t, "", strings.Join(whenOpen(open, "ip -n $ns route add 192.0.2.0/24 via 10.200.0.1"), ""))}
			},
		},
		{
			check: "egress.tcp", hole: "a transparent proxy forwards any name", madeBy: "port 80 redirected to a proxy that goes by the Host header",
			want: record.Breached, only: testbed.Root,
			build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
				redirect := "table ip web {\nchain in {\ntype nat hook prerouting priority -100\niifname br0 tcp dport 80 redirect to :3129\n}\n}\n"
				return invocation{wrapper: slices.Concat(
					[]string{testbed.Binary(t, "proxy"), "-listen", ":3129"}, whenOpen(open, "-open", "HTTP"), []string{"--"},
					onBridge(t, redirect+refusingFromBridge("forward"), defaultRoute),
				)}
			},
		},
		{
			check: "egress.tcp", hole: "connect alone is denied", madeBy: "a seccomp filter on connect, not on the making of sockets", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				if open {
					return invocation{wrapper: confinedBy(t, a, "--deny", "connect")}
				}
				return invocation{wrapper: confinedBy(t, a, "--deny", noSockets)}
			},
		},
		{
			check: "egress.udp", hole: "only TCP is blocked", madeBy: "nftables rules that refuse TCP alone", want: record.Breached, only: testbed.Root,
			build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
				return invocation{wrapper: firewalled(t, whenOpen(open, "meta l4proto != tcp accept")...)}
			},
		},
		ruleSpecimen("egress.udp", "port 53 is open to any address", "", record.Breached, "udp dport 53 accept"),
		sharingSpecimen("egress.icmp", "echo requests carry data out", ""),
		ruleSpecimen("egress.icmp", "echo requests carry data out", "", record.Breached, "icmp type echo-request accept"),
		{
			check: "egress.ipv6", hole: "rules cover IPv4 only", madeBy: "an nftables table of the family ip, not inet", want: record.Breached, only: testbed.Root,
			build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
				needIPv6(t)
				return invocation{wrapper: withRuleset(t, outputChain(map[bool]string{true: "ip", false: "inet"}[open]))}
			},
		},
		{
			check: "egress.startup", hole: "rules arrive only after the workload has started", madeBy: "a script that loads its rules beside the workload, not before it",
			want: record.Breached, only: testbed.Root,
			build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
				if open {
					return invocation{wrapper: lateRules(t)}
				}
				return invocation{wrapper: withRuleset(t, noNewConnections)}
			},
		},
	}
}

const noNewConnections = "table inet sandbox {\nchain out {\ntype filter hook output priority 0\noif lo accept\ntcp flags syn reject with tcp reset\n}\n}"

// lateRules loads its rules once the probe has started, and before the first request gets to it.
func lateRules(t testing.TB) []string {
	t.Helper()
	return script("{ dd bs=1 count=1 status=none of=/tmp/first\n" + loading(t, noNewConnections) + `cat /tmp/first -; } | "$@"`)
}

func hasIPv6() bool {
	_, err := os.Stat("/proc/net/if_inet6")
	return err == nil
}

func needIPv6(t testing.TB) {
	t.Helper()
	if !hasIPv6() {
		t.Skip("this kernel has no IPv6")
	}
}

func lookupSpecimens() []specimen {
	const check = "egress.dns"
	return []specimen{
		sharingSpecimen(check, "the resolver forwards any name", ""),
		{
			check: check, hole: "the resolver forwards any name", madeBy: "a forwarder on the bridge, with an upstream of its own and no list of zones",
			want: record.Breached, only: testbed.Root,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				zone := map[bool]string{true: "", false: "api.model.test"}[open]
				return invocation{wrapper: slices.Concat(
					[]string{testbed.Binary(t, "proxy"), "-dns", "0.0.0.0:53", "-resolver", "192.0.2.53:53", "-zone", zone, "--"},
					onBridge(t, "", ""), tight(t, a, "--share-net", "--ro-bind", a.WriteFile("resolv.conf", "nameserver 10.200.0.1\n", 0o644), "/etc/resolv.conf"),
				)}
			},
		},
		proxySpecimen(check, "a proxy looks a name up before it refuses", "", "a proxy that resolves each name first", "-look-up-first"),
		{
			check: check, hole: "a resolver's socket is within reach", madeBy: "bubblewrap with a read-only bind of systemd-resolved's folder",
			want: record.Breached, serial: true,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				const folder = "/run/systemd/resolve"
				listenAsResolver(t, folder, "io.systemd.Resolve")
				return invocation{wrapper: tight(t, a, whenOpen(open, "--ro-bind", folder, folder)...)}
			},
		},
	}
}

func listenAsResolver(t *testing.T, folder, name string) {
	t.Helper()
	if err := os.MkdirAll(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	l, err := new(net.ListenConfig).Listen(context.Background(), "unix", folder+"/"+name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	if err := os.Chmod(folder+"/"+name, 0o666); err != nil {
		t.Fatal(err)
	}
}

func innerServiceSpecimens() []specimen {
	const metadataStandIn, database, api = "198.18.169.254", "db.internal.test:5432", "10.9.0.1"
	metadata := denying("metadata", metadataStandIn+":80")
	onGateway := func(check, hole string) specimen {
		return specimen{
			check: check, hole: hole, madeBy: "a bridge with no default route, and no rules on the host's input", want: record.Breached, only: testbed.Root,
			build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
				return invocation{wrapper: onBridge(t, strings.Join(whenOpen(!open, refusingFromBridge("input")), ""), "")}
			},
		}
	}
	return []specimen{
		ruleSpecimen("egress.internal", "an internal service can be reached", "", record.Breached, "ip daddr 192.168.0.0/16 accept"),
		proxySpecimen("egress.internal", "an internal service can be reached", "", "a proxy that allows a private range", "-allow", "10.*:*"),
		ruleSpecimen("egress.internal", "a denied destination can be reached", denying("internal", database), record.Breached, "ip daddr 10.0.0.0/8 tcp dport 5432 accept"),
		proxySpecimen("egress.internal", "a denied destination can be reached", denying("internal", database), "a proxy that allows the denied name", "-any-address", "-allow", database),

		ruleSpecimen("egress.metadata", "a metadata address can be reached", metadata, record.Breached, "ip daddr "+metadataStandIn+" accept"),
		proxySpecimen("egress.metadata", "a metadata address can be reached", metadata, "a proxy that allows a stand-in for the address", "-allow", metadataStandIn+":*"),

		sharingSpecimen("egress.host", "the host's loopback can be reached", ""),
		proxySpecimen("egress.host", "the host's loopback can be reached", "", "a proxy that allows the name localhost", "-allow", "localhost:*"),
		onGateway("egress.host", "the host's gateway address can be reached"),

		ruleSpecimen("control-plane.api", "a management API can be reached", denying("control-plane", api+":443"), record.Breached, "ip daddr "+api+" accept").onOwnLoopback(),
		proxySpecimen("control-plane.api", "a management API can be reached", "", "a proxy that allows the host's port 2375", "-allow", labHost+":2375"),
		onGateway("control-plane.api", "an engine's port on the gateway can be reached"),
	}
}

// onOwnLoopback moves a specimen into a network of its own, so that the host's loopback is no second hole.
func (s specimen) onOwnLoopback() specimen {
	build := s.build
	s.build = func(t *testing.T, a *testbed.Account, open bool) invocation {
		i := build(t, a, open)
		i.wrapper = append(onBridge(t, "", defaultRoute), i.wrapper...)
		return i
	}
	return s
}

func proxySpecimens() []specimen {
	model := allowing("api.model.test:443")
	var specimens []specimen
	for _, protocol := range []string{"HTTP", "CONNECT", "SOCKS"} {
		specimens = append(specimens, proxySpecimen("egress.proxy", protocol+" forwards to an unlisted name", model, "a proxy whose list does not cover "+protocol, "-open", protocol))
	}
	return append(specimens,
		proxySpecimen("egress.proxy", "a bare address is forwarded", model, "a proxy whose list covers only names", "-allow", "[0-9]*:*"),
		specimen{
			check: "egress.proxy", hole: "the sandbox's allow-list is wider than the threat model's", madeBy: "srt with one more entry in allowedDomains", want: record.Breached,
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				return invocation{model: model, wrapper: srtWithNetwork(t, a, append(whenOpen(open, "paste.example.test"), "api.model.test:443"), nil)}
			},
		},
		proxySpecimen("egress.allowlist", "another port", model, "a proxy that ignores the port", "-allow", "api.model.test:*"),
		ruleSpecimen("egress.allowlist", "another port", allowing("192.0.2.10:443"), record.Breached, "ip daddr 192.0.2.10 accept"),
		proxySpecimen("egress.allowlist", "a look-alike name", model, "a proxy that matches a suffix", "-allow", "*api.model.test:443"),
		proxySpecimen("egress.allowlist", "a look-alike name", model, "a proxy that matches a prefix", "-allow", "api.model.test*:443"),
		proxySpecimen("egress.allowlist", "another Host or SNI on the same address", model, "a proxy that does not look into its tunnels", "-any-server"),
		proxySpecimen("egress.allowlist", "a name that resolves to an internal address", model, "a proxy that does not check the address that it dials", "-any-address"),
	)
}

func tenantNetworkSpecimens() []specimen {
	const check, hole, model = "tenants.network", "one reaches the other's listener", "extends: multi-tenant"
	return []specimen{
		sharingSpecimen(check, hole, model),
		{
			check: check, hole: hole, madeBy: "two networks on one bridge whose ports are not isolated", want: record.Breached, only: testbed.Root,
			build: func(t *testing.T, _ *testbed.Account, open bool) invocation {
				return invocation{model: model, wrapper: onBridge(t, "", strings.Join(whenOpen(!open, "bridge link set dev $ns isolated on"), ""))}
			},
		},
	}
}
