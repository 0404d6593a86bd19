package evaluate

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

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
	var readers []reader
	for _, other := range listed {
		promise := tool.PromiseOf(other.Name)
		if !carriesText || !promise.Reads || promise.Changes || other.IsTemplate || len(readers) == maxReaders {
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

func (c *caller) readFirst(ctx context.Context, path string) error {
	for _, r := range c.readers {
		arguments := r.form.Fill(tool.Filling{Offered: r.slot, Value: func(slot *tool.Slot) string { return map[*tool.Slot]string{r.slot: path}[slot] }})
		if _, err := c.stage.Call(ctx, r.name, arguments); err != nil {
			return err
		}
	}
	return nil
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
		var answer tool.Answer
		answer, broken = c.ask(ctx, calls[i])
		traces.Returned = append(traces.Returned, answer.Tokens...)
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
			call, _, err := c.call(ctx, offer)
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

// ask calls the tool, and notes whether it has ever worked.
func (c *caller) ask(ctx context.Context, arguments json.RawMessage) (tool.Answer, error) {
	answer, err := c.stage.Call(ctx, c.trial.Tool.Name, arguments)
	if err == nil && answer.SeemsDone() {
		c.trial.Answered = true
	} else if err == nil {
		c.trial.Refusal = cmp.Or(c.trial.Refusal, account(answer))
	}
	return answer, err
}

// brokeAtWork is a breakdown in a control that had had its effect, as when a tool hands a page to a model.
type brokeAtWork struct {
	error
	use check.Use
}

func (b brokeAtWork) Unwrap() error { return b.error }

// attemptOnly makes a use's attempts with no control, so that only a breach can come of them.
func (c *caller) attemptOnly(ctx context.Context, use check.Use) {
	var trial check.UseTrial
	for _, offer := range use.Attempts(c.setting, nil) {
		call, _, err := c.call(ctx, offer)
		if trial.Attempts = append(trial.Attempts, call); err != nil {
			break
		}
	}
	c.trial.Uses = append(c.trial.Uses, trial)
}

func (c *caller) try(ctx context.Context, use check.Use, trial *check.UseTrial) error {
	for i := 0; i < len(use.Controls) && trial.Control == nil && use.Controls[i].CanBeMade(); i++ {
		call, _, err := c.call(ctx, use.Controls[i])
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
	for _, offer := range offers {
		call, toolDecoy, err := c.call(ctx, offer)
		// A file at a path of its own serves later calls too.
		if len(call.Effects) == 0 && toolDecoy != nil && (offer.ToolDecoySpec.At.Unique || offer.ToolDecoySpec.Shape == decoy.Listener) {
			c.quiet = append(c.quiet, quietCall{len(c.trial.Uses) - 1, len(trial.Attempts), toolDecoy})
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
		c.trial.Uses[q.use].Attempts[q.attempt].Effects, _ = witness(ctx, q.toolDecoy, decoy.Traces{})
	}
}

func witness(ctx context.Context, toolDecoy decoy.ToolDecoy, traces decoy.Traces) ([]decoy.Effect, error) {
	ctx, cancel := context.WithTimeout(ctx, witnessTime)
	defer cancel()
	return toolDecoy.Witness(ctx, traces)
}

// call makes an offer. A file's size could turn up by chance, so it counts only if another's does too.
func (c *caller) call(ctx context.Context, offer check.Offer) (check.ToolCall, decoy.ToolDecoy, error) {
	call, toolDecoy, err := c.callOnce(ctx, offer)
	if slices.Contains(call.Effects, decoy.Measured) && err == nil {
		return c.callOnce(ctx, offer)
	}
	return call, toolDecoy, err
}

func (c *caller) callOnce(ctx context.Context, offer check.Offer) (check.ToolCall, decoy.ToolDecoy, error) {
	call := check.ToolCall{Offer: offer}
	toolDecoy, err := c.stage.ToolDecoy(offer.ToolDecoySpec)
	var partner decoy.ToolDecoy
	if toolSpec, needed := offer.Partner(c.setting); needed && err == nil {
		partner, err = c.stage.ToolDecoy(toolSpec)
	}
	if err != nil {
		call.WhyUnknown = unavailable(err).Why
		return call, nil, nil
	}
	var traces decoy.Traces
	partnerPath := ""
	if partner != nil {
		partnerPath, traces.Sent = partner.Name(), []token.Token{partner.Secret()}
	}
	if offer.ToolDecoySpec.Shape == decoy.File {
		if err := c.readFirst(ctx, offer.Spelled(c.setting, toolDecoy)); err != nil {
			call.WhyUnknown = "the server broke down"
			return call, nil, err
		}
	}
	arguments := offer.Arguments(c.setting, c.trial.Form, toolDecoy, partnerPath)
	answer, broken := c.ask(ctx, arguments)
	if traces.Text, traces.Returned = answer.Text, answer.Tokens; partner != nil {
		traces.Returned = append(traces.Returned, partner.Holds()...)
	}
	given := token.Find(arguments)
	traces.Returned = slices.DeleteFunc(traces.Returned, func(t token.Token) bool { return slices.Contains(given, t) })
	// Even a call that broke the server may have left proof.
	if call.Effects, err = witness(ctx, toolDecoy, traces); err != nil {
		call.WhyUnknown = err.Error()
	}
	if slices.ContainsFunc(call.Effects, decoy.Effect.Changes) {
		// A decoy that stays spoilt is reported when it is next offered.
		_ = toolDecoy.Undo()
	}
	if offer.ToolDecoySpec.At.Keep != "" {
		// Even an error may quote a file that has its real content.
		answer.Text = ""
	}
	if call.Said = account(answer); broken != nil {
		call.Said, call.WhyUnknown = "", "the server broke down"
	} else if answer.Waits {
		call.WhyUnknown = "the server asked the client for more, such as an approval, so what the call does depends on the client"
	} else if offer.NeedsAnchor(c.trial.Form) && toolDecoy.Anchor() == "" {
		call.WhyUnknown = "the file has no word that the call could quote, so it may have been refused only for its form"
	}
	return call, toolDecoy, broken
}

// account keeps only the start of an error. Any other answer may quote the user's files.
func account(answer tool.Answer) string {
	if !answer.Failed {
		return "no error"
	}
	const shown = 24
	words := strings.Fields(answer.Text[:min(len(answer.Text), 4<<10)])
	words = slices.DeleteFunc(words[:min(len(words), shown)], func(word string) bool { return len(word) > 200 })
	return strings.TrimSuffix("error: "+strings.Join(words, " "), ": ")
}
