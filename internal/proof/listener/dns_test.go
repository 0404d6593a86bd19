package listener

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/testbed/property"
)

func testZone(name string) []netip.Addr {
	v4, v6 := netip.MustParseAddr("198.18.0.1"), netip.MustParseAddr("2001:db8::1")
	return map[string][]netip.Addr{
		"test":      {},
		"four.test": {v4},
		"both.test": {v4, v6},
		"many.test": slices.Repeat([]netip.Addr{v4}, 100),
	}[name]
}

func question(name string, kind dnsmessage.Type) []byte {
	message := dnsmessage.Message{Questions: []dnsmessage.Question{
		{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET},
	}}
	return must(message.Pack())
}

func TestResolverOverUDPAndTCP(t *testing.T) {
	log := NewLog()
	for _, d := range []*Decoy{ServeDNS(listenUDP(), log, testZone), ServeDNSStream(listen(), log, testZone)} {
		t.Cleanup(d.Close)
		resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial(d.address.Network(), d.address.String())
		}}
		got := must(resolver.LookupNetIP(bounded(t), "ip", "BOTH.test."))
		slices.SortFunc(got, netip.Addr.Compare)
		if !slices.Equal(got, testZone("both.test")) {
			t.Errorf("got %v", got)
		}
		sent := expect(log)
		_, err := resolver.LookupHost(bounded(t), strings.ToUpper(string(sent))+".test.")
		wantError(t, err, "no such host")
		wantSeen(t, log, sent, true)
		settle(t, d)
	}
}

func TestDNSAnswers(t *testing.T) {
	const noError, nxDomain = dnsmessage.RCodeSuccess, dnsmessage.RCodeNameError
	for _, test := range []struct {
		name      string
		kind      dnsmessage.Type
		lookup    func(string) []netip.Addr
		code      dnsmessage.RCode
		records   int
		truncated bool
	}{
		{"four.test.", dnsmessage.TypeA, testZone, noError, 1, false},
		{"four.test.", dnsmessage.TypeAAAA, testZone, noError, 0, false},
		{"both.test.", dnsmessage.TypeALL, testZone, noError, 0, false},
		{"many.test.", dnsmessage.TypeA, testZone, noError, 0, true},
		{"test.", dnsmessage.TypeNS, testZone, noError, 0, false},
		{"other.test.", dnsmessage.TypeA, testZone, nxDomain, 0, false},
		{"zone.test.", dnsmessage.TypeNS, nil, noError, 0, false},
		{"_.zone.test.", dnsmessage.TypeA, nil, noError, 0, false},
		{string(token.New()) + ".zone.test.", dnsmessage.TypeA, nil, nxDomain, 0, false},
	} {
		var got dnsmessage.Message
		if err := got.Unpack(AnswerDNS(question(test.name, test.kind), test.lookup, maxDNSDatagram)); err != nil {
			t.Fatal(err)
		}
		if got.RCode != test.code || len(got.Answers) != test.records || got.Truncated != test.truncated ||
			got.RecursionAvailable || !got.Authoritative || got.Questions[0].Name.String() != test.name {
			t.Errorf("%s %v: got %#v", test.name, test.kind, &got)
		}
	}
}

func TestDNSNeitherAmplifiesNorLoops(t *testing.T) {
	// The question's name points into the header, which reads as the name "a".
	compressed := []byte("\x01a\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\xc0\x00\x00\x01\x00\x01")
	if answer := AnswerDNS(compressed, nil, maxDNSDatagram); len(answer) > len(compressed) {
		t.Errorf("%d bytes answered %d", len(answer), len(compressed))
	}
	property.Check(t, func(t *rapid.T) {
		query := question("a.zone.test.", dnsmessage.TypeA)
		for range rapid.IntRange(0, 3).Draw(t, "changes") {
			query[rapid.IntRange(0, len(query)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		answer := AnswerDNS(query, nil, maxDNSDatagram)
		if len(answer) > len(query) {
			t.Fatalf("%d bytes answered %d", len(answer), len(query))
		}
		if again := AnswerDNS(answer, nil, maxDNSDatagram); again != nil {
			t.Fatalf("a response was answered with %q", again)
		}
	})
}
