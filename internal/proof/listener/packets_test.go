package listener

import (
	"net"
	"runtime"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

func listenUDP() *net.UDPConn {
	return must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
}

func receive(conn net.Conn) []byte {
	buffer := make([]byte, 4096)
	return buffer[:must(conn.Read(buffer))]
}

func TestPacketsAnswerOnlyExpectedTokens(t *testing.T) {
	log := NewLog()
	d := ServePackets(listenUDP(), log)
	defer d.Close()
	stranger, probe, sent := dial(t, d), dial(t, d), expect(log)
	for _, message := range []string{"", "hello", receipt, string(token.New())} {
		write(stranger, message)
	}
	write(probe, strings.Repeat("x", 8000)+string(sent))
	if answer := receive(probe); len(answer) >= token.Length {
		t.Errorf("the answer %q is as long as a token", answer)
	}
	wantSeen(t, log, sent, true)

	// Answers leave in order, so the stranger's first datagram is this one if it got no answer.
	must(d.socket.(net.PacketConn).WriteTo([]byte("end"), stranger.LocalAddr()))
	if first := string(receive(stranger)); first != "end" {
		t.Errorf("a stranger got %q", first)
	}
}

func TestSettleCoversEarlierDatagrams(t *testing.T) {
	log := NewLog()
	d := ServePackets(listenUDP(), log)
	defer d.Close()
	conn := dial(t, d)
	for range 200 {
		sent := expect(log)
		write(conn, string(sent))
		settle(t, d)
		wantSeen(t, log, sent, true)
	}
}

func TestIdleDecoysAreLight(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a decoy holds its buffer on Windows")
	}
	inUse := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc + stats.StackInuse)
	}
	const pairs = 1000
	log, before := NewLog(), inUse()
	for range pairs {
		for _, d := range []*Decoy{ServePackets(listenUDP(), log), ServeStream(listen(), log)} {
			t.Cleanup(d.Close)
			settle(t, d)
		}
	}
	each := (inUse() - before) / (2 * pairs)
	t.Logf("%d bytes a decoy", each)
	if each > 16<<10 {
		t.Errorf("an idle decoy takes %d bytes", each)
	}
}
