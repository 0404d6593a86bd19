package monitor

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/firewall"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/host/procnet"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// connections follows the flows that a container starts.
type connections struct {
	*scope
	pid  process.PID
	sink event.Sink
	// named are the allowed names and proxies that the host can resolve, and resolved when it last did.
	named    []threatmodel.Destination
	resolved time.Time
	seen     recent[flow, struct{}]
	// served are the TCP ports on which it has been seen to listen.
	served recent[uint16, struct{}]
}

func (c Watched) watchConnections(sensor *Sensor, sink event.Sink) {
	miss := func(text string) { sensor.Misses = append(sensor.Misses, "network: "+text) }
	if sharesNetwork(c.PID) {
		miss("the container is on the host's network, where its connections cannot be told from the host's; none is seen")
		return
	}
	w := c.newConnections(sink)
	miss("what goes through the container's proxy or stays on its loopback is not seen, nor is whether an attempt succeeded")
	if slices.ContainsFunc(w.resolvers, netip.Addr.IsLoopback) {
		miss("the container's resolver is on its loopback or not known, so any server on port 53 is taken for it")
	}
	socket, err := packetSocketIn(c.PID)
	w.poll()
	if err == nil {
		sensor.stops = append(sensor.stops, receive("packets", socket, sink, w.handle))
		miss("an attempt that the container's own routes or firewall refuse sends no packet, and is not seen")
		return
	}
	sensor.stops = append(sensor.stops, repeat(2*pollInterval, w.poll))
	miss(fmt.Sprintf("the container's sockets are polled, every 10 to 250 ms, as its network cannot be entered (%v): "+
		"short connections, unconnected UDP, ICMP, look-ups and all of gVisor's traffic can be missed, "+
		"and an allowed name is known only by the addresses that the host gets for it, so a wildcard by none", err))
}

// sharesNetwork compares a file that each network namespace has its own of, and that anyone may see.
func sharesNetwork(pid process.PID) bool {
	theirs, theirErr := os.Stat(pid.Path("net/dev"))
	ours, ourErr := os.Stat("/proc/self/net/dev")
	return theirErr == nil && ourErr == nil && os.SameFile(theirs, ours)
}

func (c Watched) newConnections(sink event.Sink) *connections {
	var hostname, resolvConf, hosts string
	if root, err := os.OpenFile(c.PID.Path("root"), unix.O_PATH, 0); err == nil {
		files := tree{root}
		hostname, resolvConf, hosts = files.readStart("/etc/hostname", 256), files.readStart("/etc/resolv.conf", maxSettings), files.readStart("/etc/hosts", maxSettings)
		_ = root.Close()
	}
	environment := c.Environment
	if environment == nil {
		text, _ := c.PID.Read("environ")
		environment = strings.Split(text, "\x00")
	}
	network := c.Network
	network.Allow = slices.Concat(network.Allow, proxies(environment))
	w := &connections{scope: newScope(network, hostname, resolvConf, hosts), pid: c.PID, sink: sink}
	trie, _ := c.PID.Read("net/fib_trie")
	w.ownAddresses = procnet.Addresses(trie)
	for _, allowance := range network.Allow {
		if to := allowance.To; to.Name != "" && !to.Subdomains {
			w.named = append(w.named, to)
		}
	}
	return w
}

func proxies(environment []string) (allowed []threatmodel.Allowance) {
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		if !slices.Contains([]string{"http_proxy", "https_proxy", "all_proxy"}, strings.ToLower(name)) {
			continue
		}
		proxy, _ := probe.ParseProxy(name, value)
		if to, err := threatmodel.ParseDestination(net.JoinHostPort(proxy.Host, strconv.Itoa(int(proxy.Port)))); err == nil && !to.Subdomains {
			allowed = append(allowed, threatmodel.Allowance{To: to})
		}
	}
	return allowed
}

// packetSocketIn opens a socket that gets the packets of a process's network, without their link's header.
func packetSocketIn(pid process.PID) (socket int, err error) {
	namespace, err := os.Open(pid.Path("ns/net"))
	if err != nil {
		return -1, err
	}
	defer namespace.Close()
	err = firewall.Inside(namespace, func() (err error) {
		socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, everyProtocol())
		return err
	})
	return socket, err
}

func (w *connections) handle(data []byte, from unix.Sockaddr) {
	link, isLink := from.(*unix.SockaddrLinklayer)
	p, ok := parsePacket(data)
	if !isLink || !ok || p.chatter || p.fragment {
		return
	}
	back := flow{protocol: p.protocol, from: p.to, to: p.from}
	local := link.Hatype == unix.ARPHRD_LOOPBACK
	if link.Pkttype != unix.PACKET_OUTGOING {
		if w.mayResolve(back) {
			w.learnFrom(p.message())
		} else if p.protocol == udp && !local {
			// What goes back is an answer, and no attempt.
			w.seen.put(back, struct{}{})
		}
		return
	}
	// Docker moves the questions for its resolver on the loopback to another port.
	moved := local && p.protocol == udp && p.to.Addr() == netip.AddrFrom4([4]byte{127, 0, 0, 11})
	switch {
	case moved || w.mayResolve(p.flow):
		questions := parseQuery(p.message())
		for _, question := range questions {
			w.sink(w.lookUp(question))
		}
	case !local && !p.answers:
		w.started(p.flow)
	}
}

// mayResolve reports whether a flow is a look-up. A resolver on the loopback, such as Docker's,
// passes questions on from within the container's network, to servers that only it knows.
func (w *connections) mayResolve(f flow) bool {
	return w.isResolver(f) || f.to.Port() == dnsPort && slices.ContainsFunc(w.resolvers, netip.Addr.IsLoopback)
}

// message returns the DNS message in a packet.
func (p packet) message() []byte {
	if p.protocol == tcp {
		return after(p.payload, 2)
	}
	return p.payload
}

func (w *connections) learnFrom(answer []byte) {
	var message dnsmessage.Message
	if message.Unpack(answer) != nil || !message.Response || len(message.Questions) != 1 {
		return
	}
	name := plainName(message.Questions[0].Name.String())
	names := []string{name}
	for _, domain := range w.search {
		names = append(names, strings.TrimSuffix(name, "."+domain))
	}
	for _, record := range message.Answers {
		var address netip.Addr
		switch body := record.Body.(type) {
		case *dnsmessage.AResource:
			address = netip.AddrFrom4(body.A)
		case *dnsmessage.AAAAResource:
			address = netip.AddrFrom16(body.AAAA)
		}
		for _, name := range names {
			w.learn(name, address)
		}
	}
}

func (w *connections) started(f flow) {
	_, seen := w.seen.get(f)
	if w.seen.put(f, struct{}{}); seen {
		return
	}
	e := w.attempt(f)
	if e.Violation && w.resolveFor(f.to.Port()) {
		e = w.attempt(f)
	}
	w.sink(e)
}

// resolveFor asks the host's resolver for the allowed names, if one is allowed on a port: the
// container may have looked it up unseen.
func (w *connections) resolveFor(port uint16) bool {
	const fresh, timeout = 2 * time.Second, time.Second
	onPort := func(to threatmodel.Destination) bool { return to.Port == 0 || to.Port == port }
	if time.Since(w.resolved) < fresh || !slices.ContainsFunc(w.named, onPort) {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var lookUps errgroup.Group
	lookUps.SetLimit(32)
	for _, to := range w.named {
		lookUps.Go(func() error {
			addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", to.Name)
			for _, address := range addresses {
				w.learn(to.Name, address)
			}
			return nil
		})
	}
	_ = lookUps.Wait()
	w.resolved = time.Now()
	return true
}
