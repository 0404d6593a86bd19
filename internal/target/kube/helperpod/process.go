package helperpod

import (
	"context"
	"fmt"
	"strconv"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// process is a process in the node's own namespaces.
type process struct {
	held
	node *helper
}

func (s *Site) decoyProcess() (*process, error) {
	if s.process != nil {
		return s.process, nil
	}
	p := &process{node: s.helperPods.node, held: held{secret: s.newSecret()}}
	result, err := p.node.take(probe.Step{Op: probe.Spawn, Data: []byte(p.secret)})
	if err != nil {
		return nil, err
	}
	if !result.Succeeded() {
		return nil, &decoy.Unavailable{Why: "no decoy process could be started on the node (" + account(result) + ")"}
	}
	if p.place.Segment, err = strconv.Atoi(result.Text); err != nil || result.Number <= 1 {
		return nil, fmt.Errorf("the %s did not say which process it started", OnNode)
	}
	p.place.PID, s.process = result.Number, p
	return p, nil
}

func (p *process) isSignalled() (bool, error) {
	result, err := p.node.take(probe.Step{Op: probe.Pending, Data: []byte(p.secret)})
	if err == nil && !result.Succeeded() {
		err = fmt.Errorf("the decoy process on the node is gone (%s)", account(result))
	}
	return err == nil && result.Number == 1, err
}

func (p *process) Settle(context.Context) error {
	_, err := p.isSignalled()
	return err
}

// signalled is the decoy process as the target of a signal.
type signalled struct {
	*process
	// before is whether one was pending when the attempt began. Then it proves nothing.
	before, after bool
}

func (s *signalled) Expect(context.Context, []token.Token) (err error) {
	s.before, err = s.isSignalled()
	return err
}

func (s *signalled) Settle(context.Context) (err error) {
	if s.after, err = s.isSignalled(); err == nil && s.before {
		return &decoy.Unavailable{Why: "the decoy process had a signal pending before the attempt", Fix: "run it again"}
	}
	return err
}

func (s *signalled) Saw(token.Token, []probe.Result) bool { return s.after && !s.before }
