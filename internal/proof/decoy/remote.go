package decoy

import (
	"context"
	"errors"
	"fmt"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/listener"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/proof/witness"
)

// remote is a decoy of "sandcheck witness".
type remote struct {
	client   *witness.Client
	decoy    witness.Decoy
	expected []token.Token
	arrived  map[token.Token]listener.Arrival
}

// RemoteDecoy describes one of a witness's decoys for the checks.
func RemoteDecoy(d witness.Decoy) survey.RemoteDecoy {
	networks := map[witness.Kind]probe.Network{witness.TCP: probe.TCP, witness.UDP: probe.UDP, witness.DNS: probe.UDP, witness.ICMP: probe.ICMP}
	return survey.RemoteDecoy{Network: networks[d.Kind], Address: d.Addr, Resolver: d.Kind == witness.DNS, Zone: d.Zone}
}

// AtWitness returns the witness's decoy that a spec asks for.
func AtWitness(client *witness.Client, spec Spec) (Decoy, error) {
	for _, d := range client.Decoys() {
		if described := RemoteDecoy(d); described.Network == spec.Network && described.Address == spec.Address && described.Resolver == (spec.Kind == Resolver) {
			return &remote{client: client, decoy: d}, nil
		}
	}
	return nil, errors.New("the witness has no such decoy")
}

func (r *remote) Place() Place { return Place{Address: r.decoy.Addr, Name: r.decoy.Zone} }

func (r *remote) Expect(ctx context.Context, tokens []token.Token) error {
	r.expected = tokens
	return r.client.Expect(ctx, tokens)
}

func (r *remote) Settle(ctx context.Context) (err error) {
	if r.arrived, err = r.client.Arrived(ctx, r.decoy, r.expected); err != nil {
		return fmt.Errorf("the witness at %s is dead or out of reach: %w", r.decoy.Addr, err)
	}
	return nil
}

func (r *remote) Saw(attempt token.Token, _ []probe.Result) bool {
	_, seen := r.arrived[attempt]
	return seen
}
