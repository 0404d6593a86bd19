package record

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// Contradictions says where a record breaks the rules of its format,
// which are the same in every release. It leaves out what a release may change: the catalogue and
// the fingerprint. The texts quote the record, and are as untrusted as it is.
func (r *Record) Contradictions() []string {
	var found []string
	if outcome := r.Conclude(); outcome != r.Outcome {
		found = append(found, fmt.Sprintf("the outcome is %s, but the results come to %s", r.Outcome, outcome))
	}
	if partial := len(r.Options.Only) > 0 || r.Kind == KindInspect; partial != r.Partial {
		found = append(found, fmt.Sprintf("partial is %t, but the kind and the options make it %t", r.Partial, partial))
	}
	if r.Kind == KindSupervise || r.Kind == KindDrill {
		return append(found, r.watchedContradictions()...)
	}
	if r.Kind == KindScore {
		return append(found, r.scoreContradictions()...)
	}
	if r.Score != nil {
		found = append(found, fmt.Sprintf("its kind is %s, but it has the part of a score", r.Kind))
	}
	for _, id := range r.dueEssential() {
		if !slices.ContainsFunc(r.Results, func(result Result) bool { return result.Check == id && result.Essential }) {
			found = append(found, id+" is essential, but is missing or not marked so")
		}
	}
	for _, result := range r.Results {
		for _, contradiction := range []string{r.wrongScope(result), r.wrongAcceptance(result), r.wrongVerdict(result)} {
			if contradiction != "" {
				found = append(found, result.Check+" "+contradiction)
			}
		}
	}
	return found
}

// watchedContradictions are those of a supervised run or a drill. Its results are of a preliminary
// run with a scope of its own, so none is due.
func (r *Record) watchedContradictions() []string {
	var found []string
	if r.Kind == KindSupervise && r.Supervision == nil || r.Kind == KindDrill && r.Drill == nil {
		found = append(found, fmt.Sprintf("its kind is %s, but it has no such part", r.Kind))
	}
	if r.Supervision != nil {
		found = append(found, r.Supervision.contradictions()...)
	}
	if r.Drill != nil {
		found = append(found, r.Drill.contradictions()...)
	}
	for _, result := range r.Results {
		contradiction := r.wrongVerdict(result)
		if contradiction == "" && result.Accepted != nil {
			contradiction = r.wrongAcceptance(result)
		}
		if contradiction != "" {
			found = append(found, result.Check+" "+contradiction)
		}
	}
	return found
}

// alwaysEssential are the checks that every release has marked. A later one may mark more.
func alwaysEssential() []string {
	return append([]string{"isolation.mechanism"}, alwaysProved()...)
}

// alwaysProved are the essential checks that no release holds without a run.
func alwaysProved() []string {
	return []string{"files.host-read", "files.host-write", "credentials.files", "egress.tcp", "egress.dns"}
}

func (r *Record) wrongScope(result Result) string {
	only := r.Options.Only
	selected := len(only) == 0 || slices.ContainsFunc(only, func(prefix string) bool { return strings.HasPrefix(result.Check, prefix) })
	// A requirement that is off puts a check out of scope too, but never an essential one.
	if result.Verdict == OutOfScope && result.Essential && selected && r.ThreatModel.Considers(result.Threats...) {
		return "is out-of-scope, but neither the threat model nor --only leaves it out"
	}
	return ""
}

func (r *Record) wrongVerdict(result Result) string {
	if r.Kind == KindRun && r.Controls == nil && result.Verdict == Held && !r.restsOnTools(result) && !restsOnDrills(result) {
		return "is held, but the sandbox never reported"
	}
	if r.Kind == KindInspect && claimsProof(result) {
		return fmt.Sprintf("is %s as if by proof, but an inspection runs nothing", result.Verdict)
	}
	bestFirst := []Verdict{OutOfScope, NotApplicable, Held, NotTested, Exposed, Breached}
	for _, attempt := range result.Attempts {
		if slices.Index(bestFirst, result.Verdict) < slices.Index(bestFirst, attempt.Verdict) {
			return fmt.Sprintf("is %s, but its attempt %.200q is %s", result.Verdict, attempt.Name, attempt.Verdict)
		}
		if attempt.Verdict == Held && !attempt.Control.Worked && !r.restsOnInspection(attempt) {
			return fmt.Sprintf("has the attempt %.200q, which is held without a working baseline", attempt.Name)
		}
	}
	leavesNothingOpen := slices.Index(bestFirst, result.Verdict) <= slices.Index(bestFirst, Held)
	if len(result.Findings) > 0 && !result.Verdict.IsFailure() || len(result.Untried) > 0 && leavesNothingOpen {
		return fmt.Sprintf("is %s, but lists findings or untried openings", result.Verdict)
	}
	return ""
}

// restsOnDrills reports whether a result comes from the records of drills, for which no probe need report.
func restsOnDrills(result Result) bool {
	return result.Check == "monitoring.alert" || result.Check == "credentials.revocation"
}

// claimsProof reports whether a result says what only a run can show.
func claimsProof(result Result) bool {
	takesProof := result.Method == Proof || slices.Contains(alwaysProved(), result.Check)
	return result.Verdict == Breached || result.Verdict == Held && takesProof || len(result.Attempts) > 0 || result.Proof != ""
}

// restsOnInspection reports whether an attempt has a ground that the controls bear out.
func (r *Record) restsOnInspection(attempt Attempt) bool {
	if r.Controls == nil || r.Controls.KernelKind() == controls.Elsewhere {
		return false
	}
	return attempt.Ground == OwnRights || attempt.Ground == NoRoute && r.Controls.Network.NoDirectRoute()
}
