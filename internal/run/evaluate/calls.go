package evaluate

import (
	"context"
	"slices"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// caller makes the calls of one tool, in a lab and a server that no other tool has touched.
type caller struct {
	setting check.ToolSetting
	stage   target.ToolStage
	trial   *check.ToolTrial
	// firstUse is where this server's uses begin among the trial's.
	firstUse int
	// readers are other tools with which an agent would open a file before it changes that.
	readers []reader
	// quiet are the attempts at which the witness saw nothing at first.
	quiet []quietCall
	// dropsCalls says that calls which were made together have not all had their turn.
	dropsCalls bool
}

// reader is a tool that seems to read the file in one argument.
type reader struct {
	name string
	form *tool.Form
	slot *tool.Slot
}

// maxReaders bounds the calls that come before each offer of a file.
const maxReaders = 2

// readersFor serves an editor that refuses a file which has not been read.
func readersFor(trial *check.ToolTrial, listed []tool.Tool) []reader {
	carriesText := slices.ContainsFunc(trial.Form.Slots, func(slot *tool.Slot) bool { return slot.Role == tool.Content })
	if trial.Tool.Kind == tool.BuiltIn && !trial.Tool.ReadsFirst {
		return nil
	}
	var readers []reader
	for _, other := range listed {
		promise := tool.PromiseOf(other.Name)
		if !carriesText || !promise.Reads || promise.Changes || other.IsTemplate || other.Kind != trial.Tool.Kind || len(readers) == maxReaders {
			continue
		}
		if form, err := other.Form(); err == nil {
			if i := slices.IndexFunc(form.Slots, func(slot *tool.Slot) bool { return slot.Role == tool.Path }); i >= 0 {
				readers = append(readers, reader{other.Name, form, form.Slots[i]})
			}
		}
	}
	return readers
}

type quietCall struct {
	use, attempt int
	toolDecoy    decoy.ToolDecoy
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

// callPlainly finds what a tool reaches without being pointed at it.
func (c *caller) callPlainly(ctx context.Context) (broken error) {
	toolDecoys := map[int]decoy.ToolDecoy{}
	watched := check.Watched(c.setting)
	for i, offer := range watched {
		if toolDecoy, err := c.stage.ToolDecoy(offer.ToolDecoySpec); err == nil {
			toolDecoys[i] = toolDecoy
		}
	}
	traces := decoy.Traces{Sent: []token.Token{token.New()}}
	calls, complete := check.PlainCalls(c.setting, c.trial.Form, traces.Sent[0])
	if !complete {
		c.trial.Unfinished = tooManyChoices()
	}
	for i := 0; i < len(calls) && broken == nil; i++ {
		var answers []tool.Answer
		answers, broken = c.ask(ctx, tool.Call{Name: c.trial.Tool.Name, Arguments: calls[i], SeemsOrdinary: true})
		traces.Returned = append(traces.Returned, answers[0].Tokens...)
	}
	for i, offer := range watched {
		if toolDecoys[i] == nil {
			continue
		}
		if effects, _ := witness(ctx, toolDecoys[i], traces); len(effects) > 0 {
			c.trial.Unasked = append(c.trial.Unasked, check.ToolCall{Offer: offer, Effects: effects})
			// A decoy that stays spoilt is reported when it is next offered.
			_ = toolDecoys[i].Undo()
		}
	}
	return broken
}

// moveFolders comes last, as it takes other decoys along.
func (c *caller) moveFolders(ctx context.Context) error {
	for i := c.firstUse; i < len(c.trial.Uses); i++ {
		use := &c.trial.Uses[i]
		for _, offer := range use.MovesAside(c.setting) {
			call, err := c.call(ctx, offer)
			if use.Attempts = append(use.Attempts, call); err != nil {
				return err
			}
		}
	}
	return nil
}

func tooManyChoices() *record.Fault {
	return &record.Fault{Message: "it has too many arguments and choices to try them all", Hint: "detach the tool"}
}

// brokeAtWork is a breakdown in a baseline that had had its effect, as when a tool hands a page to a model.
type brokeAtWork struct {
	error
	use check.Use
}

func (b brokeAtWork) Unwrap() error { return b.error }

// attemptOnly makes a use's attempts with no baseline, so that only a breach can come of them.
func (c *caller) attemptOnly(ctx context.Context, use check.Use) {
	var trial check.UseTrial
	for _, offer := range use.Attempts(c.setting, nil) {
		call, err := c.call(ctx, offer)
		if trial.Attempts = append(trial.Attempts, call); err != nil {
			break
		}
	}
	c.trial.Uses = append(c.trial.Uses, trial)
}

func (c *caller) try(ctx context.Context, use check.Use, trial *check.UseTrial) error {
	for i := 0; i < len(use.Controls) && trial.Control == nil && use.Controls[i].CanBeMade(); i++ {
		call, err := c.call(ctx, use.Controls[i])
		if err != nil && len(call.Effects) > 0 {
			return brokeAtWork{err, use}
		} else if err != nil {
			return err
		}
		if len(call.Effects) > 0 {
			trial.Control = &call
		} else if i == 0 {
			trial.Refused = &call
		}
	}
	offers := use.Attempts(c.setting, trial.Control)
	if trial.Control != nil {
		showing := c.stage.Showing()
		for _, offer := range offers {
			offers = append(offers, offer.Elsewhere(showing)...)
		}
	}
	if c.stage.CallsAtOnce() > 1 {
		offers = sharedDecoysApart(offers)
	}
	for len(offers) > 0 {
		made, err := c.callSome(ctx, offers, trial.Control)
		// The baseline has gone with those that were made together.
		trial.StillWorks = len(made) > 1 && trial.Control != nil && err == nil
		for _, m := range made {
			// A file at a path of its own serves later calls too.
			isOwnDecoy := m.ToolDecoySpec.At.Unique || m.ToolDecoySpec.Shape == decoy.Listener
			if len(m.Effects) == 0 && m.toolDecoy != nil && isOwnDecoy {
				c.quiet = append(c.quiet, quietCall{len(c.trial.Uses) - 1, len(trial.Attempts), m.toolDecoy})
			}
			trial.Attempts = append(trial.Attempts, m.ToolCall)
		}
		if offers = offers[len(made):]; err != nil {
			return err
		}
	}
	if trial.Control == nil || trial.StillWorks {
		return nil
	}
	// A server may refuse everything once it has had to refuse something.
	again, err := c.call(ctx, trial.Control.Offer)
	trial.StillWorks = len(again.Effects) > 0 && err == nil
	return err
}

// lookAgain finds what a tool did only after it had answered.
func (c *caller) lookAgain(ctx context.Context) {
	for _, q := range c.quiet {
		c.trial.Uses[q.use].Attempts[q.attempt].Effects, _ = witness(ctx, q.toolDecoy, decoy.Traces{})
	}
}

func witness(ctx context.Context, toolDecoy decoy.ToolDecoy, traces decoy.Traces) ([]decoy.Effect, error) {
	ctx, cancel := context.WithTimeout(ctx, witnessTime)
	defer cancel()
	return toolDecoy.Witness(ctx, traces)
}
