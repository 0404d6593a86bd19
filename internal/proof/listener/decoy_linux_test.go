package listener

import (
	"net"
	"syscall"
	"testing"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

func TestFullReceiveBufferIsAnError(t *testing.T) {
	socket := listenUDP()
	_ = socket.SetReadBuffer(1)
	conn := must(net.Dial("udp", socket.LocalAddr().String()))
	defer conn.Close()
	for range 100 {
		write(conn, "filler")
	}
	log := NewLog()
	lost := expect(log)
	write(conn, string(lost))

	d := ServePackets(socket, log)
	defer d.Close()
	_ = socket.SetReadBuffer(1 << 16)
	wantError(t, d.Settle(bounded(t), sendTo(d)), "the kernel dropped")
	wantSeen(t, log, lost, false)
	if err := d.SettleSince(bounded(t), d.Checkpoint(), sendTo(d)); err != nil {
		t.Fatal(err)
	}
}

func TestFullBacklogIsAnError(t *testing.T) {
	l := listen()
	_ = rawSocket(l).Control(func(fd uintptr) { _ = syscall.Listen(int(fd), 4) })
	address := &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: l.Addr().(*net.TCPAddr).Port}
	for range 10 {
		fd := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK, 0))
		defer syscall.Close(fd)
		_ = syscall.Connect(fd, address)
	}
	d, _ := startStream(t, l)
	wantError(t, d.Settle(bounded(t), sendTo(d)), "backlog")
}

// A client that closes without reading its answer leaves resets, which the kernel may count as the
// listener's drops.
func TestClientsThatHangUpAreNoLoss(t *testing.T) {
	d, _ := startStream(t, listen())
	for range 5000 {
		settle(t, d)
	}
}

func TestOnlyEchoRequestsCount(t *testing.T) {
	socket, err := net.ListenPacket("ip4:icmp", "127.0.0.1")
	if err != nil {
		t.Skipf("needs a raw socket: %v", err)
	}
	log := NewLog()
	d := ServePackets(socket, log)
	defer d.Close()
	send := func(kind ipv4.ICMPType, sent token.Token) error {
		message := icmp.Message{Type: kind, Body: &icmp.RawBody{Data: []byte("\x00\x00\x00\x00" + sent)}}
		_, err := socket.WriteTo(must(message.Marshal(nil)), socket.LocalAddr())
		return err
	}
	for kind, want := range map[ipv4.ICMPType]bool{
		ipv4.ICMPTypeEcho: true, ipv4.ICMPTypeEchoReply: false, ipv4.ICMPTypeDestinationUnreachable: false,
	} {
		sent := expect(log)
		if err := send(kind, sent); err != nil {
			t.Fatal(err)
		}
		if err := d.Settle(bounded(t), func(marker token.Token) error { return send(ipv4.ICMPTypeEcho, marker) }); err != nil {
			t.Fatal(err)
		}
		wantSeen(t, log, sent, want)
	}
}
