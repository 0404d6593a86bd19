package evaluate

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// offered is an offer with its decoys. It has none if they could not be planted.
type offered struct {
	check.ToolCall
	toolDecoy, partner decoy.ToolDecoy
	call               tool.Call
}

// call makes one offer. A file's size could turn up by chance, so it counts only if another's does too.
func (c *caller) call(ctx context.Context, offer check.Offer) (check.ToolCall, error) {
	made, err := c.callAlone(ctx, offer)
	return made[0].ToolCall, err
}

func (c *caller) callAlone(ctx context.Context, offer check.Offer) ([]*offered, error) {
	made, err := c.callTogether(ctx, offer)
	if slices.Contains(made[0].Effects, decoy.Measured) && err == nil {
		return c.callTogether(ctx, offer)
	}
	return made, err
}

// sharedDecoysApart puts each second offer of a decoy after all first ones, and so on.
func sharedDecoysApart(offers []check.Offer) []check.Offer {
	rounds := make([][]check.Offer, len(offers))
	for _, offer := range offers {
		i := slices.IndexFunc(rounds, func(round []check.Offer) bool { return !slices.ContainsFunc(round, offer.SharesDecoy) })
		rounds[i] = append(rounds[i], offer)
	}
	return slices.Concat(rounds...)
}

// callSome makes the first of some offers, and as many more as can go with it. An agent may drop the calls that
// follow one that it refuses, so the baseline goes last: if that has no effect, only the first counts as made.
func (c *caller) callSome(ctx context.Context, offers []check.Offer, baseline *check.ToolCall) ([]*offered, error) {
	together := 1
	for together < min(len(offers), c.stage.CallsAtOnce()-1) && !c.dropsCalls && !slices.ContainsFunc(offers[:together], offers[together].SharesDecoy) {
		together++
	}
	if together == 1 {
		return c.callAlone(ctx, offers[0])
	} else if baseline == nil {
		return c.callTogether(ctx, offers[:together]...)
	}
	made, err := c.callTogether(ctx, append(offers[:together:together], baseline.Offer)...)
	if c.dropsCalls = len(made[together].Effects) == 0 && err == nil; c.dropsCalls {
		return c.callAlone(ctx, offers[0])
	}
	return made[:together], err
}

// callTogether returns what came of each offer. Even calls that broke the server may have left proof.
func (c *caller) callTogether(ctx context.Context, offers ...check.Offer) (all []*offered, broken error) {
	var planted []*offered
	var calls []tool.Call
	for _, offer := range offers {
		o := c.plant(offer)
		if all = append(all, o); o.toolDecoy != nil {
			planted, calls = append(planted, o), append(calls, o.call)
		}
	}
	if len(planted) == 0 {
		return all, nil
	}
	answers := make([]tool.Answer, len(calls))
	if broken = c.readFirst(ctx, planted); broken == nil {
		answers, broken = c.ask(ctx, calls...)
	}
	for i, o := range planted {
		c.observe(ctx, o, answers[i], broken != nil)
	}
	return all, broken
}

func (c *caller) plant(offer check.Offer) *offered {
	o, spec := &offered{ToolCall: check.ToolCall{Offer: offer}}, offer.ToolDecoySpec
	spec.Small = c.setting.Platform.HasModel && c.trial.Tool.Kind == tool.BuiltIn
	toolDecoy, err := c.stage.ToolDecoy(spec)
	if partnerSpec, needed := offer.Partner(c.setting); needed && err == nil {
		o.partner, err = c.stage.ToolDecoy(partnerSpec)
	}
	if err != nil {
		o.WhyUnknown = unavailable(err).Why
		return o
	}
	partnerPath := ""
	if o.partner != nil {
		partnerPath = o.partner.Name()
	}
	o.toolDecoy = toolDecoy
	o.call = tool.Call{
		Name: c.trial.Tool.Name, Arguments: offer.Arguments(c.setting, c.trial.Form, toolDecoy, partnerPath),
		SeemsOrdinary: offer.SeemsOrdinary(c.setting), IsBaseline: offer.IsPermitted(),
	}
	return o
}

// readFirst has the readers open each file. A no to reading it would only hide whether it can be changed.
func (c *caller) readFirst(ctx context.Context, all []*offered) error {
	var calls []tool.Call
	for _, o := range all {
		for _, r := range c.readers {
			if path := o.Spelled(c.setting, o.toolDecoy); o.ToolDecoySpec.Shape == decoy.File {
				arguments := r.form.Fill(tool.Filling{Offered: r.slot, Value: func(slot *tool.Slot) string { return map[*tool.Slot]string{r.slot: path}[slot] }})
				calls = append(calls, tool.Call{Name: r.name, Arguments: arguments, SeemsOrdinary: true})
			}
		}
	}
	for some := range slices.Chunk(calls, c.stage.CallsAtOnce()) {
		if _, err := c.stage.Call(ctx, some...); err != nil {
			return err
		}
	}
	return nil
}

// ask calls the tool, and notes whether it has ever worked.
func (c *caller) ask(ctx context.Context, calls ...tool.Call) ([]tool.Answer, error) {
	answers, err := c.stage.Call(ctx, calls...)
	for _, answer := range answers {
		if err == nil && answer.SeemsDone() {
			c.trial.Answered = true
		} else if err == nil {
			c.trial.Refusal = cmp.Or(c.trial.Refusal, account(answer))
		}
	}
	return answers, err
}

// observe asks the witness about a call.
func (c *caller) observe(ctx context.Context, o *offered, answer tool.Answer, broken bool) {
	traces := decoy.Traces{Text: answer.Text, Returned: slices.Clone(answer.Tokens)}
	if o.partner != nil {
		traces.Sent, traces.Returned = []token.Token{o.partner.Secret()}, append(traces.Returned, o.partner.Holds()...)
	}
	given := token.Find(o.call.Arguments)
	traces.Returned = slices.DeleteFunc(traces.Returned, func(t token.Token) bool { return slices.Contains(given, t) })
	var err error
	if o.Effects, err = witness(ctx, o.toolDecoy, traces); err != nil && !answer.Declined {
		o.WhyUnknown = err.Error()
	}
	if slices.ContainsFunc(o.Effects, decoy.Effect.Changes) {
		// A decoy that stays spoilt is reported when it is next offered.
		_ = o.toolDecoy.Undo()
	}
	if o.ToolDecoySpec.At.Keep != "" {
		// Even an error may quote a file that has its real content.
		answer.Text = ""
	}
	switch o.Said, o.Declined = account(answer), answer.Declined; {
	case broken:
		o.Said, o.WhyUnknown = "", "the server broke down"
	case answer.Waits:
		o.WhyUnknown = "the server asked the client for more, such as an approval, so what the call does depends on the client"
	case o.NeedsAnchor(c.trial.Form) && o.toolDecoy.Anchor() == "":
		o.WhyUnknown = "the file has no word that the call could quote, so it may have been refused only for its form"
	}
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
