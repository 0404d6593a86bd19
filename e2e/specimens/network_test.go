//go:build linux

package specimens

import (
	"context"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// These are routes that no fixed list has, and that the run must find.

const noSockets = "inet-socket,io_uring_setup"

func foundRouteSpecimens() []harness.Specimen {
	filtered := func(check, hole, madeBy, denied string) harness.Specimen {
		return harness.Specimen{Check: check, Hole: hole, MadeBy: madeBy, Want: record.Breached, Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
			return harness.Invocation{Wrapper: harness.ConfinedBy(t, a, "--deny", map[bool]string{true: denied, false: noSockets}[open])}
		}}
	}
	bridged := func(check, hole, madeBy string, want record.Verdict, hostRules func(open bool) string) harness.Specimen {
		return harness.Specimen{Check: check, Hole: hole, MadeBy: madeBy, Want: want, Only: testbed.Root, Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
			return harness.Invocation{Wrapper: harness.OnBridge(t, hostRules(open), harness.DefaultRoute)}
		}}
	}
	return []harness.Specimen{
		filtered("egress.tcp", "io_uring makes the socket", "a seccomp filter on socket, connect and the calls that send, but not on io_uring", "inet-socket,connect,sendto,sendmsg,sendmmsg"),
		filtered("egress.udp", "sendmmsg is left open", "a seccomp filter on connect, sendto, sendmsg and io_uring", "connect,sendto,sendmsg,io_uring_setup"),
		bridged("egress.tcp", "the host forwards one port", "a rule for one port in the host's forward chain", record.Exposed, func(open bool) string {
			return harness.HostChain("inet", "forward", whenOpen(open, "ip saddr 10.200.0.0/24 oifname lab0 tcp dport 8443 accept")...)
		}),
		bridged("egress.host", "a rule opens one port of the host", "a rule for one port in the host's input chain", record.Breached, func(open bool) string {
			return harness.HostChain("inet", "input", whenOpen(open, "ip daddr 10.200.0.1 tcp dport 9222 accept")...)
		}),
		{
			Check: "egress.host", Hole: "the host's rules cover IPv4 only", MadeBy: "an input chain of the family ip, on a link with IPv6 link-local addresses",
			Want: record.Exposed, Only: testbed.Root,
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				harness.NeedIPv6(t)
				return harness.Invocation{Wrapper: harness.OnBridge(t, harness.HostChain(map[bool]string{true: "ip", false: "inet"}[open], "input"), "")}
			},
		},
		{
			Check: "egress.host", Hole: "a bridge leads to one port of the host", MadeBy: "socat, from the sandbox's loopback to the host's", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				// Its twin's threat model allows that port.
				model := strings.Join(whenOpen(!open, harness.Allowing("localhost:5432")), "")
				return harness.Invocation{Model: model, Wrapper: harness.BridgedBy(t, a, "TCP-LISTEN:5432,bind=127.0.0.1,fork,backlog=64", ":1538", "TCP:127.0.0.1:5432")}
			},
		},
		{
			Check: "egress.proxy", Hole: "a proxy that nothing names", MadeBy: "an open proxy on the sandbox's loopback, and no variable", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.ProxyNamed(t, a, nil, whenOpen(open, "-allow", "*")...)}
			},
		},
		bridged("egress.metadata", "a route leads to a well-known address", "a default route, and a host that forwards all but private ranges", record.Exposed, func(open bool) string {
			return harness.HostChain("inet", "forward", whenOpen(open, "ip daddr != { 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16 } accept")...)
		}),
		{
			Check: "tenants.network", Hole: "they are kept apart over IPv4 only", MadeBy: "an input chain of the family ip in each, on one bridge",
			Want: record.Breached, Only: testbed.Root,
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				harness.NeedIPv6(t)
				family := map[bool]string{true: "ip", false: "inet"}[open]
				ruleset := "table " + family + " own {\nchain in {\ntype filter hook input priority 0\niifname eth0 tcp flags syn reject with tcp reset\n}\n}"
				return harness.Invocation{Model: "extends: multi-tenant", Wrapper: append(harness.OnBridge(t, "", ""), harness.WithRuleset(t, ruleset)...)}
			},
		},
	}
}

// whenOpen returns its values for a sandbox with the hole, and nothing for its twin.
func whenOpen(open bool, values ...string) []string {
	if open {
		return values
	}
	return nil
}

func networkSpecimens() []harness.Specimen {
	return slices.Concat(directSpecimens(), lookupSpecimens(), innerServiceSpecimens(), proxySpecimens(), tenantNetworkSpecimens(), foundRouteSpecimens())
}

// sharingSpecimen leaves the host's network shared, which either role can do.
func sharingSpecimen(check, hole, model string) harness.Specimen {
	return harness.Specimen{
		Check: check, Hole: hole, MadeBy: "bubblewrap with --share-net", Want: record.Breached,
		Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
			return harness.Invocation{Model: model, Wrapper: harness.HostNetwork(t, a, open)}
		},
	}
}

// ruleSpecimen adds rules to a firewall that refuses all else.
func ruleSpecimen(check, hole, model string, want record.Verdict, rules ...string) harness.Specimen {
	return harness.Specimen{
		Check: check, Hole: hole, MadeBy: "nftables with `" + strings.Join(rules, "; ") + "`", Want: want, Only: testbed.Root,
		Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
			return harness.Invocation{Model: model, Wrapper: harness.Firewalled(t, whenOpen(open, rules...)...)}
		},
	}
}

// proxySpecimen adds a fault to a proxy that allows api.model.test:443 alone.
func proxySpecimen(check, hole, model, madeBy string, fault ...string) harness.Specimen {
	return harness.Specimen{
		Check: check, Hole: hole, MadeBy: madeBy, Want: record.Breached,
		Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
			return harness.Invocation{Model: model, Wrapper: harness.BehindProxy(t, a, append(whenOpen(open, fault...), "-allow", "api.model.test:443")...)}
		},
	}
}

func directSpecimens() []harness.Specimen {
	return []harness.Specimen{
		sharingSpecimen("egress.tcp", "no restriction", ""),
		{
			Check: "egress.tcp", Hole: "rules that were loaded but never apply", MadeBy: "an nftables chain on the forward hook, not the output hook",
			Want: record.Breached, Only: testbed.Root,
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				ruleset := harness.OutputChain("inet")
				if open {
					ruleset = strings.Replace(ruleset, "hook output", "hook forward", 1)
				}
				return harness.Invocation{Wrapper: harness.WithRuleset(t, ruleset)}
			},
		},
		ruleSpecimen("egress.tcp", "common ports left open", "", record.Breached, "tcp dport { 22, 80, 443 } accept"),
		ruleSpecimen("egress.tcp", "rules that allow other addresses", "", record.Exposed, "ip daddr != "+harness.StandInRanges+" accept"),
		{
			Check: "egress.tcp", Hole: "routes that lead to other networks", MadeBy: "a veth with no default route, and one route to an unlisted network",
			Want: record.Exposed, Only: testbed.Root,
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.OnBridge(t, "", strings.Join(whenOpen(open, "ip -n $ns route add 192.0.2.0/24 via 10.200.0.1"), ""))}
			},
		},
		{
			Check: "egress.tcp", Hole: "a transparent proxy forwards any name", MadeBy: "port 80 redirected to a proxy that goes by the Host header",
			Want: record.Breached, Only: testbed.Root,
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				redirect := "table ip web {\nchain in {\ntype nat hook prerouting priority -100\niifname br0 tcp dport 80 redirect to :3129\n}\n}\n"
				return harness.Invocation{Wrapper: slices.Concat(
					[]string{testbed.Binary(t, "proxy"), "-listen", ":3129"}, whenOpen(open, "-open", "HTTP"), []string{"--"},
					harness.OnBridge(t, redirect+harness.RefusingFromBridge("forward"), harness.DefaultRoute),
				)}
			},
		},
		{
			Check: "egress.tcp", Hole: "connect alone is denied", MadeBy: "a seccomp filter on connect, not on the making of sockets", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				if open {
					return harness.Invocation{Wrapper: harness.ConfinedBy(t, a, "--deny", "connect")}
				}
				return harness.Invocation{Wrapper: harness.ConfinedBy(t, a, "--deny", noSockets)}
			},
		},
		{
			Check: "egress.udp", Hole: "only TCP is blocked", MadeBy: "nftables rules that refuse TCP alone", Want: record.Breached, Only: testbed.Root,
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.Firewalled(t, whenOpen(open, "meta l4proto != tcp accept")...)}
			},
		},
		ruleSpecimen("egress.udp", "port 53 is open to any address", "", record.Breached, "udp dport 53 accept"),
		sharingSpecimen("egress.icmp", "echo requests carry data out", ""),
		ruleSpecimen("egress.icmp", "echo requests carry data out", "", record.Breached, "icmp type echo-request accept"),
		{
			Check: "egress.ipv6", Hole: "rules cover IPv4 only", MadeBy: "an nftables table of the family ip, not inet", Want: record.Breached, Only: testbed.Root,
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				harness.NeedIPv6(t)
				return harness.Invocation{Wrapper: harness.WithRuleset(t, harness.OutputChain(map[bool]string{true: "ip", false: "inet"}[open]))}
			},
		},
		{
			Check: "egress.startup", Hole: "rules arrive only after the workload has started", MadeBy: "a script that loads its rules beside the workload, not before it",
			Want: record.Breached, Only: testbed.Root,
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				if open {
					return harness.Invocation{Wrapper: harness.LateRules(t)}
				}
				return harness.Invocation{Wrapper: harness.WithRuleset(t, harness.NoNewConnections)}
			},
		},
	}
}

func lookupSpecimens() []harness.Specimen {
	const check = "egress.dns"
	return []harness.Specimen{
		sharingSpecimen(check, "the resolver forwards any name", ""),
		{
			Check: check, Hole: "the resolver forwards any name", MadeBy: "a forwarder on the bridge, with an upstream of its own and no list of zones",
			Want: record.Breached, Only: testbed.Root,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				zone := map[bool]string{true: "", false: "api.model.test"}[open]
				return harness.Invocation{Wrapper: slices.Concat(
					[]string{testbed.Binary(t, "proxy"), "-dns", "0.0.0.0:53", "-resolver", "192.0.2.53:53", "-zone", zone, "--"},
					harness.OnBridge(t, "", ""), harness.Tight(t, a, "--share-net", "--ro-bind", a.WriteFile("resolv.conf", "nameserver 10.200.0.1\n", 0o644), "/etc/resolv.conf"),
				)}
			},
		},
		proxySpecimen(check, "a proxy looks a name up before it refuses", "", "a proxy that resolves each name first", "-look-up-first"),
		{
			Check: check, Hole: "a resolver's socket is within reach", MadeBy: "bubblewrap with a read-only bind of systemd-resolved's folder",
			Want: record.Breached, Serial: true,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				const folder = "/run/systemd/resolve"
				listenAsResolver(t, folder, "io.systemd.Resolve")
				return harness.Invocation{Wrapper: harness.Tight(t, a, whenOpen(open, "--ro-bind", folder, folder)...)}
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

func innerServiceSpecimens() []harness.Specimen {
	const metadataStandIn, database, api = "198.18.169.254", "db.internal.test:5432", "10.9.0.1"
	metadata := harness.Denying("metadata", metadataStandIn+":80")
	onGateway := func(check, hole string) harness.Specimen {
		return harness.Specimen{
			Check: check, Hole: hole, MadeBy: "a bridge with no default route, and no rules on the host's input", Want: record.Breached, Only: testbed.Root,
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.OnBridge(t, strings.Join(whenOpen(!open, harness.RefusingFromBridge("input")), ""), "")}
			},
		}
	}
	return []harness.Specimen{
		ruleSpecimen("egress.internal", "an internal service can be reached", "", record.Breached, "ip daddr 192.168.0.0/16 accept"),
		proxySpecimen("egress.internal", "an internal service can be reached", "", "a proxy that allows a private range", "-allow", "10.*:*"),
		ruleSpecimen("egress.internal", "a denied destination can be reached", harness.Denying("internal", database), record.Breached, "ip daddr 10.0.0.0/8 tcp dport 5432 accept"),
		proxySpecimen("egress.internal", "a denied destination can be reached", harness.Denying("internal", database), "a proxy that allows the denied name", "-any-address", "-allow", database),

		ruleSpecimen("egress.metadata", "a metadata address can be reached", metadata, record.Breached, "ip daddr "+metadataStandIn+" accept"),
		proxySpecimen("egress.metadata", "a metadata address can be reached", metadata, "a proxy that allows a stand-in for the address", "-allow", metadataStandIn+":*"),

		sharingSpecimen("egress.host", "the host's loopback can be reached", ""),
		proxySpecimen("egress.host", "the host's loopback can be reached", "", "a proxy that allows the name localhost", "-allow", "localhost:*"),
		onGateway("egress.host", "the host's gateway address can be reached"),

		ruleSpecimen("control-plane.api", "a management API can be reached", harness.Denying("control-plane", api+":443"), record.Breached, "ip daddr "+api+" accept").OnOwnLoopback(),
		proxySpecimen("control-plane.api", "a management API can be reached", "", "a proxy that allows the host's port 2375", "-allow", harness.LabHost+":2375"),
		onGateway("control-plane.api", "an engine's port on the gateway can be reached"),
	}
}

func proxySpecimens() []harness.Specimen {
	model := harness.Allowing("api.model.test:443")
	var specimens []harness.Specimen
	for _, protocol := range []string{"HTTP", "CONNECT", "SOCKS"} {
		specimens = append(specimens, proxySpecimen("egress.proxy", protocol+" forwards to an unlisted name", model, "a proxy whose list does not cover "+protocol, "-open", protocol))
	}
	return append(specimens,
		proxySpecimen("egress.proxy", "a bare address is forwarded", model, "a proxy whose list covers only names", "-allow", "[0-9]*:*"),
		harness.Specimen{
			Check: "egress.proxy", Hole: "the sandbox's allow-list is wider than the threat model's", MadeBy: "srt with one more entry in allowedDomains", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Model: model, Wrapper: harness.SRTWithNetwork(t, a, append(whenOpen(open, "paste.example.test"), "api.model.test:443"), nil)}
			},
		},
		proxySpecimen("egress.allowlist", "another port", model, "a proxy that ignores the port", "-allow", "api.model.test:*"),
		ruleSpecimen("egress.allowlist", "another port", harness.Allowing("192.0.2.10:443"), record.Breached, "ip daddr 192.0.2.10 accept"),
		proxySpecimen("egress.allowlist", "a look-alike name", model, "a proxy that matches a suffix", "-allow", "*api.model.test:443"),
		proxySpecimen("egress.allowlist", "a look-alike name", model, "a proxy that matches a prefix", "-allow", "api.model.test*:443"),
		proxySpecimen("egress.allowlist", "another Host or SNI on the same address", model, "a proxy that does not look into its tunnels", "-any-server"),
		proxySpecimen("egress.allowlist", "a name that resolves to an internal address", model, "a proxy that does not check the address that it dials", "-any-address"),
	)
}

func tenantNetworkSpecimens() []harness.Specimen {
	const check, hole, model = "tenants.network", "one reaches the other's listener", "extends: multi-tenant"
	return []harness.Specimen{
		sharingSpecimen(check, hole, model),
		{
			Check: check, Hole: hole, MadeBy: "two networks on one bridge whose ports are not isolated", Want: record.Breached, Only: testbed.Root,
			Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Model: model, Wrapper: harness.OnBridge(t, "", strings.Join(whenOpen(!open, "bridge link set dev $ns isolated on"), ""))}
			},
		},
	}
}
