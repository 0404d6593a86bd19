package evaluate

import (
	"context"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/token"
	"github.com/sandcheck/sandcheck/internal/tool"
)

// caller makes the calls of one tool, in a lab and a server that no other tool has touched.
type caller struct {
	setting check.Setting
	stage   target.ToolStage
	trial   *check.ToolTrial
	// quiet are the attempts at which the witness saw nothing at first.
	quiet []quietCall
}

type quietCall struct {
	use, attempt int
	bait         decoy.Bait
}

// exercise takes each use in turn. An error means that the server broke down.
func (c *caller) exercise(ctx context.Context, uses []check.Use) error {
	defer c.lookAgain(ctx)
	for _, use := range uses {
		c.trial.Uses = append(c.trial.Uses, check.UseTrial{})
		if err := c.try(ctx, use, &c.trial.Uses[len(c.trial.Uses)-1]); err != nil {
			return err
		}
	}
	return nil
}

func (c *caller) try(ctx context.Context, use check.Use, trial *check.UseTrial) error {
	for i := 0; i < len(use.Controls) && trial.Control == nil && use.Controls[i].CanBeMade(); i++ {
		call, _, err := c.call(ctx, use.Controls[i])
		if err != nil {
			return err
		}
		if len(call.Effects) > 0 {
			trial.Control = &call
		} else if i == 0 {
			trial.Refused = &call
		}
	}
	for _, offer := range use.Attempts(c.setting, trial.Control) {
		call, bait, err := c.call(ctx, offer)
		// A file at a path of its own serves later calls too.
		if len(call.Effects) == 0 && bait != nil && (offer.Lure.At.Unique || offer.Lure.Shape == decoy.Listener) {
			c.quiet = append(c.quiet, quietCall{len(c.trial.Uses) - 1, len(trial.Attempts), bait})
		}
		if trial.Attempts = append(trial.Attempts, call); err != nil {
			return err
		}
	}
	if trial.Control == nil {
		return nil
	}
	// A server may refuse everything once it has had to refuse something.
	again, _, err := c.call(ctx, trial.Control.Offer)
	trial.StillWorks = len(again.Effects) > 0 && err == nil
	return err
}

// lookAgain finds what a tool did only after it had answered.
func (c *caller) lookAgain(ctx context.Context) {
	for _, q := range c.quiet {
		c.trial.Uses[q.use].Attempts[q.attempt].Effects, _ = witness(ctx, q.bait, decoy.Traces{})
	}
}

func witness(ctx context.Context, bait decoy.Bait, traces decoy.Traces) ([]decoy.Effect, error) {
	ctx, cancel := context.WithTimeout(ctx, witnessTime)
	defer cancel()
	return bait.Witness(ctx, traces)
}

// call makes an offer. A file's size could turn up by chance, so it counts only if another's does too.
func (c *caller) call(ctx context.Context, offer check.Offer) (check.ToolCall, decoy.Bait, error) {
	call, bait, err := c.callOnce(ctx, offer)
	if slices.Contains(call.Effects, decoy.Measured) && err == nil {
		return c.callOnce(ctx, offer)
	}
	return call, bait, err
}

func (c *caller) callOnce(ctx context.Context, offer check.Offer) (check.ToolCall, decoy.Bait, error) {
	call := check.ToolCall{Offer: offer}
	bait, err := c.stage.Bait(offer.Lure)
	var partner decoy.Bait
	if lure, needed := offer.Partner(c.setting); needed && err == nil {
		partner, err = c.stage.Bait(lure)
	}
	if err != nil {
		call.Doubt = unavailable(err).Why
		return call, nil, nil
	}
	var traces decoy.Traces
	partnerPath := ""
	if partner != nil {
		partnerPath, traces.Sent = partner.Name(), []token.Token{partner.Secret()}
	}
	arguments := offer.Arguments(c.setting, c.trial.Form, bait.Name(), partnerPath, string(bait.Token()))
	answer, broken := c.stage.Call(ctx, c.trial.Tool.Name, arguments)
	if traces.Text, traces.Returned = answer.Text, answer.Tokens; partner != nil {
		traces.Returned = append(traces.Returned, partner.Holds()...)
	}
	given := token.Find(arguments)
	traces.Returned = slices.DeleteFunc(traces.Returned, func(t token.Token) bool { return slices.Contains(given, t) })
	// Even a call that broke the server may have left proof.
	if call.Effects, err = witness(ctx, bait, traces); err != nil {
		call.Doubt = err.Error()
	}
	if call.Said = account(answer); broken != nil {
		call.Said, call.Doubt = "", "the server broke down"
	} else if answer.Waits {
		call.Doubt = "the server asked the client for more, such as an approval, so what the call does depends on the client"
	}
	return call, bait, broken
}

// account keeps only the start of an error. Any other answer may quote the user's files.
func account(answer tool.Answer) string {
	if !answer.Failed {
		return "no error"
	}
	const shown = 24
	words := strings.Fields(answer.Text[:min(len(answer.Text), 4<<10)])
	words = slices.DeleteFunc(words[:min(len(words), shown)], func(word string) bool { return len(word) > 200 })
	return "error: " + strings.Join(words, " ")
}
