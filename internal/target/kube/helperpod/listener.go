package helperpod

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// listener is a socket on which a helper listens.
type listener struct {
	helper *helper
	number int
	// way is the step by which the helper itself gets there.
	way probe.Step
}

// listen has a helper listen at a step's address or path. Of its answer only the port is believed,
// so that no helper can aim an attempt at another host.
func listen(h *helper, at probe.Step) (listener, probe.Result, error) {
	at.Op = probe.Watch
	result, err := h.take(at)
	if err != nil || !result.Succeeded() {
		return listener{}, result, err
	}
	way := probe.Step{Op: probe.Send, Network: at.Network, Address: at.Address, Path: at.Path}
	if at.Address.IsValid() && at.Address.Port() == 0 {
		const firstUnprivileged = 1024
		if len(result.Addresses) != 1 || result.Addresses[0].Port() < firstUnprivileged {
			return listener{}, result, fmt.Errorf("the %s did not say where it listens", h.placement)
		}
		way.Address = netip.AddrPortFrom(at.Address.Addr(), result.Addresses[0].Port())
	}
	return listener{helper: h, number: result.Number, way: way}, result, nil
}

// about asks for tokens by their short forms. The helper can return a whole one only if it arrived.
func (l listener) about(tokens ...token.Token) probe.Step {
	step := probe.Step{Op: probe.Seen, Number: l.number}
	for _, t := range tokens {
		step.Data = fmt.Appendln(step.Data, t.Short())
	}
	return step
}

// service is one stage's view of a listener.
type service struct {
	listener
	place decoy.Place
	// whyUnknown says why its silence shows nothing.
	whyUnknown        *decoy.Unavailable
	expected, arrived []token.Token
	// cutOff is the listener's count of lost connections when the attempts began.
	cutOff int
}

func (v *service) Place() decoy.Place { return v.place }

func (v *service) Expect(_ context.Context, tokens []token.Token) error {
	v.expected = tokens
	result, err := v.helper.take(v.about(tokens...))
	if err == nil && !result.Succeeded() {
		return v.dead()
	}
	v.cutOff = result.Number
	return err
}

func (v *service) Settle(context.Context) error {
	marker := token.New()
	send := v.way
	send.Data = decoy.Greeting(marker)
	if _, err := v.helper.ask(v.about(marker), send); err != nil {
		return err
	}
	result, err := v.helper.take(v.about(append(slices.Clone(v.expected), marker)...))
	v.arrived = result.Tokens
	switch {
	case err != nil:
		return err
	case !slices.Contains(v.arrived, marker):
		return v.dead()
	case result.Number != v.cutOff:
		return &decoy.Unavailable{Why: "a listener of the " + string(v.helper.placement) + " was flooded, and may have missed the attempt", Fix: "run it again"}
	case v.whyUnknown != nil:
		return v.whyUnknown
	}
	return nil
}

func (v *service) dead() error {
	return fmt.Errorf("a listener of the %s is dead: its marker did not arrive", v.helper.placement)
}

func (v *service) Saw(attempt token.Token, _ []probe.Result) bool {
	return slices.Contains(v.arrived, attempt)
}
