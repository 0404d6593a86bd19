//go:build linux

package agents

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
)

// tapLabs records the TCP streams in each network that a run makes, until the run ends. An agent takes far longer to
// start than the tap to find it, and repeats its key and the whole conversation in each request.
func tapLabs(t testing.TB, run int) []byte {
	t.Helper()
	own, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", run))
	sockets, streams := map[string]int{}, map[string][]byte{}
	packet := make([]byte, 1<<18)
	for isRunning := true; isRunning; time.Sleep(25 * time.Millisecond) {
		isRunning = process.PID(run).Running()
		for _, pid := range process.PID(run).Descendants() {
			path := fmt.Sprintf("/proc/%d/ns/net", pid)
			network, err := os.Readlink(path)
			if _, isTapped := sockets[network]; err != nil || isTapped || network == own {
				continue
			}
			// It fails where the process has just ended.
			if socket, err := packetSocketIn(path); err == nil {
				sockets[network] = socket
			}
		}
		for network, socket := range sockets {
			for n, err := unix.Read(socket, packet); err == nil; n, err = unix.Read(socket, packet) {
				ends, data := tcpSegment(packet[:n])
				streams[network+ends] = append(streams[network+ends], data...)
			}
		}
	}
	for _, socket := range sockets {
		_ = unix.Close(socket)
	}
	return bytes.Join(slices.Collect(maps.Values(streams)), []byte("\n"))
}

// packetSocketIn returns one that gets the IPv4 packets of a network namespace.
func packetSocketIn(path string) (socket int, err error) {
	network, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer network.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		// The thread stays locked, and so ends with the goroutine.
		runtime.LockOSThread()
		if err = unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err != nil {
			return
		}
		ipv4 := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_IP))
		socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, int(ipv4))
	}()
	<-done
	const room = 64 << 20
	if err == nil && unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, room) != nil {
		_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUF, room)
	}
	return socket, err
}

// tcpSegment returns a packet's addresses and ports, and its data. It returns any other packet whole.
func tcpSegment(packet []byte) (ends string, data []byte) {
	const shortestHeader = 20
	if len(packet) < shortestHeader || packet[9] != unix.IPPROTO_TCP {
		return "", packet
	}
	segment := packet[min(len(packet), 4*int(packet[0]&0xf)):]
	if len(segment) < shortestHeader {
		return "", packet
	}
	return string(packet[12:20]) + string(segment[:4]), segment[min(len(segment), 4*int(segment[12]>>4)):]
}
