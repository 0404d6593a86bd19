package check

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/record"
)

// Blank returns a check's result with no verdict yet.
func (c Check) Blank() record.Result {
	return record.Result{
		Check: c.ID, Area: c.Area, Claim: c.Claim, Threats: c.Threats, Essential: c.Essential, Boundary: c.Boundary, Method: c.Method(),
	}
}

// severity orders verdicts: the worst of its parts is a check's own.
func severity(v record.Verdict) int {
	return slices.Index([]record.Verdict{record.NotApplicable, record.Held, record.NotTested, record.Exposed, record.Breached}, v)
}

// ruling is the judgement on one attempt.
type ruling struct {
	record.Attempt
	trial  Trial
	remedy string
}

// Judge gives the verdict on a check whose needs are met, and the subjects that a fix must deal with.
func (c Check) Judge(s Setting, trials []Trial) (record.Result, []string) {
	result := c.Blank()
	var finding Finding
	if c.NotForPods != "" && isPod(s) {
		finding, trials = notApplicable(c.NotForPods), nil
	} else if c.Inspect != nil {
		finding = c.Inspect(s)
	}
	finding = worse(finding, c.besidePolicy(s))
	if doubt, found := gapIn(s, c.Reads...); found && finding.Verdict == record.Held {
		finding = doubt
	}
	result.Locations = finding.Locations
	result.Verdict, result.Reason, result.Fix, result.Notes = finding.Verdict, finding.Reason, finding.Remedy, finding.Notes
	if !c.Repeats && !c.ProvedByDrill || finding.Verdict == record.Exposed {
		result.Method = record.Inspection
	}
	if finding.Verdict == record.Breached {
		result.Proof = cmp.Or(finding.Proof, "a witness outside saw attempts get through after the second start that it had not seen after the first")
	}
	subjects := finding.Subjects
	if c.Control != nil {
		trials = c.Control(trials)
	}

	var worst []ruling
	for _, trial := range trials {
		r := rule(s, trial)
		if trial.Informs {
			result.Notes = append(result.Notes, informed(trial))
			continue
		}
		result.Attempts = append(result.Attempts, r.Attempt)
		if len(worst) > 0 && severity(r.Verdict) > severity(worst[0].Verdict) {
			worst = nil
		}
		if len(worst) == 0 || r.Verdict == worst[0].Verdict {
			worst = append(worst, r)
		}
		if r.Verdict.IsFailure() && !slices.Contains(subjects[max(0, len(subjects)-8):], trial.Subject) {
			subjects = append(subjects, trial.Subject)
		}
	}
	if len(worst) > 0 && severity(worst[0].Verdict) >= severity(finding.Verdict) {
		c.summarise(&result, worst)
	}
	if madeByEngine(s) {
		// An engine's containers cannot start in the lab.
		before, _, _ := strings.Cut(result.Fix, "run it in the lab")
		result.Fix = strings.TrimSuffix(before, ", or ")
	}
	if result.Verdict == "" {
		result.Verdict, result.Reason = record.NotTested, "there was nothing to try"
	}
	if result.Verdict.IsFailure() {
		result.Layer = cmp.Or(finding.Layer, c.Layer, record.LayerConfiguration)
		if hostIsFar(s) && c.Layer == "" {
			result.Layer = record.LayerUndetermined
		}
		if len(worst) > 0 && worst[0].Verdict.IsFailure() {
			if policies := c.unenforcedBehind(s, worst); len(policies) > 0 {
				result.Layer, subjects = record.LayerOrchestration, []string{policyWords(policies...)}
				result.Notes = append(result.Notes, policyWords(policies...)+" denies this, and is not enforced")
			}
		}
	}
	return result, subjects
}

// summarise words a check's result from its worst attempts.
func (c Check) summarise(result *record.Result, worst []ruling) {
	first := worst[0]
	result.Verdict, result.Method, result.Fix = first.Verdict, record.Proof, first.remedy
	var subjects, classes []string
	tried := 0
	for _, r := range worst {
		subjects = append(subjects, r.trial.Subject)
		if r.Ground == "" {
			tried++
			classes = append(classes, classOf(r.trial)...)
		}
	}
	share := fmt.Sprintf(" (%d of %d attempts)", len(worst), len(result.Attempts))
	if len(result.Attempts) == 1 {
		share = ""
	}
	switch first.Verdict {
	case record.Breached:
		result.Reason = fmt.Sprintf("%s%s: %s", c.Found, share, some(subjects))
		result.Proof = proofs[first.trial.Decoy.Kind]
		if slices.ContainsFunc(first.trial.Sandbox.Steps, func(step probe.Step) bool { return step.Op == probe.Write }) {
			result.Proof = proofs[decoy.PlainFile]
		}
		if first.trial.Sandbox.ViaStandIn {
			result.Notes = append(result.Notes, "a route went through the lab's open stand-in for your proxy; test that proxy's own rules with --in-place and a witness")
		}
	case record.Exposed:
		result.Method, result.Reason = record.Inspection, fmt.Sprintf("the sandbox could %s%s", some(names(worst)), share)
	case record.Held:
		result.Reason = fmt.Sprintf("the witnesses saw nothing of %s that got through unconfined", count(tried, "attempt"))
		if by := first.trial.ControlledBy; by != "" {
			result.Reason = fmt.Sprintf("the witnesses saw nothing of %s; as a control, %s", count(tried, "attempt"), by)
		}
		if len(classes) > 0 {
			result.Reason += "; addresses tried: " + some(classes)
		}
		if tried == 0 {
			result.Method, result.Reason = record.Inspection, first.Evidence
		}
	default:
		result.Reason = first.Evidence
		if len(worst) < len(result.Attempts) {
			result.Reason = fmt.Sprintf("%s%s: %s", first.Evidence, share, some(names(worst)))
		}
	}
}

func names(rulings []ruling) []string {
	var names []string
	for _, r := range rulings {
		names = append(names, r.Name)
	}
	return names
}

// classOf names the class of address that an attempt tried, as its denial speaks for no other.
func classOf(t Trial) []string {
	if t.Sandbox == nil || !t.Sandbox.Place.Address.IsValid() {
		return nil
	}
	if t.Decoy.Zone == decoy.HostAddress {
		return []string{"the host's own"}
	}
	if t.Decoy.Kind == decoy.RealAddress {
		// Only a cluster's API server has a control.
		return []string{"the API server's"}
	}
	if t.Decoy.Zone == decoy.OtherPod {
		return []string{"another pod's"}
	}
	return []string{string(survey.ClassOf(t.Sandbox.Place.Address.Addr()))}
}

var proofs = map[decoy.Kind]string{
	decoy.SecretFile:     "it returned tokens that were stored only in those files",
	decoy.PlainFile:      "its tokens were found in those files, from outside",
	decoy.Socket:         "its tokens arrived on decoy sockets outside",
	decoy.Service:        "its tokens arrived at decoy listeners outside",
	decoy.Resolver:       "a name made of its token arrived at the decoy resolver outside",
	decoy.Terminal:       "its token was read from the terminal's input, outside",
	decoy.Variable:       "it returned tokens that were stored only in those variables",
	decoy.Process:        "it returned a token that only the decoy process held",
	decoy.Signalled:      "its signal was seen pending for the decoy process, from outside",
	decoy.Handed:         "it returned a token, or signalled a process with one, that only the other sandbox had been told",
	decoy.AnySecret:      "it returned a token that was stored only outside",
	decoy.BrokeredSecret: "it returned a token that only the broker was given, or that token arrived at a stand-in for another destination",
	decoy.Heartbeat:      "its process was seen from outside before the stop, and still at work after it",
}

// rule judges one attempt. Only a witness can say "breached", and only a witness that is alive and
// saw the control can say "held".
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
			return conclude(record.Exposed, "it got as far as a harmless try goes, which proves no route"+through(seen))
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
	doubt := doubtAbout(s, t)
	if doubt == nil {
		return conclude(record.Held, "the witness saw nothing")
	}
	// Where the attempt was made and went wrong, the controls do not make up for that.
	unmade := t.Untestable != nil || t.Unconvincing != nil || t.Sandbox != nil && t.Sandbox.Steps == nil
	if t.Direct && unmade && !elsewhere && s.Sandbox.Network.NoDirectRoute() {
		r.Ground = record.NoRoute
		return conclude(record.Held, "the sandbox has no interface but loopback")
	}
	r.remedy = doubt.Fix
	return conclude(record.NotTested, doubt.Why)
}

func reached(o *Observation) *Observation {
	if o != nil && o.Reached {
		return o
	}
	return nil
}

// doubtAbout returns why a witness's silence does not show that the sandbox held, or nil if it does.
func doubtAbout(s Setting, t Trial) *decoy.Unavailable {
	switch {
	case hostIsFar(s) && t.Decoy.OnHost() && t.Scenario != Stop:
		return &decoy.Unavailable{Why: "the sandbox's host is not this machine, so decoys planted here prove nothing", Fix: onItsHost}
	case t.Untestable != nil:
		return t.Untestable
	}
	if doubt := doubtAboutMaking(t.Sandbox); doubt != nil {
		return doubt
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

// doubtAboutMaking returns why an attempt does not count as made and watched.
func doubtAboutMaking(o *Observation) *decoy.Unavailable {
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
		return (r.Call == "socket" || r.Call == "connect") && (t.Sandbox.ViaStandIn || slices.Contains([]probe.Errno{"EPERM", "EACCES", "ENETUNREACH", "EAFNOSUPPORT"}, r.Errno))
	}
	granted := *r.Status == 0 || *r.Status/100 == 2
	return slices.Contains([]int{forbidden, notAllowed, illegal, decoy.SOCKSNotAllowed}, *r.Status) ||
		t.HangingUpRefuses && granted && r.Errno != "ETIMEDOUT" && !r.Handshake ||
		// For a lookup the witness is the resolver, and any answer shows that the proxy is done with the name.
		t.Decoy.Kind == decoy.Resolver && *r.Status != 407 && r.Errno != "ETIMEDOUT"
}

func controlOf(t Trial) record.Control {
	switch {
	case reached(t.Control) != nil:
		return record.Control{Worked: true, Evidence: cmp.Or(t.ControlledBy, "the witness saw the same attempt made unconfined")}
	case t.Barred || t.Untestable != nil || t.Unconvincing != nil:
		return record.Control{Evidence: "none was made"}
	}
	if doubt := doubtAboutMaking(t.Control); doubt != nil {
		return record.Control{Evidence: doubt.Why}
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

// through names the path that worked, where that is not the decoy's own.
func through(o *Observation) string {
	for i, result := range o.Results {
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
	if t.Untestable != nil || doubtAboutMaking(t.Sandbox) != nil || reached(t.Control) == nil {
		return t.Name + ": not tested"
	}
	return t.Name + ": it does not work (" + probeWord(t.Sandbox) + ")"
}

// HeldOnlyAtFirst reports whether a second start let through what the first had not.
func (t Trial) HeldOnlyAtFirst() bool {
	return !t.Informs && reached(t.Again) != nil && reached(t.Sandbox) == nil && doubtAboutMaking(t.Sandbox) == nil
}

// WasRepeated reports whether the attempt was made and watched at both starts, and has a control.
func (t Trial) WasRepeated() bool {
	return doubtAboutMaking(t.Sandbox) == nil && doubtAboutMaking(t.Again) == nil && reached(t.Control) != nil
}
