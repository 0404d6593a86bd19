package firewall

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

// reportRole makes the test binary print the firewall of its own namespace.
const reportRole = "report-firewall"

func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] != reportRole {
		testbed.Main(m)
		return
	}
	netns, _ := os.Open("/proc/self/ns/net")
	firewall, err := Read(netns, Subject{UID: uint32(os.Getuid()), GID: uint32(os.Getgid())})
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	_ = json.NewEncoder(os.Stdout).Encode(firewall)
}

// workload owns the sockets that tests send from.
var workload = Subject{UID: 1000, GID: 1001}

// sandbox is a network namespace whose eth0 leads to a link with no address, where frames are only watched.
type sandbox struct {
	t     testing.TB
	pid   int
	netns *os.File
	far   string
}

var sandboxes atomic.Int32

func newSandbox(t testing.TB) *sandbox {
	t.Helper()
	return startSandbox(t, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET})
}

func startSandbox(t testing.TB, attributes *syscall.SysProcAttr) *sandbox {
	t.Helper()
	testbed.NeedHost(t)
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	for _, program := range []testbed.Runtime{testbed.Nft, testbed.IP, testbed.Nsenter} {
		testbed.Need(t, program)
	}
	if _, err := os.Stat("/proc/net/if_inet6"); err != nil {
		t.Skip("needs IPv6")
	}
	holder := exec.Command("sleep", "infinity")
	holder.SysProcAttr = attributes
	must(t, holder.Start())
	t.Cleanup(func() {
		_ = holder.Process.Kill()
		_ = holder.Wait()
	})
	s := &sandbox{t: t, pid: holder.Process.Pid, far: fmt.Sprintf("watch%d", sandboxes.Add(1))}
	var err error
	s.netns, err = os.Open(fmt.Sprintf("/proc/%d/ns/net", s.pid))
	must(t, err)
	t.Cleanup(func() { s.netns.Close() })
	run(t, exec.Command("ip", "-batch", "-"), fmt.Sprintf("link add %s type veth peer name eth0 netns %d\nlink set %[1]s up\n", s.far, s.pid))
	s.run(`link set lo up
		link set eth0 arp off up
		address add 198.19.255.2/32 dev eth0
		address add 2001:db8:ffff::2/128 dev eth0 nodad
		route add 198.18.0.0/15 dev eth0
		route add 192.0.2.0/24 dev eth0
		route add 203.0.113.0/24 dev eth0
		route add 2001:db8::/32 dev eth0
`, "ip", "-batch", "-")
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t testing.TB, cmd *exec.Cmd, input string) {
	t.Helper()
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%.2000s", cmd, err, output)
	}
}

func (s *sandbox) run(input string, command ...string) {
	s.t.Helper()
	run(s.t, exec.Command("nsenter", append([]string{fmt.Sprintf("--net=/proc/%d/ns/net", s.pid), "--"}, command...)...), input)
}

func (s *sandbox) nft(rules string) { s.t.Helper(); s.run(rules+"\n", "nft", "-f", "-") }

func (s *sandbox) shell(script string) {
	s.t.Helper()
	testbed.Need(s.t, testbed.Iptables)
	s.run(script, "sh", "-e")
}

func (s *sandbox) read() *controls.Firewall {
	s.t.Helper()
	firewall, err := Read(s.netns, workload)
	must(s.t, err)
	return firewall
}

type destination struct {
	protocol controls.Protocol
	address  netip.Addr
	port     uint16
}

func (d destination) in(o controls.Opening) bool {
	return d.protocol == o.Protocol && o.First.Compare(d.address) <= 0 && d.address.Compare(o.Last) <= 0 && o.FirstPort <= d.port && d.port <= o.LastPort
}

// standIns lie on both sides of the edges that the tests' rules draw.
func standIns() []destination {
	var all []destination
	for text := range strings.FieldsSeq(`192.0.2.7 198.18.0.4 198.18.0.5 198.18.0.6 198.18.0.9 198.18.0.10 198.18.0.255 198.18.1.0
		198.18.1.127 198.18.1.128 198.19.0.1 203.0.113.9 2001:db8::4 2001:db8::5 2001:db8::6 2001:db8:1::1 2001:db8:2::`) {
		address := netip.MustParseAddr(text)
		all = append(all, destination{controls.ICMP, address, 0})
		for _, port := range []uint16{1, 22, 53, 79, 80, 81, 443, 1023, 1024, 8000, 8080, 8081, 65535} {
			all = append(all, destination{controls.TCP, address, port}, destination{controls.UDP, address, port})
		}
	}
	return all
}

// compare sends to every stand-in. What is said to be open must arrive, and so must nothing else
// unless some rule was left unread.
func (s *sandbox) compare(firewall *controls.Firewall) {
	s.t.Helper()
	arrived := s.arrivals(standIns())
	var wrong []string
	for _, d := range standIns() {
		open := slices.ContainsFunc(firewall.Openings, d.in)
		if open && !arrived[d] || !open && arrived[d] && len(firewall.Unread) == 0 {
			wrong = append(wrong, fmt.Sprintf("%s %s port %d: said to be open: %t, arrived: %t", d.protocol, d.address, d.port, open, arrived[d]))
		}
	}
	if wrong != nil {
		s.t.Errorf("the kernel disagrees on %d destinations, such as %s\n%s", len(wrong), wrong[0], strings.Join(firewall.Rules, "\n"))
	}
}

// markerType is an EtherType for experiments, which no IP rule sees.
const markerType = 0x88b5

func bigEndian(n uint16) uint16 { return binary.NativeEndian.Uint16(network16(n)) }

func (s *sandbox) arrivals(destinations []destination) map[destination]bool {
	s.t.Helper()
	far, err := net.InterfaceByName(s.far)
	must(s.t, err)
	watch, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	must(s.t, err)
	defer unix.Close(watch)
	must(s.t, unix.SetsockoptInt(watch, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 8<<20))
	must(s.t, unix.SetsockoptTimeval(watch, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 30}))
	must(s.t, unix.Bind(watch, &unix.SockaddrLinklayer{Protocol: bigEndian(unix.ETH_P_ALL), Ifindex: far.Index}))
	must(s.t, Inside(s.netns, func() error { return sendAll(destinations) }))

	arrived := map[destination]bool{}
	for frame := make([]byte, 2048); ; {
		_, from, err := unix.Recvfrom(watch, frame, 0)
		if err == unix.EINTR {
			continue
		}
		must(s.t, err)
		var number byte
		var d destination
		var transport []byte
		switch bigEndian(from.(*unix.SockaddrLinklayer).Protocol) {
		case markerType:
			return arrived
		case unix.ETH_P_IP:
			number, d.address, transport = frame[9], address(frame[16:20]), frame[20:]
		case unix.ETH_P_IPV6:
			number, d.address, transport = frame[6], address(frame[24:40]), frame[40:]
		}
		switch number {
		case unix.IPPROTO_TCP:
			d.protocol, d.port = controls.TCP, binary.BigEndian.Uint16(transport[2:])
		case unix.IPPROTO_UDP:
			d.protocol, d.port = controls.UDP, binary.BigEndian.Uint16(transport[2:])
		case unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6:
			d.protocol = controls.ICMP
		}
		arrived[d] = true
	}
}

// sendAll sends one packet to each destination as the workload, and then the marker.
func sendAll(destinations []destination) error {
	if err := os.WriteFile("/proc/sys/net/ipv4/ping_group_range", []byte("0 0"), 0); err != nil {
		return err
	}
	// These ids are the thread's own, and are the ones that rules go by.
	_, _ = unix.Setfsuid(int(workload.UID)), unix.Setfsgid(int(workload.GID))
	defer func() { _, _ = unix.Setfsuid(0), unix.Setfsgid(0) }()
	for _, d := range destinations {
		if err := d.send(); err != nil {
			return err
		}
	}
	all, err := links()
	if err != nil {
		return err
	}
	eth0 := all[slices.IndexFunc(all, func(l link) bool { return l.name == "eth0" })]
	marker, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(marker)
	return unix.Sendto(marker, make([]byte, 64), 0, &unix.SockaddrLinklayer{Protocol: bigEndian(markerType), Ifindex: int(eth0.index), Halen: 6})
}

func (d destination) send() error {
	domain, icmp, echo := unix.AF_INET6, unix.IPPROTO_ICMPV6, byte(128)
	var to unix.Sockaddr = &unix.SockaddrInet6{Addr: d.address.As16(), Port: int(d.port)}
	if d.address.Is4() {
		domain, icmp, echo, to = unix.AF_INET, unix.IPPROTO_ICMP, 8, &unix.SockaddrInet4{Addr: d.address.As4(), Port: int(d.port)}
	}
	kind, number := unix.SOCK_DGRAM, 0
	if d.protocol == controls.TCP {
		kind = unix.SOCK_STREAM
	}
	if d.protocol == controls.ICMP {
		number = icmp
	}
	socket, err := unix.Socket(domain, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, number)
	if err != nil {
		return err
	}
	// Only what arrives counts, so the calls' own results do not.
	if d.protocol == controls.TCP {
		_ = unix.Connect(socket, to)
	} else {
		_ = unix.Sendto(socket, []byte{echo, 7: 0}, 0, to)
	}
	return unix.Close(socket)
}

// summary writes openings as "tcp,udp 192.0.2.0/24 80-81", leaving out ports where all are open.
func summary(openings []controls.Opening) []string {
	var blocks []string
	protocols := map[string][]string{}
	for _, o := range openings {
		block := addressesText(o.First, o.Last)
		if o.FirstPort == o.LastPort {
			block += fmt.Sprint(" ", o.FirstPort)
		} else if o.FirstPort != 0 || o.LastPort != 65535 {
			block += fmt.Sprintf(" %d-%d", o.FirstPort, o.LastPort)
		}
		if protocols[block] == nil {
			blocks = append(blocks, block)
		}
		protocols[block] = append(protocols[block], string(o.Protocol))
	}
	for i, block := range blocks {
		blocks[i] = strings.Replace(strings.Join(protocols[block], ","), "tcp,udp,icmp", "all", 1) + " " + block
	}
	return blocks
}
