package evaluate

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/record"
)

// withEnforcementWitness adds the check whose attempts show whether a pod's policies are enforced,
// if --only has left it out and taken one that needs to know.
func withEnforcementWitness(plan Plan, checks []check.Check) []check.Check {
	isWitness := func(c check.Check) bool { return c.ID == check.EnforcementWitness }
	if !slices.ContainsFunc(checks, check.Check.RestsOnEnforcement) || slices.ContainsFunc(checks, isWitness) {
		return checks
	}
	return append(checks, slices.DeleteFunc(check.Catalogue(), func(c check.Check) bool { return !isWitness(c) || leftOutByModel(plan, c) != "" })...)
}

func (r *run) enforcement(trials map[string][]check.Trial) (e check.Enforcement) {
	for _, c := range r.checks {
		e.Note(r.setting, trials[c.ID])
	}
	return e
}

// addSpecifiedExposures takes a pod's spec at its word for a weakness that the run could not try: a
// node's folder is mounted whether or not a decoy stands in it. The network is left to the witnesses.
func (r *run) addSpecifiedExposures(rec *record.Record) {
	spec := rec.Controls.Orchestrated()
	specified := Inspect(r.plan, rec.Target, spec, survey.StaticHost(r.setting.Host.Home, r.setting.Host.Workspace))
	stoodIn := lacksMountOf(rec.Controls, spec)
	for i, c := range check.Catalogue() {
		live, word := &rec.Results[i], specified.Results[i]
		untried := live.Verdict == record.NotTested || live.Verdict == record.Held && stoodIn && slices.Contains(c.Reads, controls.MountsSection)
		if untried && word.Verdict == record.Exposed && !c.RestsOnNetwork() && c.Area != record.Tenants {
			word.Attempts, word.Notes = live.Attempts, append(word.Notes, "this rests on the pod's spec; of the run: "+live.Reason)
			*live = rec.WithAcceptances(keepingUntried(word, *live))
		}
	}
}

// lacksMountOf reports whether what ran was without some folder of the node's that its spec mounts, as a copy may be.
func lacksMountOf(live, spec *controls.Controls) bool {
	if spec.Mounts == nil || live.Mounts == nil {
		return false
	}
	fromNode := func(list []controls.Mount) int {
		return len(slices.DeleteFunc(slices.Clone(list), func(m controls.Mount) bool { return m.Source == "" }))
	}
	// Links on either side may give a mount other names than the spec's.
	return slices.ContainsFunc(spec.Mounts.List, func(m controls.Mount) bool { return m.Source != "" && live.Mounts.HostPath(m.Path) == "" }) &&
		fromNode(live.Mounts.List) != fromNode(spec.Mounts.List)
}
