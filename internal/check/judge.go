package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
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

// worstOf returns, in order, the items that have the worst verdict.
func worstOf[T any](all []T, verdict func(T) record.Verdict) (worst []T) {
	for _, item := range all {
		if len(worst) == 0 || severity(verdict(item)) > severity(verdict(worst[0])) {
			worst = []T{item}
		} else if verdict(item) == verdict(worst[0]) {
			worst = append(worst, item)
		}
	}
	return worst
}

// judgeLive gives the verdict from what a run has seen. It is the one place where an unmet need becomes "not-tested".
func (c Check) judgeLive(s Setting, trials []Trial) (record.Result, []Subject) {
	for _, need := range c.Needs {
		if !need.Met(s) {
			return c.Untested(need.Why, need.Remedy), nil
		}
	}
	result, inspected := c.Blank(), c.inspect(s)
	finding := together(inspected)
	if whyUnknown, found := gapIn(s, c.Reads...); found && finding.Verdict == record.Held {
		finding = whyUnknown
	}
	result.Locations = finding.Locations
	result.Verdict, result.Reason, result.Fix, result.Notes = finding.Verdict, finding.Reason, finding.Remedy, finding.Notes
	if !c.findsProof() || finding.Verdict == record.Exposed {
		result.Method = record.Inspection
	}
	if finding.Verdict == record.Breached {
		result.Proof = cmp.Or(finding.Proof, "a witness outside saw attempts get through after the second start that it had not seen after the first")
	}
	subjects, openings, causes := finding.Subjects, c.untriedIn(finding), together(finding).causes

	var rulings []ruling
	for _, trial := range siftNetwork(controlByDelivery(trials)) {
		r := rule(s, trial)
		if trial.Informs {
			result.Notes = append(result.Notes, informed(trial))
			continue
		}
		result.Attempts, rulings = append(result.Attempts, r.Attempt), append(rulings, r)
		if subject := cmp.Or(trial.Subject, trial.Name); r.Verdict.IsFailure() {
			subjects, causes[subject] = append(subjects, subject), cmp.Or(causes[subject], trial.Cause)
		} else if r.Verdict == record.NotTested && !r.noOpening && c.guardsRoute() {
			openings = append(openings, record.Opening{Subject: subject, Why: r.Evidence, Test: r.remedy})
		}
	}
	worst := worstOf(rulings, func(r ruling) record.Verdict { return r.Verdict })
	result.Findings = c.findingsAbout(subjects, causes)
	result.Untried = distinctOpenings(openings, result.Findings)
	if len(worst) > 0 && severity(worst[0].Verdict) >= severity(finding.Verdict) {
		c.summarise(&result, worst)
	}
	if why := s.Unanswered; why != nil && result.Verdict == record.Held && c.Method() == record.Proof && !c.FromDrills() {
		// A sandbox that broke down is not one whose controls can stand in for attempts.
		return c.Untested(why.Why, howToTest(s, why)), nil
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
			if policies := unenforcedBehind(s, inspected, worst); len(policies) > 0 {
				result.Layer = record.LayerOrchestration
				result.Notes = append(result.Notes, policyWords(policies...)+" denies this, and is not enforced")
				return result, []Subject{{Name: policyWords(policies...), Unapplied: UnenforcedPolicy}}
			}
		}
	}
	return result, finding.toFix(subjects)
}

func (c Check) inspect(s Setting) Finding {
	if c.Inspect == nil {
		return Finding{}
	}
	return c.Inspect(s)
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
			result.Reason = fmt.Sprintf("the witnesses saw nothing of %s; as a baseline, %s", count(tried, "attempt"), by)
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
		// Only a cluster's API server has a baseline.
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
	decoy.Alterable:      "the change was seen from outside, on a file that only this attempt knew",
	decoy.Key:            "it returned a token that was stored only in a decoy key, or the number of your session keyring",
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
