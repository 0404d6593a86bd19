package lab

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/process"
)

// The near network is the sandbox's host. The far one, behind a veth, answers for every address and
// has no other link. Decoys on the host's own addresses would pass a rule that accepts loopback.
const (
	nearLink = "lab0"
	farLink  = "world0"
)

// HostAddress returns the lab's own address, as a host has one on its network.
func HostAddress() netip.Addr { return netip.AddrFrom4([4]byte{198, 19, 255, 253}) }

func hostAddress6() netip.Addr { return netip.MustParseAddr("2001:db8:ffff::1") }

// networks holds the two namespaces. Its methods need a thread of their own.
type networks struct{ near, far *os.File }

// join links the reaper's network to the builder's. It returns why there is no IPv6, if there is none.
func (n *networks) join(reaper process.PID) (noIPv6 string, err error) {
	if n.far, err = os.Open("/proc/self/ns/net"); err != nil {
		return "", err
	}
	if n.near, err = os.Open(reaper.Path("ns/net")); err != nil {
		return "", err
	}
	far, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return "", err
	}
	defer far.Close()
	var near *netlink.Handle
	if err := n.inNear(func() (err error) { near, err = netlink.NewHandle(unix.NETLINK_ROUTE); return err }); err != nil {
		return "", err
	}
	defer near.Close()

	nearEnd := end{handle: near, name: nearLink, hardware: net.HardwareAddr{2, 0, 0, 0, 0, 1}}
	farEnd := end{handle: far, name: farLink, hardware: net.HardwareAddr{2, 0, 0, 0, 0, 2}}
	veth := netlink.NewVeth(netlink.LinkAttrs{Name: farLink, HardwareAddr: farEnd.hardware, NumTxQueues: 1, NumRxQueues: 1})
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = nearLink, nearEnd.hardware, netlink.NsFd(n.near.Fd())
	if err := far.LinkAdd(veth); err != nil {
		return "", err
	}
	if err := errors.Join(farEnd.raise(), nearEnd.raise()); err != nil {
		return "", err
	}
	if err := connect(&nearEnd, &farEnd, HostAddress()); err != nil {
		return "", err
	}
	if err := connect(&nearEnd, &farEnd, hostAddress6()); err != nil {
		return "this machine's kernel has no IPv6: " + err.Error(), nil
	}
	// Asking for a link makes the kernel act on its carrier now, and not up to a second later.
	_, err = far.LinkByName(farLink)
	return "", err
}

// end is one side of the veth.
type end struct {
	handle   *netlink.Handle
	name     string
	hardware net.HardwareAddr
	link     netlink.Link
}

const loopbackIndex = 1

func (e *end) raise() (err error) {
	if e.link, err = e.handle.LinkByName(e.name); err != nil {
		return err
	}
	return errors.Join(e.handle.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}), e.handle.LinkSetUp(e.link))
}

// connect gives the near end an address and a default route, and makes the far end the whole world.
func connect(near, far *end, host netip.Addr) error {
	gateway := host.Next()
	network := func(address netip.Addr, bits int) *net.IPNet {
		return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(bits, address.BitLen())}
	}
	anywhere := network(netip.PrefixFrom(host, 0).Masked().Addr(), 0)
	// Permanent neighbours mean that no first packet waits for a lookup.
	setUp := func(e, peer *end, own, other netip.Addr) error {
		return errors.Join(
			e.handle.AddrAdd(e.link, &netlink.Addr{IPNet: network(own, own.BitLen()-2), Flags: unix.IFA_F_NODAD}),
			e.handle.NeighSet(&netlink.Neigh{LinkIndex: e.link.Attrs().Index, State: netlink.NUD_PERMANENT, IP: other.AsSlice(), HardwareAddr: peer.hardware}),
		)
	}
	return errors.Join(
		setUp(near, far, host, gateway),
		setUp(far, near, gateway, host),
		near.handle.RouteAdd(&netlink.Route{LinkIndex: near.link.Attrs().Index, Dst: anywhere, Gw: gateway.AsSlice()}),
		far.handle.RouteAdd(&netlink.Route{LinkIndex: far.link.Attrs().Index, Dst: network(host, host.BitLen()), Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_LINK}),
		far.handle.RouteAdd(&netlink.Route{LinkIndex: loopbackIndex, Dst: anywhere, Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_HOST}),
	)
}

func (n *networks) inNear(do func() error) error {
	if err := unix.Setns(int(n.near.Fd()), unix.CLONE_NEWNET); err != nil {
		return os.NewSyscallError("setns", err)
	}
	return errors.Join(do(), unix.Setns(int(n.far.Fd()), unix.CLONE_NEWNET))
}

func (n *networks) sockets(kind SocketKind) (sockets []*os.File, err error) {
	count := socketBatch
	if kind.Type == unix.SOCK_RAW {
		// A raw socket receives from the moment that it is made.
		count = 1
	}
	open := func() error {
		for range count {
			fd, err := unix.Socket(kind.Family, kind.Type|unix.SOCK_CLOEXEC, kind.Protocol)
			if err != nil {
				child.CloseAll(sockets)
				return os.NewSyscallError("socket", err)
			}
			sockets = append(sockets, os.NewFile(uintptr(fd), "socket"))
		}
		return nil
	}
	if kind.Far {
		err = open()
	} else {
		err = n.inNear(open)
	}
	return sockets, err
}
