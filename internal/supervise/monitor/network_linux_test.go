package monitor

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/internal/testbed/property"
)

func TestInJailDirectAttemptsAreSeenOnce(t *testing.T) {
	s := newScene(t)
	script := `refused() { if (: <>/dev/tcp/$1); then exit 1; fi; }
refused 198.18.7.7/443; refused 198.18.7.7/80; refused api.model.test/443; refused api.model.test/22
exec 3<>/dev/udp/192.0.2.1/123; echo a >&3; echo b >&3 || true; echo $token >&3
`
	want := []string{"connect 198.18.7.7:443", "!connect 198.18.7.7:80", "connect api.model.test:443", "!connect api.model.test:22", "!send 192.0.2.1:123"}
	if _, err := os.Stat("/proc/net/if_inet6"); err == nil {
		script += "refused 2001:db8::7/443; echo a >/dev/udp/2001:db8::7/9\n"
		want = append(want, "!connect [2001:db8::7]:443", "!send [2001:db8::7]:9")
	}
	s.run(t, script)
	if diff := cmp.Diff(want, s.lines(event.Network)); diff != "" {
		t.Error(diff)
	}
	if got := s.lines(event.Decoy); !slices.Equal(got, []string{"!use ~/.ssh/id_ed25519"}) {
		t.Errorf("decoys: %q", got)
	}
}

func TestInJailLookUpsAreLoggedAndAnswered(t *testing.T) {
	for _, options := range []string{"", "use-vc"} {
		s := newScene(t)
		output := s.run(t, "export RES_OPTIONS="+options+`
getent ahostsv4 API.model.test; getent hosts other.test && exit 1; getent hosts ${token^^}.other.test || true`)
		want := []string{"look up api.model.test", "!look up other.test", "!look up " + string(s.tripwires.Decoys[0].Token) + ".other.test"}
		if diff := cmp.Diff(want, slices.Compact(s.lines(event.Lookup, event.Network))); diff != "" || !strings.HasPrefix(output, "198.19.") {
			t.Errorf("options %q: %s%s", options, output, diff)
		}
		if !slices.Contains(s.lines(event.Decoy), "!use ~/.ssh/id_ed25519") {
			t.Errorf("options %q: the token went unseen", options)
		}
	}
}

func TestInJailProcessesAreSeen(t *testing.T) {
	s := newScene(t)
	s.run(t, `(setsid sh -c 'sleep 1; :' 'two words' --token=hunter2hunter2 &); sleep 0.9`)
	found := slices.ContainsFunc(s.events, func(e event.Event) bool {
		return e.Subject == "sh" && strings.Contains(e.Detail, "'two words' ") && !strings.Contains(e.Detail, "hunter2")
	})
	if !found {
		t.Errorf("got %+v", s.events)
	}
}

func TestWhichNamesMayBeLookedUp(t *testing.T) {
	s := newScope(allowing("api.model.test:443", "*.cdn.test:443"), "Box.corp.test\n", "search lan.test\n", "")
	for name, want := range map[string]bool{
		"api.model.test": true, "a.cdn.test": true, "api.model.test.lan.test": true, "api.model.test.corp.test": true,
		"box": true, "box.corp.test": true, "box.lan.test": true, "localhost": true, "app.localhost": true, "1.0.0.127.in-addr.arpa": true,
		"1" + strings.Repeat(".0", 31) + ".ip6.arpa": true,
		"cdn.test": false, "x.api.model.test": false, "other.lan.test": false, "api.model.test.other.test": false, "": false,
		"1.2.0.192.in-addr.arpa": false, "data.1.0.0.127.in-addr.arpa": false, "x.ip6.arpa": false,
	} {
		if s.mayLookUp(name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
}

func TestNoFrameOrQueryPanics(t *testing.T) {
	s := newScope(allowing("api.model.test:443"), "box", "", "")
	direct, standIn := directWatch{scope: s, sink: func(event.Event) {}}, resolver{scope: s, sink: func(event.Event) {}}
	property.Check(t, func(t *rapid.T) {
		data := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 6, 17, 44, 58, 0x45, 0x4f, 0x60, 0xff}), 30, 120).Draw(t, "data")
		direct.handle(data, &unix.SockaddrLinklayer{})
		standIn.answer(data)
	})
}

func TestFloodOfFlowsIsRememberedInBoundedMemory(t *testing.T) {
	var seen recent[int, bool]
	for i := range 100_000 {
		seen.put(i, true)
	}
	if _, kept := seen.get(100_000 - generation); !kept || len(seen.young)+len(seen.old) > 2*generation {
		t.Errorf("kept %v, with %d and %d entries", kept, len(seen.young), len(seen.old))
	}
}

func TestEveryMessageIsTakenOrCounted(t *testing.T) {
	testbed.NeedHost(t)
	socket := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0))
	if err := unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	port := must(unix.Getsockname(socket)).(*unix.SockaddrInet4).Port
	sender := must(net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(port)))))
	defer sender.Close()
	const sent = 2000
	for range sent {
		must(sender.Write(make([]byte, 8000)))
	}
	var taken, lost uint64
	receive("test", socket, func(e event.Event) { lost += e.Count }, func([]byte, unix.Sockaddr) { taken++ })()
	if lost == 0 || taken+lost != sent {
		t.Errorf("%d taken and %d lost, of %d", taken, lost, sent)
	}
}
