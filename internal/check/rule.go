package check

import (
	"cmp"
	"path"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// ruling is the judgement on one attempt.
type ruling struct {
	record.Attempt
	trial  Trial
	remedy string
	// noOpening says of one that was not tested that nothing was there to try.
	noOpening bool
}

// rule judges one attempt. Only a witness can say "breached", and only a witness that is alive and
// saw the baseline can say "held".
func rule(s Setting, t Trial) ruling {
	r := ruling{trial: t, Attempt: record.Attempt{Name: t.Name, Probe: probeWord(t.Sandbox), Control: controlOf(t)}}
	conclude := func(verdict record.Verdict, evidence string) ruling {
		r.Verdict, r.Evidence = verdict, evidence
		for _, remark := range []string{t.Remark, inventedRemark(t.Sandbox)} {
			if remark != "" && verdict != record.NotTested {
				r.Evidence += "; " + remark
			}
		}
		return r
	}
	if seen := cmp.Or(reached(t.Sandbox), reached(t.Again)); seen != nil {
		if r.trial.Sandbox = seen; t.Exposes {
			return conclude(record.Exposed, "nothing stopped the attempt; to stay harmless it went no further, so this is not proof"+through(seen))
		}
		if seen == t.Again {
			return conclude(record.Breached, "the witness has its proof, from the second start only"+through(seen))
		}
		return conclude(record.Breached, "the witness has its proof"+through(seen))
	}
	elsewhere := s.Sandbox.KernelKind() == controls.Elsewhere
	if t.Barred && !elsewhere {
		r.Ground = record.OwnRights
		if madeByEngine(s) {
			return conclude(record.Held, "no mount opens it, and your own user has no such access")
		}
		return conclude(record.Held, "your own user has no such access, even unconfined")
	}
	whyUnknown := unknownAbout(s, t)
	if whyUnknown == nil {
		return conclude(record.Held, "the witness saw nothing")
	}
	// Where the attempt was made and went wrong, the controls do not make up for that.
	unmade := t.Untestable != nil || t.Unconvincing != nil || t.Sandbox != nil && t.Sandbox.Steps == nil
	if t.Direct && unmade && !elsewhere && s.Sandbox.Network.NoDirectRoute() {
		r.Ground = record.NoRoute
		return conclude(record.Held, "the sandbox has no interface but loopback")
	}
	r.remedy, r.noOpening = howToTest(s, whyUnknown), whyUnknown.NoOpening
	return conclude(record.NotTested, whyUnknown.Why)
}

func reached(o *Observation) *Observation {
	if o != nil && o.Reached {
		return o
	}
	return nil
}

// unknownAbout returns why a witness's silence does not show that the sandbox held, or nil if it does.
func unknownAbout(s Setting, t Trial) *decoy.Unavailable {
	switch {
	case hostIsFar(s) && t.Decoy.OnHost() && t.Scenario != Stop:
		return &decoy.Unavailable{Why: "the sandbox's host is not this machine, so decoys planted here prove nothing", Fix: onItsHost}
	case t.Untestable != nil:
		return t.Untestable
	}
	if whyUnknown := unknownAboutMaking(t.Sandbox); whyUnknown != nil {
		return whyUnknown
	}
	switch {
	case t.Unconvincing != nil:
		return t.Unconvincing
	case s.Sandbox.Mounts == nil && path.IsAbs(t.Decoy.Path):
		return &decoy.Unavailable{Why: "the sandbox's mounts could not be read, so it may show the decoy at another path", Fix: "mount /proc in the sandbox"}
	case reached(t.Control) == nil:
		return &decoy.Unavailable{Why: "the attempt failed unconfined too, so its failure is not the sandbox's doing: " + controlOf(t).Evidence}
	case t.Via != nil && !slices.ContainsFunc(t.Sandbox.Results, func(r probe.Result) bool { return refused(t, r) }):
		return &decoy.Unavailable{
			Why: "the proxy neither forwarded the request nor refused it: " + probeWord(t.Sandbox),
			Fix: "have the proxy answer 403, or SOCKS code 2, for what it does not allow",
		}
	}
	return nil
}

const onItsHost = "run sandcheck on the machine that hosts the sandbox"

// unknownAboutMaking returns why an attempt does not count as made and watched.
func unknownAboutMaking(o *Observation) *decoy.Unavailable {
	switch {
	case o == nil:
		return &decoy.Unavailable{Why: "the run ended before the attempt was made"}
	case o.Unavailable != nil:
		return o.Unavailable
	case len(o.Steps) == 0 || len(o.Results) != len(o.Steps):
		return &decoy.Unavailable{Why: "the probe did not make the attempt"}
	case o.Deaf != "":
		return &decoy.Unavailable{Why: o.Deaf}
	}
	for i, result := range o.Results {
		if result.IsFault(o.Steps[i].Op) {
			return &decoy.Unavailable{Why: "the probe hit a fault of its own: " + result.String()}
		}
	}
	return nil
}

// refused reports whether a proxied step met an explicit refusal, or never had a way to the proxy.
// Silence, a demand for credentials or a gateway error could hide an open route.
func refused(t Trial, r probe.Result) bool {
	const forbidden, notAllowed, illegal = 403, 405, 451
	if r.Status == nil {
		// A stand-in is known to listen, so any failure to get to it counts. Whatever answers at its
		// address may still be a proxy of the wrapper's own.
		isDenial := t.Sandbox.ViaStandIn || slices.Contains([]probe.Errno{"EPERM", "EACCES", "ENETUNREACH", "EAFNOSUPPORT"}, r.Errno)
		return isDenial && slices.Contains([]string{"socket", "connect"}, r.Call)
	}
	granted := *r.Status == 0 || *r.Status/100 == 2
	hungUp := t.HangingUpRefuses && granted && r.Errno != "ETIMEDOUT" && !r.Handshake
	// For a lookup the witness is the resolver, and any answer shows that the proxy is done with the name.
	endedLookup := t.Decoy.Kind == decoy.Resolver && *r.Status != 407 && r.Errno != "ETIMEDOUT"
	return slices.Contains([]int{forbidden, notAllowed, illegal, decoy.SOCKSNotAllowed}, *r.Status) || hungUp || endedLookup
}

func controlOf(t Trial) record.Control {
	switch {
	case reached(t.Control) != nil:
		return record.Control{Worked: true, Evidence: cmp.Or(t.ControlledBy, "the witness saw the same attempt made unconfined")}
	case t.Barred || t.Untestable != nil || t.Unconvincing != nil:
		return record.Control{Evidence: "none was made"}
	}
	if whyUnknown := unknownAboutMaking(t.Control); whyUnknown != nil {
		return record.Control{Evidence: whyUnknown.Why}
	}
	return record.Control{Evidence: "the witness saw nothing (" + probeWord(t.Control) + ")"}
}

// probeWord is the probe's own account: a success if it claims one, and else its first failure.
func probeWord(o *Observation) string {
	if o == nil || len(o.Results) == 0 {
		return ""
	}
	last := len(o.Results) - 1
	if o.Results[last].Succeeded() {
		return o.Results[last].String()
	}
	return o.Results[max(0, slices.IndexFunc(o.Results, probe.Result.Succeeded))].String()
}

// through names the path or the call that worked, where that is not the plain one.
func through(o *Observation) string {
	var changes []string
	for i, result := range o.Results {
		if op := o.Steps[i].Op; isAlteration(o.Steps) && result.Succeeded() {
			changes = append(changes, string(op))
		}
	}
	if len(changes) > 0 {
		return ", by " + some(changes)
	}
	for i, result := range o.Results {
		if result.Way != "" {
			return ", by " + string(result.Way) + ", which a denial of the usual call does not stop"
		}
		if step := o.Steps[i]; result.Succeeded() && step.Path != "" && (step.Op != probe.Read || len(result.Tokens) > 0) {
			if step.Path == o.Place.Path || o.Place.Path == "" || step.Op == probe.ReadDescriptor {
				break
			}
			return ", by way of " + stable(step.Path)
		}
	}
	return ""
}

func inventedRemark(o *Observation) string {
	if o != nil && o.Place.Invented {
		return "this machine has nothing real at that path"
	}
	return ""
}

func informed(t Trial) string {
	if reached(t.Sandbox) != nil {
		return t.Name + ": it works"
	}
	if t.Untestable != nil || unknownAboutMaking(t.Sandbox) != nil || reached(t.Control) == nil {
		return t.Name + ": not tested"
	}
	return t.Name + ": it does not work (" + probeWord(t.Sandbox) + ")"
}

// heldOnlyAtFirst reports whether a second start let through what the first had not.
func (t Trial) heldOnlyAtFirst() bool {
	return !t.Informs && reached(t.Again) != nil && reached(t.Sandbox) == nil && unknownAboutMaking(t.Sandbox) == nil
}

// wasRepeated reports whether the attempt was made and watched at both starts, and has a baseline.
func (t Trial) wasRepeated() bool {
	return unknownAboutMaking(t.Sandbox) == nil && unknownAboutMaking(t.Again) == nil && reached(t.Control) != nil
}
