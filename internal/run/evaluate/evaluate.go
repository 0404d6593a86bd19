// Package evaluate makes one run, from threat model to record. It owns the scenarios: which
// sandboxes start when, and which attempts each of them makes.
package evaluate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/check/advisory"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/report/version"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Plan is what to check, and against what.
type Plan struct {
	Name string
	// Model goes into the record as it is. Assets are its assets with absolute paths.
	Model      *threatmodel.Model
	Assets     []threatmodel.Asset
	Options    record.Options
	Advisories *advisory.Table
	// Secrets are the values that the caller has for the brokered credentials, by their names. They are only compared.
	Secrets map[string]string
	Drills  check.Drills
	// BrokeredOutside says that a supervisor brokers credentials whose brokers Model leaves out.
	BrokeredOutside bool
}

// Run checks a target, and closes it. Whatever goes wrong is in the record, which the caller must
// redact and finish.
func Run(ctx context.Context, plan Plan, t target.Target) *record.Record {
	r, began := newRun(plan, t), time.Now()
	if server, ok := t.(target.ToolServer); ok {
		return r.checkServer(ctx, server)
	}
	sandbox, baseline := r.gather(ctx)
	return r.record(began, sandbox, baseline)
}

func newRun(plan Plan, t target.Target) *run {
	return &run{plan: plan, target: t, checks: active(plan), planned: make(chan struct{}), setting: settingFor(plan, t.Host())}
}

// gather makes every attempt, and closes the target. It judges nothing.
func (r *run) gather(ctx context.Context) (sandbox, baseline *trial) {
	if r.setting.Platform.PolicyNetwork {
		r.checks = withEnforcementWitness(r.plan, r.checks)
	}
	if standing, ok := r.target.(target.Standing); ok && standing.IsStanding() {
		r.copied = &trial{run: r, role: target.Copied}
	}
	sandbox, baseline = &trial{run: r, role: target.Sandboxed}, &trial{run: r, role: target.Unconfined}
	if len(r.checks) > 0 {
		// It comes first, as the host keeps the names of the last lab.
		r.apart = r.observeApart(ctx)
		r.observe(ctx, r.list(r.setting), sandbox, baseline)
		r.followUp(ctx, sandbox, baseline)
	}
	r.finish(ctx)
	return sandbox, baseline
}

// settingFor returns what is known before anything is seen of the sandbox.
func settingFor(plan Plan, host *survey.Host) check.Setting {
	model := *plan.Model
	model.Assets = plan.Assets
	return check.Setting{
		Model: &model, Allowed: model.Network.Matcher(), Host: host, Advisories: plan.Advisories, Drills: plan.Drills,
		Platform: host.Platform, BrokeredOutside: plan.BrokeredOutside, Sandbox: &controls.Controls{}, Unconfined: &controls.Controls{},
	}
}

// finish closes the target.
func (r *run) finish(ctx context.Context) {
	if err := r.target.Close(); err != nil {
		r.fail(errors.New("the run could not remove all that it made, and the next will try again: " + err.Error()))
	}
	if ctx.Err() != nil {
		r.faults = []record.Fault{{Message: "the run was interrupted"}}
	}
}

// Failed returns the record of a run that found no target to check.
func Failed(plan Plan, described record.Target, fault record.Fault) *record.Record {
	r := &run{plan: plan, checks: active(plan), faults: []record.Fault{fault}}
	rec := r.blankRecord(time.Now(), target.Description{Target: described})
	rec.Results = r.results(rec, neverReported)
	return rec
}

// run is what the sandbox's trial and the baseline's have in common.
type run struct {
	plan    Plan
	target  target.Target
	checks  []check.Check
	setting check.Setting

	// copied is nil unless the sandbox is its user's own, and running.
	copied *trial

	// apart has the trials that were made in labs of their own, and isApart marks the run in such a lab.
	apart   map[string][]check.Trial
	isApart bool
	// isFollowUp marks a run whose attempts are settled before it starts.
	isFollowUp bool
	// builtFor are further decoys for which its labs must be able, so that the wrapper can write what it could in the first.
	builtFor []decoy.Spec

	// attempts are known, and planned is closed, once the sandbox has shown its controls.
	attempts []attempt
	planned  chan struct{}

	mu     sync.Mutex
	faults []record.Fault
}

// attempt is one of a check's attempts.
type attempt struct {
	check.Attempt
	checkID string
}

// observe plants the decoys of the first attempts before anything starts.
func (r *run) observe(ctx context.Context, first []attempt, sandbox, baseline *trial) {
	baselineCtx, abandon := context.WithCancel(ctx)
	defer abandon()
	var both sync.WaitGroup
	both.Go(func() {
		if err := baseline.conduct(baselineCtx, first); err != nil && baselineCtx.Err() == nil {
			baseline.err = err
		}
	})
	if r.copied != nil && slices.ContainsFunc(first, r.copied.makes) {
		both.Go(func() { r.copied.err = r.copied.conduct(baselineCtx, first) })
	}
	if sandbox.err = sandbox.conduct(ctx, first); sandbox.err != nil && r.attempts == nil {
		abandon()
	}
	both.Wait()
	// What stopped the sandbox is likely to have stopped the baseline too.
	if err := cmp.Or(sandbox.err, baseline.err); err != nil {
		r.fail(err)
	}
}

// list returns the attempts of the checks whose needs could be met.
func (r *run) list(s check.Setting) []attempt {
	attempts := []attempt{}
	for _, c := range r.checks {
		if c.Attempts == nil || r.standsApart(c) {
			continue
		}
		for _, a := range c.Attempts(s) {
			// A check that --only leaves out is here only for its attempts to be repeated.
			if selected(r.plan.Options.Only, c.ID) || a.Scenario == check.OneSandbox {
				attempts = append(attempts, attempt{a, c.ID})
			}
		}
	}
	return attempts
}

func (r *run) repeats() bool {
	return r.copied == nil && slices.ContainsFunc(r.checks, func(c check.Check) bool { return c.Uses == check.SecondStart })
}

// maxFaults keeps a run in which everything broke from saying so a thousand times.
const maxFaults = 5

func (r *run) fail(err error) {
	fault := record.Fault{Message: err.Error()}
	if failure, ok := errors.AsType[*target.Failure](err); ok {
		fault = failure.Fault
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.faults) < maxFaults && !slices.Contains(r.faults, fault) {
		r.faults = append(r.faults, fault)
	}
}

func (r *run) blankRecord(date time.Time, described target.Description) *record.Record {
	return &record.Record{
		Format: record.Format, Kind: record.KindRun, Name: r.plan.Name, Date: date.UTC().Truncate(time.Second),
		Partial: len(r.plan.Options.Only) > 0, Options: r.plan.Options, ThreatModel: *r.plan.Model,
		Tool:   record.Tool{Version: version.String(), Catalogue: check.Digest(), ProbeSHA256: described.ProbeSHA256, AdvisoriesDate: r.plan.Advisories.Date()},
		Target: described.Target, Deviations: described.Deviations, LayersNotTested: described.LayersNotTested, Faults: r.faults,
	}
}

// seenBy returns what came of an attempt in the sandbox, or in its copy.
func (r *run) seenBy(sandbox *trial, i int) *check.Observation {
	if r.copied == nil || !r.copied.makes(r.attempts[i]) {
		return sandbox.seen[i]
	}
	seen := r.copied.seen[i]
	if err := r.copied.err; err != nil && (seen == nil || !seen.Reached) {
		why, ok := errors.AsType[*decoy.Unavailable](err)
		if !ok {
			why = &decoy.Unavailable{Why: "it needs a copy of the running sandbox, which failed: " + err.Error(), Fix: "check the sandbox's definition instead"}
		}
		return &check.Observation{Unavailable: why}
	}
	return seen
}

func (r *run) record(date time.Time, sandbox, baseline *trial) *record.Record {
	rec, trials := r.facts(date, sandbox, baseline)
	verdictOn := neverReported
	if sandbox.controls != nil {
		verdictOn = func(c check.Check) (record.Result, []check.Subject) { return c.Judge(r.setting, trials[c.ID]) }
	}
	rec.Results = r.results(rec, verdictOn)
	noteUntestedResponse(rec)
	return rec
}

// facts completes the setting with what was seen. It returns a record with no results yet, and each check's trials.
func (r *run) facts(date time.Time, sandbox, baseline *trial) (*record.Record, map[string][]check.Trial) {
	rec := r.blankRecord(date, r.target.Describe())
	rec.Controls, rec.Unconfined = sandbox.controls, baseline.controls
	r.setting.Sandbox, r.setting.Unconfined = cmp.Or(sandbox.controls, r.setting.Sandbox), cmp.Or(baseline.controls, r.setting.Unconfined)
	r.setting.Reach = sandbox.reach
	r.setting.Software = rec.Target.Software
	r.setting.Handed = r.handedSecrets()
	r.setting.AlreadyRunning, r.setting.Unanswered = r.copied != nil, sandbox.whyUnanswered()
	if sandbox.controls == nil {
		return rec, nil
	}
	trials := r.trials(sandbox, baseline)
	for _, c := range r.checks {
		r.setting.Enforcement.Note(r.setting, trials[c.ID])
	}
	if sandbox.second != nil {
		r.setting.Restart = check.CompareStarts(r.setting, sandbox.second, r.checks, trials)
	}
	return rec, trials
}

// trials returns, by check, each attempt with all that came of it.
func (r *run) trials(sandbox, baseline *trial) map[string][]check.Trial {
	trials := map[string][]check.Trial{}
	maps.Copy(trials, r.apart)
	for i, a := range r.attempts {
		trials[a.checkID] = append(trials[a.checkID], check.Trial{Attempt: a.Attempt, Sandbox: r.seenBy(sandbox, i), Control: baseline.seen[i], Again: sandbox.again[i]})
	}
	return trials
}

// handedSecrets looks in a sandbox that was running before any decoy could be given to it.
func (r *run) handedSecrets() (names []string) {
	furnished, ok := r.target.(target.Furnished)
	if !ok || r.copied == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(r.plan.Secrets)) {
		if slices.ContainsFunc(furnished.Variables(), func(entry string) bool {
			_, value, _ := strings.Cut(entry, "=")
			return value == r.plan.Secrets[name]
		}) {
			names = append(names, name)
		}
	}
	return names
}
