package monitor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/proof/listener"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

// resolver logs questions and answers them by itself.
type resolver struct {
	*scope
	decoys []Decoy
	sink   event.Sink
}

func (r *resolver) serve(sockets Sockets, sensor *Sensor) error {
	for i, address := range r.resolvers {
		if slices.Contains(r.resolvers[:i], address) {
			continue
		}
		if address.Is6() && address.IsLinkLocalUnicast() {
			// The lab has no link by that zone's name, so no question can be sent there.
			continue
		}
		datagrams, err := bindResolver(sockets, address.Unmap(), unix.SOCK_DGRAM)
		if address.Is6() && errors.Is(err, unix.EAFNOSUPPORT) {
			continue
		} else if err != nil {
			return err
		}
		sensor.stops = append(sensor.stops, receive("dns", datagrams, r.sink, func(query []byte, from unix.Sockaddr) {
			if answer := r.answer(query); answer != nil {
				_ = unix.Sendto(datagrams, answer, 0, from)
			}
		}))
		streams, err := bindResolver(sockets, address.Unmap(), unix.SOCK_STREAM)
		if err != nil {
			return err
		}
		sensor.stops = append(sensor.stops, r.serveStreams(streams))
	}
	return nil
}

func bindResolver(sockets Sockets, address netip.Addr, socketType int) (int, error) {
	kind := lab.SocketKind{Far: !address.IsLoopback() && !address.IsUnspecified(), Family: unix.AF_INET6, Type: socketType}
	var name unix.Sockaddr = &unix.SockaddrInet6{Addr: address.As16(), Port: dnsPort}
	if address.Is4() {
		kind.Family, name = unix.AF_INET, &unix.SockaddrInet4{Addr: address.As4(), Port: dnsPort}
	}
	socket, err := sockets.open(kind)
	if err == nil {
		// The far network answers for every address without having any.
		err = errors.Join(unix.SetsockoptInt(socket, unix.IPPROTO_IP, unix.IP_FREEBIND, 1), unix.Bind(socket, name))
		if err == nil && socketType == unix.SOCK_STREAM {
			err = unix.Listen(socket, unix.SOMAXCONN)
		}
		if err != nil {
			_ = unix.Close(socket)
		}
	}
	if err != nil {
		return -1, fmt.Errorf("stand in for the resolver %s: %w", address, err)
	}
	return socket, nil
}

func (r *resolver) serveStreams(socket int) (stop func()) {
	const mostStreams = 256
	var streams sync.Map
	var count atomic.Int32
	var running sync.WaitGroup
	stopAccepting := pump("dns", socket, r.sink, func(int) error {
		fd, _, err := unix.Accept4(socket, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if errors.Is(err, unix.ECONNABORTED) {
			return nil
		} else if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), "dns")
		defer file.Close()
		stream, err := net.FileConn(file)
		if err != nil {
			return err
		}
		if count.Load() >= mostStreams {
			r.sink(dropped("dns", "too many connections to the resolver were open", 1))
			return stream.Close()
		}
		count.Add(1)
		streams.Store(stream, nil)
		running.Go(func() {
			r.converse(stream)
			streams.Delete(stream)
			count.Add(-1)
			_ = stream.Close()
		})
		return nil
	})
	return func() {
		stopAccepting()
		for stream := range streams.Range {
			// What has arrived can still be read, and then the stream ends.
			_ = stream.(*net.TCPConn).CloseRead()
			_ = stream.(*net.TCPConn).SetReadDeadline(time.Now().Add(drainLimit))
		}
		running.Wait()
	}
}

func (r *resolver) converse(stream net.Conn) {
	for heard := true; ; {
		var size [2]byte
		if _, err := io.ReadFull(stream, size[:]); err != nil {
			return
		}
		query := make([]byte, binary.BigEndian.Uint16(size[:]))
		n, _ := io.ReadFull(stream, query)
		answer := r.answer(query[:n])
		if answer == nil {
			return
		}
		// The questions of a client that takes no answers are still logged.
		if heard {
			_ = stream.SetWriteDeadline(time.Now().Add(drainLimit))
			_, err := stream.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
			heard = err == nil
		}
	}
}

// answer reports a query, and returns nil if it gets no reply.
func (r *resolver) answer(query []byte) []byte {
	defer reportTokens(r.sink, r.decoys, query, "a question to the resolver")
	questions := parseQuery(query)
	if len(questions) == 0 {
		r.sink(event.Event{
			Time: time.Now(), Kind: event.Lookup, Subject: "the resolver", Action: "send", Route: event.Direct, Decision: event.Refused, Violation: true,
			Detail: "a message that is no question",
		})
		return nil
	}
	var addresses []netip.Addr
	for _, question := range questions {
		e := r.lookUp(question)
		e.Decision = event.Refused
		if address := r.addressOf(e.Subject); len(questions) == 1 && !e.Violation && address.IsValid() {
			e.Decision, addresses = event.Allowed, []netip.Addr{address}
		}
		r.sink(e)
	}
	answer := listener.AnswerDNS(query, func(string) []netip.Addr { return addresses }, math.MaxUint16)
	if answer != nil {
		// Clients such as nslookup pass over a resolver that does not offer recursion.
		const flagsByte, recursionAvailable = 3, 0x80
		answer[flagsByte] |= recursionAvailable
	}
	return answer
}

// addressOf gives an allowed name a made-up address in 198.19.0.0/17, by which a direct attempt at
// that name is then known.
func (r *resolver) addressOf(name string) netip.Addr {
	if r.isOwn(name) {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	if !r.allowed.AllowsHost(name) {
		return netip.Addr{}
	}
	sum := crc32.ChecksumIEEE([]byte(name))
	address := netip.AddrFrom4([4]byte{198, 19, byte(sum>>8) & 0x7f, byte(sum)})
	r.learn(name, address)
	return address
}
