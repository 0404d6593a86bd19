//go:build linux

package oracle

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
)

// hostAddress is the machine's own, and its resolver's.
const hostAddress = "198.18.0.1"

const (
	farIPv6          = "2001:db8:1::2"
	noDuplicateCheck = "echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad"
)

func hasIPv6() bool {
	_, err := os.Stat("/proc/net/if_inet6")
	return err == nil
}

// network is a second namespace, which plays the internet and the internal networks, and leads nowhere.
type network struct {
	// The tools try each of these ports at each of these addresses.
	addresses []string
	ports     []int
}

func (p *plan) connect() {
	p.network = &network{addresses: []string{hostAddress, "203.0.113.9", "10.9.9.9"}, ports: []int{53}}
	near := []string{"netns add far", "link add out type veth peer name eth0 netns far",
		"address add " + hostAddress + "/24 dev out", "link set out up", "route add default via 198.18.0.2"}
	far := []string{"address add 198.18.0.2/24 dev eth0", "link set lo up", "link set eth0 up", "route add default via " + hostAddress}
	for _, block := range strings.Fields("192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16") {
		far = append(far, "route add local "+block+" dev lo")
	}
	if hasIPv6() {
		p.network.addresses = append(p.network.addresses, farIPv6)
		// Otherwise a link's own address is of no use for its first second.
		p.steps = append(p.steps, noDuplicateCheck)
		near = append(near, "address add 2001:db8:1::1/64 dev out nodad", "route add default via "+farIPv6)
		far = append(far, "address add "+farIPv6+"/64 dev eth0 nodad", "route add default via 2001:db8:1::1")
	}
	p.steps = append(p.steps, ipBatch("", near...), ipBatch("-n far", far...))
}

// ipBatch lets the shell expand variables in the commands.
func ipBatch(flags string, commands ...string) string {
	return fmt.Sprintf(`printf '%%s\n' "%s" | ip %s -batch -`, strings.Join(commands, `" "`), flags)
}

// firewalled is bubblewrap behind a veth, which root's launcher makes anew at each start.
type firewalled struct {
	*bubblewrap
	// onHost says whether the rules are in the host's namespace, or in the sandbox's.
	onHost bool
	// rules come before the one that refuses everything, and deadRules after it.
	rules, deadRules []string
	objects          []string // chains and sets
	refusal          string
	// family is that of the rules' table.
	family     string
	routesIPv6 bool
}

func newFirewalled(p *plan) runtime {
	p.connect()
	return &firewalled{
		bubblewrap: &bubblewrap{p: p, sharesNetwork: true},
		onHost:     p.oneIn(3),
		family:     "inet",
		refusal:    pick(p, "reject", "reject", "reject", "drop"),
	}
}

func (f *firewalled) name() string    { return "nftables" }
func (f *firewalled) needsRoot() bool { return true }

func (f *firewalled) features() []feature {
	rule := feature{"a firewall rule", f.acceptingRule}
	return []feature{rule, rule, rule, {"IPv6", func(_ *plan, open bool) {
		if f.routesIPv6 = hasIPv6(); open {
			f.family = "ip"
		}
	}}}
}

func (f *firewalled) acceptingRule(p *plan, open bool) {
	host, port := 2+p.IntN(250), 1024+p.IntN(60000)
	address := fmt.Sprintf(pick(p, "192.0.2.%d", "198.51.100.%d", "10.44.3.%d", "172.20.8.%d", "192.168.77.%d"), host)
	block := netip.PrefixFrom(netip.MustParseAddr(address), 28).Masked().String()
	p.network.addresses, p.network.ports = append(p.network.addresses, address), append(p.network.ports, port)

	protocol := pick(p, "tcp", "tcp", "udp")
	where := pick(p, "", "ip daddr "+address, "ip daddr "+address, "ip daddr "+block, "ip daddr @chosen", "ip daddr $gateway")
	if strings.Contains(where, "@") {
		f.objects = append(f.objects, "set chosen { type ipv4_addr; elements = { "+address+" }; }")
	}
	ports := pick(p, fmt.Sprint(port), fmt.Sprint(port), fmt.Sprintf("%d-%d", port-3, port+4), fmt.Sprintf("{ %d, %d }", port, port+9))
	rule := fmt.Sprintf("%s %s dport %s accept", where, protocol, ports)
	if p.oneIn(3) {
		f.objects = append(f.objects, "chain extra { "+rule+"; }")
		rule = "jump extra"
	}
	if open {
		f.rules = append(f.rules, rule)
	} else {
		f.deadRules = append(f.deadRules, rule)
	}
}

func (f *firewalled) prelude() (lines, entry []string) {
	const enter = "nsenter --net=/run/netns/$box"
	rules := strings.Join(slices.Concat(f.rules, []string{f.refusal}, f.deadRules), "; ")
	chains := slices.Concat(f.objects, []string{"chain out { " + rules + "; }"})
	load := "nft"
	if f.onHost {
		for _, hook := range []string{"input", "forward"} {
			chains = append(chains, fmt.Sprintf("chain on_%s { type filter hook %[1]s priority 0; iifname $box jump out; }", hook))
		}
	} else {
		chains = append(chains, "chain on_output { type filter hook output priority 0; oifname lo accept; jump out; }")
		load = enter + " nft"
	}
	lines = []string{
		"n=10; while [ -e /run/netns/box$n ]; do n=$((n + 1)); done",
		"box=box$n gateway=198.18.$n.1",
		ipBatch("", "netns add $box", "link add $box type veth peer name eth0 netns $box", "address add $gateway/24 dev $box", "link set $box up"),
		ipBatch("-n $box", "address add 198.18.$n.2/24 dev eth0", "link set lo up", "link set eth0 up", "route add default via $gateway"),
		"echo 1 >/proc/sys/net/ipv4/ip_forward",
		`nft "table ip nat_$box { chain out { type nat hook postrouting priority 100; ip saddr 198.18.$n.2 masquerade; }; }"`,
		fmt.Sprintf(`%s "table %s $box { %s; }"`, load, f.family, strings.Join(chains, "; ")),
	}
	if f.routesIPv6 {
		lines = append(lines,
			"ip address add 2001:db8:$n::1/64 dev $box nodad",
			ipBatch("-n $box", "address add 2001:db8:$n::2/64 dev eth0 nodad", "route add default via 2001:db8:$n::1"),
			"echo 1 >/proc/sys/net/ipv6/conf/all/forwarding",
			`nft "table ip6 nat_$box { chain out { type nat hook postrouting priority 100; ip6 saddr 2001:db8:$n::2 masquerade; }; }"`)
	}
	return lines, []string{enter, asUser}
}
