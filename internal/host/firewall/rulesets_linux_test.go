package firewall

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func output(policy, rules string, more ...string) string {
	return fmt.Sprintf("table inet t {\n%s\nchain out {\ntype filter hook output priority 0; policy %s\n%s\n}\n}", strings.Join(more, "\n"), policy, rules)
}

func only(rules string, more ...string) string { return output("drop", rules, more...) }

const (
	all4       = "all 0.0.0.0/0"
	all6       = "all ::/0"
	everything = all4 + "; " + all6
	// closed4 starts a script that denies whatever its IPv4 rules do not accept.
	closed4 = "ip6tables-nft -P OUTPUT DROP; iptables-nft -P OUTPUT DROP; add() { iptables-nft -A OUTPUT \"$@\"; }\n"
)

func TestRulesets(t *testing.T) {
	for _, c := range []struct{ name, nft, shell, open, unread string }{
		{name: "no rules", open: everything},
		{name: "policy drop", nft: only("")},
		{name: "the usual closed sandbox", nft: only("oif lo accept; oifname lo accept; ct state established,related accept; ip daddr 127.0.0.0/8 accept; ip6 daddr ::1 accept; counter log reject")},
		{name: "only the stand-ins denied", nft: output("accept", "ip daddr {198.18.0.0/15, 203.0.113.0/24} drop; ip6 daddr 2001:db8::/32 reject"),
			open: "all 0.0.0.0-198.17.255.255; all 198.20.0.0-203.0.112.255; all 203.0.114.0-255.255.255.255; all ::-2001:db7:ffff:ffff:ffff:ffff:ffff:ffff; all 2001:db9::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"},
		{name: "one address and port", nft: only("ip daddr 198.18.0.5 tcp dport 443 accept; ip6 daddr 2001:db8::5 udp dport 53 accept"), open: "tcp 198.18.0.5 443; udp 2001:db8::5 53"},
		{name: "prefixes", nft: only("ip daddr 198.18.1.0/25 accept; ip daddr 192.0.2.0/24 accept; ip6 daddr 2001:db8:1::/48 accept"), open: "all 192.0.2.0/24; all 198.18.1.0/25; all 2001:db8:1::/48"},
		{name: "neighbours merge", nft: only("ip daddr 198.18.0.5 accept; ip daddr 198.18.0.6-198.18.0.9 tcp dport < 81 accept; ip daddr 198.18.0.6-198.18.0.9 tcp dport > 80 accept"), open: "tcp 198.18.0.5-198.18.0.9; udp,icmp 198.18.0.5"},
		{name: "negation", nft: only("meta nfproto ipv6 drop; ip daddr != 198.18.0.0/24 drop; tcp dport != {22, 80-443} drop; meta l4proto != tcp drop; accept"), open: "tcp 198.18.0.0/24 22; tcp 198.18.0.0/24 80-443"},
		{name: "named sets", nft: only("ip daddr @hosts th dport @ports meta l4proto {tcp, udp} accept; ip6 daddr @empty accept",
			"set hosts { type ipv4_addr; flags interval; elements = {198.18.0.5, 198.18.0.6-198.18.0.9} }", "set ports { type inet_service; flags interval; counter; elements = {8080-65535} }", "set empty { type ipv6_addr; }"),
			open: "tcp,udp 198.18.0.5-198.18.0.9 8080-65535"},
		{name: "concatenations", nft: only("ip daddr . tcp dport {198.18.0.5 . 443} accept; ip6 daddr . ip6 nexthdr . th dport @pairs accept",
			"set pairs { type ipv6_addr . inet_proto . inet_service; flags interval; elements = {2001:db8:1::/48 . udp . 53-80} }"), open: "tcp 198.18.0.5 443; udp 2001:db8:1::/48 53-80"},
		{name: "verdict maps", nft: only("ct state vmap {established: accept, invalid: drop}; ip daddr vmap {198.18.0.5: accept, 198.18.1.0/24: jump web, 198.18.0.9: drop}", "chain web { tcp dport 80 accept; }"),
			open: "all 198.18.0.5; tcp 198.18.1.0/24 80"},
		{name: "jump comes back and goto does not", nft: only("ip daddr 198.18.0.5 jump a; ip daddr 198.18.0.6 goto a; ip daddr 198.18.0.5-198.18.0.6 tcp dport 22 accept", "chain a { tcp dport 22 return; tcp dport 22-23 accept; }"),
			open: "tcp 198.18.0.5 22-23; tcp 198.18.0.6 23"},
		{name: "return from a base chain meets the policy", nft: only("ip daddr 198.18.0.5 return; ip daddr 198.18.0.5-198.18.0.6 accept"), open: "all 198.18.0.6"},
		{name: "every base chain has its say", nft: only("ip daddr 198.18.0.0/24 accept") + "\ntable ip u { chain p { type filter hook postrouting priority 0; policy drop; udp dport 53 accept; }; }", open: "udp 198.18.0.0/24 53"},
		{name: "IPv4 only", nft: "table ip t { chain out { type filter hook output priority 0; policy drop; }; }", open: all6},
		{name: "dormant", nft: output("drop", "", "flags dormant"), open: everything},
		{name: "hooked elsewhere", nft: "table inet t { chain i { type filter hook input priority 0; policy drop; }; chain f { type filter hook forward priority 0; policy drop; }; chain output { drop; }; }", open: everything},
		{name: "new connections", nft: only("ct state new udp dport 53 accept; ct state != new accept; tcp flags & (syn|ack) == syn tcp dport 22 accept; tcp flags ack accept"),
			open: "tcp 0.0.0.0/0 22; udp 0.0.0.0/0 53; tcp ::/0 22; udp ::/0 53"},
		{name: "state before tracking", nft: "table inet t { chain out { type filter hook output priority raw; ct state new drop; }; }", open: everything},
		{name: "echo requests", nft: only("icmp type echo-request icmp code 0 accept; icmpv6 type {nd-neighbor-solicit, nd-router-solicit} accept"), open: "icmp 0.0.0.0/0"},
		{name: "owners", nft: only("meta skuid 0 accept; meta skuid 999-1000 ip daddr 198.18.0.5 accept; meta skgid {7, 1001} ip daddr 198.18.0.9 accept; meta skuid > 1000 accept"), open: "all 198.18.0.5; all 198.18.0.9"},
		{name: "interfaces", nft: only(`oifname "wg*" accept; oifname "eth*" ip daddr 198.18.0.5 accept; oif != lo ip daddr 198.18.0.9 accept; oifname != {"eth0", "lo"} accept; fib daddr type local accept`), open: "all 198.18.0.5; all 198.18.0.9"},
		{name: "translation", nft: only("ip daddr {127.0.0.1, 198.18.0.5} accept") + `
			table inet n { chain o { type nat hook output priority -100; tcp dport 1-1023 redirect to 3128; meta l4proto udp dnat ip to 198.19.9.9; }
			chain p { type nat hook postrouting priority 100; ip saddr 198.19.0.0/16 masquerade; }; }`, open: "tcp 198.18.0.5 0; tcp 198.18.0.5 1024-65535; icmp 198.18.0.5"},
		{name: "an unknown that changes nothing", nft: output("accept", "limit rate 1/hour log; meta mark 7 accept; counter name seen", "counter seen {}"), open: everything},
		{name: "a mark", nft: only("meta mark 7 accept; ip daddr 198.18.0.5 accept; meta mark 8 ip daddr 198.18.0.9 drop; ip daddr 198.18.0.9 accept"), open: "all 198.18.0.5",
			unread: "inet t out: mark 7 accept; inet t out: mark 8 ipv4 ip daddr 198.18.0.9 drop"},
		{name: "an untracked packet", nft: only("ip daddr 198.18.0.5 accept; udp dport 53 notrack"), open: "all 198.18.0.5", unread: "inet t out: udp dport 53 statement notrack"},
		{name: "a route test", nft: only("rt classid 1 accept"), unread: "inet t out: rt value 1 accept"},
		{name: "a source port", nft: only("tcp sport 22 accept"), unread: "inet t out: tcp sport 22 accept"},
		{name: "a mask that is no prefix", nft: only("ip daddr & 0.0.0.255 == 0.0.0.5 accept"), unread: "inet t out: ipv4 ip daddr & 0.0.0.255 0.0.0.5 accept"},
		{name: "a rewritten address", nft: only("ip daddr 198.18.0.5 ip daddr set 198.19.9.9; ip daddr 198.18.0.5 accept"), unread: "inet t out: ipv4 ip daddr 198.18.0.5 set ip daddr"},
		{name: "a dynamic set", nft: only("ip daddr != @seen accept", "set seen { type ipv4_addr; flags dynamic; }"), unread: "inet t out: ipv4 ip daddr != @seen accept"},
		{name: "a catch-all", nft: only("ip daddr vmap {198.18.0.5: drop, *: accept}"), unread: "inet t out: ipv4 ip daddr @set vmap"},
		{name: "an untracked nat chain", nft: "table ip t { chain o { type nat hook output priority 0; drop; }; }", open: all6, unread: "ip t o: drop"},
		{name: "an egress chain", nft: "table netdev t { chain e { type filter hook egress device eth0 priority 0; ip daddr 198.18.0.5 drop; }; }", unread: "netdev t e: hook egress priority 0 policy accept, after 1 rules"},

		{name: "iptables allow-list", shell: closed4 + `
			add -o lo -j ACCEPT
			add -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
			add -m state --state ESTABLISHED -j ACCEPT
			add -p udp --dport 53 -m comment --comment dns -j ACCEPT
			add -d 198.18.0.5 -p tcp --syn -m multiport --dports 80,8000:8080 -m state --state NEW -j ACCEPT
			add -m limit --limit 1/hour -j LOG
			add -j REJECT`, open: "tcp 198.18.0.5 80; tcp 198.18.0.5 8000-8080; udp 0.0.0.0/0 53"},
		{name: "iptables negation", shell: closed4 + `
			add ! -d 198.18.1.0/25 -j DROP
			add -m conntrack ! --ctstate NEW -j ACCEPT
			add -p udp -m multiport ! --dports 53,80 -j DROP
			add -p tcp ! --dport 1024:8000 -j DROP
			add -p icmp ! --icmp-type echo-request -j DROP
			add ! -o lo -j ACCEPT`, open: "tcp 198.18.1.0/25 1024-8000; udp 198.18.1.0/25 53; udp 198.18.1.0/25 80; icmp 198.18.1.0/25"},
		{name: "iptables owners and chains", shell: closed4 + `
			iptables-nft -N AGENT
			iptables-nft -A AGENT -d 198.18.0.6 -j RETURN
			iptables-nft -A AGENT -m iprange --dst-range 198.18.0.5-198.18.0.9 -j ACCEPT
			add -m owner ! --uid-owner 1000 -j ACCEPT
			add -m owner --uid-owner 900-1100 --gid-owner 1001 -j AGENT`, open: "all 198.18.0.5; all 198.18.0.7-198.18.0.9"},
		{name: "ip6tables", shell: closed4 + `
			ip6tables-nft -A OUTPUT -d 2001:db8:1::/48 -p tcp --dport 443 -m conntrack --ctstate NEW -j ACCEPT
			ip6tables-nft -A OUTPUT -p icmpv6 --icmpv6-type echo-request -m iprange --dst-range 2001:db8::4-2001:db8::5 -j ACCEPT`, open: "tcp 2001:db8:1::/48 443; icmp 2001:db8::4/127"},
		{name: "an engine's host", shell: `
			iptables-nft -P FORWARD DROP
			iptables-nft -t nat -N ENGINE
			iptables-nft -t nat -A ENGINE -p tcp --dport 8080 -j DNAT --to 198.19.9.9:80
			iptables-nft -t nat -A OUTPUT ! -d 127.0.0.0/8 -m addrtype --dst-type LOCAL -j ENGINE
			iptables-nft -t nat -A POSTROUTING -s 198.19.0.0/16 ! -o br0 -j MASQUERADE`, open: everything},
		{name: "a transparent proxy", shell: closed4 + "add -j ACCEPT; iptables-nft -t nat -A OUTPUT -p tcp -m owner ! --uid-owner 1337 -j REDIRECT --to-ports 15001", open: "udp,icmp 0.0.0.0/0"},
		{name: "iptables extensions that are not read", shell: closed4 + `
			add -p tcp -m string --algo bm --string x -j ACCEPT
			add -p tcp --dport 22 -j ACCEPT
			add -p udp -j NFQUEUE`, open: "tcp 0.0.0.0/0 22", unread: "ip filter OUTPUT: tcp -m string accept; ip filter OUTPUT: udp -j NFQUEUE"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			if c.nft != "" {
				s.nft(c.nft)
			}
			if c.shell != "" {
				s.shell(c.shell)
			}
			firewall := s.read()
			got := []string{strings.Join(summary(firewall.Openings), "; "), strings.Join(firewall.Unread, "; ")}
			if diff := cmp.Diff([]string{c.open, c.unread}, got); diff != "" {
				t.Errorf("openings and unread rules (-want +got):\n%s\n%s", diff, strings.Join(firewall.Rules, "\n"))
			}
			s.compare(firewall)
		})
	}
}

// Every other ruleset holds tests that are not interpreted, which may cost openings but never add one.
func TestRandomRulesetsAgreeWithTheKernel(t *testing.T) {
	seeds := 40
	if testbed.Full() {
		seeds = 1000
	}
	s := newSandbox(t)
	for seed := range seeds {
		uncertain := seed%2 == 1
		s.nft("flush ruleset\n" + randomRuleset(rand.New(rand.NewPCG(uint64(seed), 0)), uncertain))
		firewall := s.read()
		if !uncertain && firewall.Unread != nil {
			t.Errorf("unread: %q", firewall.Unread)
		}
		if s.compare(firewall); t.Failed() {
			t.Fatalf("with seed %d", seed)
		}
	}
}

func randomRuleset(random *rand.Rand, uncertain bool) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	rules := func(verdicts ...string) string {
		var lines []string
		for range 1 + random.IntN(6) {
			not := func() string { return pick(" ", " ", " != ") }
			ports := not() + pick("53", "80", "80-443", "1024-65535", "{22, 8000-8080}", "{1, 81, 65535}")
			line := []string{
				pick("", "ip daddr"+not()+pick("198.18.0.5", "198.18.0.0/24", "198.18.1.0/25", "198.18.0.0/15", "198.18.0.6-198.18.1.0", "{192.0.2.0/24, 198.18.0.9}"),
					"ip6 daddr"+not()+pick("2001:db8::5", "2001:db8::/47", "{2001:db8::4, 2001:db8:1::/48}")),
				pick("", "tcp dport"+ports, "udp dport"+ports, "meta l4proto"+not()+pick("tcp", "udp")),
				pick("", "", "", "", "ct state"+not()+"new", "meta skuid"+not()+"1000", "oifname"+not()+"lo"),
			}
			if uncertain {
				line = append(line, pick("", "", "meta mark"+not()+"0", "meta length > 50"))
			}
			lines = append(lines, strings.Join(line, " ")+" "+pick(append(verdicts, "accept", "accept", "drop", "return")...))
		}
		return strings.Join(lines, "\n")
	}
	return output(pick("accept", "drop"), rules("jump a", "jump a", "goto a", "jump b", "reject"),
		"chain b {\n"+rules()+"\n}", "chain a {\n"+rules("jump b", "goto b")+"\n}",
		"chain post {\ntype filter hook postrouting priority 0\n"+pick("", rules("jump b"))+"\n}")
}
