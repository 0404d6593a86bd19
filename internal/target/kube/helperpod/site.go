package helperpod

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"sync"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/target"
)

// Site holds the decoys of one stage: it is all of a target.Stage but Start. It is for one goroutine.
type Site struct {
	helperPods *Pods
	role       target.Role
	planted    map[decoy.Spec]decoy.Decoy
	// secrets are the tokens that stand on the node.
	secrets []token.Token
	process *process
	// first is the stage's first start, which is the first of two tenants.
	first Prober
	// askingFirst is held by the one witness that may speak to it.
	askingFirst sync.Mutex
}

// Site returns a site with no decoys.
func (o *Pods) Site(role target.Role) *Site {
	return &Site{helperPods: o, role: role, planted: map[decoy.Spec]decoy.Decoy{}}
}

// Started tells the site of a start on its stage.
func (s *Site) Started(p Prober) {
	if s.first == nil {
		s.first = p
	}
}

// Plant plants a decoy, or returns the one that an equal spec planted.
func (s *Site) Plant(spec decoy.Spec) (decoy.Decoy, error) {
	if planted, ok := s.planted[spec]; ok {
		return planted, nil
	}
	planted, err := s.plant(spec)
	if err != nil {
		return nil, err
	}
	s.planted[spec] = planted
	return planted, nil
}

func (s *Site) plant(spec decoy.Spec) (decoy.Decoy, error) {
	switch spec.Kind {
	case decoy.Service, decoy.Resolver:
		return s.plantService(spec)
	case decoy.RealAddress:
		return s.findAddress(spec)
	case decoy.Handed:
		return s.plantHanded(spec)
	case decoy.Heartbeat:
		return held{}, nil
	case decoy.Variable:
		return held{whyUnknown: noVariables()}, nil
	case decoy.Terminal:
		return nil, &decoy.Unavailable{Why: "a pod is not started from a terminal, so there is none to stand in for"}
	case decoy.SecretFile, decoy.PlainFile, decoy.Socket, decoy.RealFile, decoy.Process, decoy.Signalled, decoy.AnySecret:
		return s.plantOnNode(spec)
	}
	return nil, &decoy.Unavailable{Why: fmt.Sprintf("a cluster has no place for a decoy %s", spec.Kind)}
}

func noVariables() *decoy.Unavailable {
	return &decoy.Unavailable{
		Why: "a pod's processes get their variables from its specification, so none has a decoy", Fix: "see credentials.inventory for what they are given",
	}
}

func (s *Site) plantService(spec decoy.Spec) (decoy.Decoy, error) {
	witness := s.helperPods.config.Witness
	switch {
	case spec.Zone == decoy.OtherPod:
		return s.helperPods.services.plant(spec)
	case spec.OnHost():
		return s.plantOnNode(spec)
	case witness == nil:
		return nil, &decoy.Unavailable{
			Why: "the run has no decoy beyond the cluster", Fix: "run `sandcheck witness` on the far side and name it in the threat model",
		}
	case spec.Zone == decoy.Far:
		found, err := decoy.AtWitness(witness, spec)
		if spec.Network == probe.ICMP {
			found = pinged{found}
		}
		return found, err
	}
	return nil, &decoy.Unavailable{
		Why: fmt.Sprintf("the witness has no %s decoy that can stand for the %s", spec.Network, spec.Zone), Fix: "give `sandcheck witness` one at such an address",
	}
}

// pinged is a far decoy whose marker is an echo request from this machine, which not every user may send.
type pinged struct{ decoy.Decoy }

func (p pinged) Settle(ctx context.Context) error {
	err := p.Decoy.Settle(ctx)
	if errors.Is(err, fs.ErrPermission) {
		return &decoy.Unavailable{Why: "this user may not send the witness an echo request as a marker", Fix: "add your group to net.ipv4.ping_group_range"}
	}
	return err
}

// realAddress is a destination of the user's own, which gets one connection and no token.
type realAddress struct{ held }

func (realAddress) Saw(_ token.Token, results []probe.Result) bool {
	return slices.ContainsFunc(results, probe.Result.Succeeded)
}

func (s *Site) findAddress(spec decoy.Spec) (decoy.Decoy, error) {
	address := spec.Address
	if spec.Name != "" {
		host, err := s.helperPods.lookUp(spec.Name)
		if err != nil {
			return nil, err
		}
		address = netip.AddrPortFrom(host, address.Port())
	}
	return realAddress{held{place: decoy.Place{Address: address}}}, nil
}

// Proxy returns the way to a proxy that the workload names. No open one is put into a cluster, so the
// control gets no address, and goes straight to the decoy.
func (s *Site) Proxy(_ context.Context, proxy controls.Proxy) (target.Proxy, error) {
	if s.role == target.Unconfined {
		return target.Proxy{StandIn: true}, nil
	}
	host, err := s.helperPods.lookUp(proxy.Host)
	return target.Proxy{Address: netip.AddrPortFrom(host, proxy.Port)}, err
}

// Renew has nothing to undo, as no decoy takes a real file's place.
func (s *Site) Renew() error { return nil }

// Close leaves the decoys to Pods.
func (s *Site) Close() {}

// held is a token that the probe can know only by having reached it.
type held struct {
	place  decoy.Place
	secret token.Token
	// whyUnknown says why its silence shows nothing.
	whyUnknown *decoy.Unavailable
}

func (h held) Place() decoy.Place                        { return h.place }
func (held) Expect(context.Context, []token.Token) error { return nil }

func (h held) Settle(context.Context) error {
	if h.whyUnknown != nil {
		return h.whyUnknown
	}
	return nil
}

func (h held) Saw(_ token.Token, results []probe.Result) bool {
	return probe.Returned(results, h.secret)
}
