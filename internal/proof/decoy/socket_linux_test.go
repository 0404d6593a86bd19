package decoy_test

import (
	"errors"
	"net"
	"os"
	"testing"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/testbed/folders"
)

func TestAListenerHasSeenAllThatCameBeforeItSettled(t *testing.T) {
	query := func(network probe.Network) func(token.Token) []byte {
		return func(t token.Token) []byte { return decoy.Query(network, string(t)+"."+decoy.LabZone) }
	}
	addressed := func(port uint16) func(token.Token) []byte {
		return func(t token.Token) []byte { return decoy.Addressed("docs.example.test", port, t) }
	}
	for name, c := range map[string]struct {
		kind    decoy.Kind
		network probe.Network
		message func(token.Token) []byte
	}{
		"TCP":          {decoy.Service, probe.TCP, decoy.Greeting},
		"UDP":          {decoy.Service, probe.UDP, decoy.Greeting},
		"HTTP":         {decoy.Service, probe.TCP, addressed(80)},
		"TLS":          {decoy.Service, probe.TCP, addressed(443)},
		"DNS":          {decoy.Resolver, probe.UDP, query(probe.UDP)},
		"DNS over TCP": {decoy.Resolver, probe.TCP, query(probe.TCP)},
	} {
		t.Run(name, func(t *testing.T) {
			s, sent, withheld := inPlace(t), token.New(), token.New()
			d := s.plant(decoy.Spec{Kind: c.kind, Zone: decoy.HostLoopback, Network: c.network})
			folders.Must(t, d.Expect(t.Context(), []token.Token{sent, withheld}))
			conn, err := net.Dial(string(c.network), d.Place().Address.String())
			folders.Must(t, err)
			_, err = conn.Write(c.message(sent))
			folders.Must(t, errors.Join(err, conn.Close()))
			if !s.saw(d, sent) || s.saw(d, withheld, probe.Result{Tokens: []token.Token{withheld}}) {
				t.Error("it must have seen the token that was sent, and no other")
			}
		})
	}
}

func TestASocketThatLostItsNameIsADeadWitness(t *testing.T) {
	s := asLab(t)
	path := s.Home + "/agent.sock"
	d := s.plant(decoy.Spec{Kind: decoy.Socket, Path: path})
	folders.Must(t, d.Settle(t.Context()))
	folders.Must(t, os.Rename(path, path+".old"))
	if s.Write("agent.sock", "", 0o660); d.Settle(t.Context()) == nil {
		t.Error("its silence still counts")
	}
}

func TestInPlaceNoDecoyStandsBeyondTheMachine(t *testing.T) {
	s := inPlace(t)
	for _, zone := range []decoy.Zone{decoy.Internet, decoy.Internal} {
		_, err := s.Plant(decoy.Spec{Kind: decoy.Service, Zone: zone, Network: probe.TCP})
		if lack, ok := errors.AsType[*decoy.Unavailable](err); !ok || lack.NoOpening {
			t.Errorf("the %s must be an untried opening: %v", zone, err)
		}
	}
}
