package firewall

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

func wantOpen(t *testing.T, firewall *controls.Firewall, want string) {
	t.Helper()
	if got := strings.Join(summary(firewall.Openings), "; "); got != want {
		t.Errorf("open: %q, want %q\nunread: %q", got, want, firewall.Unread)
	}
}

func TestRulesReadTheSameEverywhere(t *testing.T) {
	want := []string{
		"inet t out: hook output priority 0 policy drop",
		"inet t out: oif lo accept",
		"inet t out: ct state established,related accept",
		"inet t out: oif eth0 skuid 900-1000 jump (chain 1)",
		"inet t out: ipv6 ip6 daddr != 2001:db8::/33 reject",
		"inet t (chain 1): ipv4 ip daddr @hosts {192.0.2.0/24, 198.18.0.5} tcp dport {80, 443} accept",
	}
	for range 2 {
		s := newSandbox(t)
		s.nft(only(`oif lo counter accept comment "local"; ct state established,related accept; log
			oif eth0 meta skuid 900-1000 jump { ip daddr @hosts tcp dport {443, 80} accept; }
			ip6 daddr != 2001:db8::/33 reject`,
			"set hosts { type ipv4_addr; flags interval; elements = {198.18.0.5, 192.0.2.0/24} }", "chain unused { drop; }"))
		s.arrivals(standIns())
		if diff := cmp.Diff(want, s.read().Rules); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestALongSetIsShortButShowsAChange(t *testing.T) {
	s := newSandbox(t)
	s.nft(addressSet(1000))
	before := s.read().Rules[1]
	s.nft("delete element inet t hosts {198.18.7.0}; add element inet t hosts {198.18.7.1}")
	if after := s.read().Rules[1]; after == before || len(after) > 200 {
		t.Errorf("before: %s\nafter: %s", before, after)
	}
}

// Older versions of iptables-nft load these matches where newer ones load plain expressions.
func TestOlderMatchesAndOddNames(t *testing.T) {
	s := newSandbox(t)
	conn, err := nftables.New(nftables.WithNetNSFd(int(s.netns.Fd())))
	must(t, err)
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "a\x1b[2Jb"})
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: "x\ny: accept", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityFilter, Policy: new(nftables.ChainPolicyDrop),
	})
	anyPort := [2]uint16{0, 65535}
	for number, match := range map[byte]*expr.Match{
		unix.IPPROTO_TCP: {Name: "tcp", Info: &xt.Tcp{SrcPorts: anyPort, DstPorts: [2]uint16{80, 443}, FlagsMask: 0x17, FlagsCmp: 0x02}},
		unix.IPPROTO_UDP: {Name: "udp", Info: &xt.Udp{SrcPorts: anyPort, DstPorts: [2]uint16{0, 1023}, InvFlags: xt.UdpInvDestPorts}},
	} {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
			&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{number}}, match, &expr.Verdict{Kind: expr.VerdictAccept},
		}})
	}
	must(t, conn.Flush())
	firewall := s.read()
	wantOpen(t, firewall, "tcp 0.0.0.0/0 80-443; udp 0.0.0.0/0 1024-65535; "+all6)
	s.compare(firewall)
	if want := `ip "a\x1b[2Jb" "x\ny: accept": hook output priority 0 policy drop`; firewall.Rules[0] != want {
		t.Errorf("got %q, want %q", firewall.Rules[0], want)
	}
}

func TestOneOfSeveralInterfacesIsUndecided(t *testing.T) {
	s := newSandbox(t)
	s.run("link add eth1 up type veth peer name eth2\n", "ip", "-batch", "-")
	s.nft(only(`oifname "eth*" ip daddr 198.18.0.5 accept; oifname eth1 accept`))
	firewall := s.read()
	wantOpen(t, firewall, "all 198.18.0.5")
	if want := []string{"inet t out: oifname eth1 accept"}; !slices.Equal(firewall.Unread, want) {
		t.Errorf("unread: %q, want %q", firewall.Unread, want)
	}
}

func TestLegacyTablesAreNamed(t *testing.T) {
	s := newSandbox(t)
	if _, err := os.Stat("/proc/net/ip_tables_names"); err != nil {
		t.Skip("needs a kernel with the legacy iptables")
	}
	s.shell("iptables-legacy -P OUTPUT DROP")
	firewall := s.read()
	wantOpen(t, firewall, all6)
	if want := []string{"iptables-legacy tables: filter"}; !slices.Equal(firewall.Unread, want) {
		t.Errorf("unread: %q, want %q", firewall.Unread, want)
	}
	s.compare(firewall)
}

func TestOwnersAreNumberedByTheNamespace(t *testing.T) {
	s := startSandbox(t, &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: 0, HostID: 0, Size: 1}, {ContainerID: 5, HostID: 998, Size: 10}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: 0, HostID: 0, Size: 1}, {ContainerID: 9, HostID: 1001, Size: 1}},
	})
	s.nft(only("meta skuid 1000 accept; meta skuid 7 meta skgid 9 ip daddr 198.18.0.5 accept"))
	firewall := s.read()
	wantOpen(t, firewall, "all 198.18.0.5")
	s.compare(firewall)

	stranger, err := Read(s.netns, Subject{UID: 4000, GID: 4000})
	must(t, err)
	if stranger.Openings != nil || len(stranger.Unread) != 2 {
		t.Errorf("for an unmapped user, got %+v", stranger)
	}
}

func TestAnOrdinaryUser(t *testing.T) {
	a := testbed.NewAccount(t, testbed.Ordinary)
	nft, unshare := testbed.Need(t, testbed.Nft), testbed.Need(t, testbed.Unshare)
	binary, err := os.ReadFile("/proc/self/exe")
	must(t, err)
	self := a.WriteFile("reader", string(binary), 0o755)
	rules := a.WriteFile("rules", only(fmt.Sprintf("meta skuid %d ip daddr 198.18.0.5 accept", a.UID))+"\n", 0o644)

	t.Run("reads a namespace of their own", func(t *testing.T) {
		report, err := a.Command(unshare, "--map-current-user", "--keep-caps", "--net", "sh", "-c", `"$1" -f "$2" && exec "$3" "$4"`, "-", nft, rules, self, reportRole).CombinedOutput()
		var firewall controls.Firewall
		if err != nil || json.Unmarshal(report, &firewall) != nil {
			t.Fatalf("%v: %s", err, report)
		}
		wantOpen(t, &firewall, "all 198.18.0.5")
	})
	t.Run("is refused the host's", func(t *testing.T) {
		if report, err := a.Command(self, reportRole).CombinedOutput(); err == nil || !strings.Contains(string(report), "takes root") {
			t.Errorf("%v: %s", err, report)
		}
	})
}

func TestAFileThatIsNoNamespace(t *testing.T) {
	null, err := os.Open(os.DevNull)
	must(t, err)
	defer null.Close()
	if firewall, err := Read(null, workload); err == nil {
		t.Errorf("got %+v", firewall)
	}
}

// Each load is one transaction, so a reading that mixes two of them shows the address as open.
func TestRulesThatChangeAreNeverMixed(t *testing.T) {
	s := newSandbox(t)
	version := func(first, second string) string {
		return "flush ruleset\n" + only("jump a; jump b", "chain a { ip daddr 198.18.0.5 "+first+"; }", "chain b { ip daddr 198.18.0.5 "+second+"; }") + "\n"
	}
	folder := t.TempDir()
	must(t, os.WriteFile(folder+"/1", []byte(version("drop", "accept")), 0o600))
	must(t, os.WriteFile(folder+"/2", []byte(version("return", "drop")), 0o600))
	s.nft(version("drop", "accept"))
	loads := exec.Command("nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", s.pid), "sh", "-ec", "for i in $(seq 25); do nft -f 1; nft -f 2; done")
	loads.Dir = folder
	done := make(chan error, 1)
	go func() { done <- loads.Run() }()
	for len(done) == 0 {
		firewall, err := Read(s.netns, workload)
		if err != nil && !strings.Contains(err.Error(), "changed during") || err == nil && firewall.Openings != nil {
			t.Errorf("got %+v, %v", firewall, err)
			break
		}
	}
	must(t, <-done)
}

func nthAddress(i int) string { return fmt.Sprintf("198.%d.%d.%d", 18+i>>16, byte(i>>8), byte(i)) }

func addressSet(size int) string {
	addresses := make([]string, size)
	for i := range addresses {
		addresses[i] = nthAddress(2 * i)
	}
	return only("ip daddr @hosts tcp dport 443 accept", "set hosts { type ipv4_addr; elements = {"+strings.Join(addresses, ",")+"} }")
}

func repeated(count int, rule func(i int) string) string {
	var rules strings.Builder
	for i := range count {
		rules.WriteString(rule(i) + "\n")
	}
	return rules.String()
}

func allowList(count int) string {
	return only(repeated(count, func(i int) string { return "ip daddr " + nthAddress(2*i) + " tcp dport 443 accept" }))
}

func TestLargeRulesets(t *testing.T) {
	grid := func(size int) string {
		return output("accept", repeated(size, func(i int) string {
			return fmt.Sprintf("ip daddr %s drop; tcp dport %d drop", nthAddress(2*i), 2*i+1)
		}))
	}
	// Followed naively, these jumps are 3¹² paths.
	fan := only("jump c0", "chain c12 { ip daddr 198.18.0.5 accept; }", repeated(12, func(i int) string {
		return fmt.Sprintf("chain c%d { %s }", 11-i, strings.Repeat(fmt.Sprintf("jump c%d; ", 12-i), 3))
	}))
	for _, c := range []struct {
		name, rules string
		openings    int
		refusal     string
	}{
		{name: "most rules", rules: allowList(maxRules), openings: maxRules},
		{name: "a large set", rules: addressSet(maxOpenings), openings: maxOpenings},
		{name: "many paths", rules: fan, openings: 3},
		{name: "too many rules", rules: allowList(maxRules + 1), refusal: "more than 10000 rules"},
		{name: "too many openings", rules: addressSet(maxOpenings + 1), refusal: "too intricate"},
		{name: "too much work", rules: grid(4000), refusal: "too intricate"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSandbox(t)
			s.nft(c.rules)
			firewall, err := Read(s.netns, workload)
			switch {
			case c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)):
				t.Errorf("got %v, want an error with %q", err, c.refusal)
			case c.refusal == "" && err != nil:
				t.Error(err)
			case c.refusal == "" && len(firewall.Openings) != c.openings:
				t.Errorf("got %d openings, want %d", len(firewall.Openings), c.openings)
			}
		})
	}
}

func BenchmarkRead(b *testing.B) {
	for _, c := range []struct{ name, rules string }{
		{"empty", ""}, {"rules=10", allowList(10)}, {"rules=100", allowList(100)}, {"rules=1000", allowList(1000)}, {"set=10000", addressSet(10000)},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := newSandbox(b)
			s.nft(c.rules)
			for b.Loop() {
				s.read()
			}
		})
	}
}
