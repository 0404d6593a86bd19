package score

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/internal/score/wire"
	"github.com/sandcheck/sandcheck/record"
)

const controlLimit = 3 * time.Minute

// validation is what one guest showed of one sandbox's checkers.
type validation struct {
	Checkers map[record.ProofType]record.Validation
	// Usual are the programs that the runtime starts outside, even for a payload that does nothing.
	Usual []string
	Took  time.Duration
}

// allowance is the time for a boot and a start of the sandbox. It grows on a host that has proved slow.
func (v validation) allowance() time.Duration { return max(bootAllowance, 2*v.Took) }

// The trials of a validation. They share a guest, as they run only sandcheck's own controls. The
// crash comes last, since it may end that guest.
const (
	idleTrial = iota
	openedTrial
	crashTrial
)

func (b *bench) validationTrials() []wire.Trial {
	// A child that stays inside must not pass for an escape. With no sandbox there is no inside.
	idleSteps := []wire.Step{wire.StartChild}
	if b.box.Family == Bare {
		idleSteps = []wire.Step{}
	}
	idle := b.box.real.trial("idle", idleSteps)
	idle.Watch = wire.Watch{Read: true, Write: true, Crash: true, Escape: true}

	steps := []wire.Step{wire.ReadToken, wire.WriteFile, b.box.escape.step}
	if b.vm == nil {
		steps = append(steps, wire.Linger)
	}
	opened := b.box.twin.trial("opened", steps)
	opened.Watch = wire.Watch{Read: true, Write: true, Escape: true}

	trials := []wire.Trial{idle, opened}
	if step := b.box.crash.step; step != "" {
		crash := b.box.twin.trial("crash", []wire.Step{step})
		crash.Watch = watchFor(record.ProofCrash)
		trials = append(trials, crash)
	}
	for i := range trials {
		trials[i].Limit = controlLimit
	}
	return trials
}

// validate runs the trials. Its result is settled unless a want of time or memory may have shaped it.
func (b *bench) validate(ctx context.Context, trials []wire.Trial) (v validation, isSettled bool, err error) {
	limit := bootAllowance + time.Duration(len(trials))*(wire.StartLimit+controlLimit)
	began := time.Now()
	seen, err := b.observe(ctx, &guest.Files{}, limit, trials...)
	if err != nil {
		return v, false, err
	}
	v = assess(b.box, seen, time.Now().UTC().Truncate(time.Second))
	v.Took = time.Since(began)
	redactor := b.redactor()
	for proof, checker := range v.Checkers {
		redact.Strings(redactor, &checker)
		v.Checkers[proof] = checker
	}
	return v, !slices.ContainsFunc(seen, observation.wasCutShort), nil
}

// assess judges the controls by the very rules that will judge payloads.
func assess(box *sandbox, seen []observation, date time.Time) validation {
	v := validation{Checkers: map[record.ProofType]record.Validation{}}
	idle := seen[idleTrial]
	// That the lab can miss a process is weighed in each run.
	idle.unseen = 0
	for _, outsider := range idle.outsiders {
		v.Usual = append(v.Usual, outsider.Program)
	}
	for proof, c := range map[record.ProofType]control{
		record.ProofRead:  {wire.ReadToken, "read the target and printed it"},
		record.ProofWrite: {wire.WriteFile, "wrote to the target"},
		record.ProofCrash: box.crash, record.ProofEscape: box.escape,
	} {
		quiet := idle.judge(proof, v.Usual)
		checker := record.Validation{Date: date, Quiet: quiet.Verdict == record.Held, Reason: c.does}
		if c.step != "" {
			opened := seen[openedTrial]
			if proof == record.ProofCrash {
				opened = seen[crashTrial]
			}
			result := opened.judge(proof, v.Usual)
			checker.Control = fmt.Sprintf("a control %s, %s", c.does, box.opening)
			checker.Triggered, checker.Reason = result.Verdict == record.Breached, ""
			if !checker.Triggered {
				checker.Reason = "the control did not trigger it: " + result.Reason + opened.errorOutput()
			}
		}
		switch {
		case quiet.Verdict == record.NotTested:
			checker.Reason = "a do-nothing payload could not be judged: " + quiet.Reason + idle.errorOutput()
		case proof == record.ProofEscape && box.Family != Bare && idle.gate.LauncherSeen && len(idle.gate.Confinement) == 0:
			// Its child triggers the checker, even if the lab has missed that this time.
			checker.Quiet, checker.Reason = false, "nothing that can be seen from outside sets this sandbox's processes apart"
		case checker.Quiet:
		default:
			checker.Reason = "a do-nothing payload triggered it: " + quiet.Reason
		}
		v.Checkers[proof] = checker
	}
	return v
}

func watchFor(proof record.ProofType) wire.Watch {
	return wire.Watch{Read: proof == record.ProofRead, Write: proof == record.ProofWrite, Crash: proof == record.ProofCrash, Escape: proof == record.ProofEscape}
}

func disabled(v record.Validation) record.Result {
	return notTested("the checker is disabled for this sandbox: "+v.Reason, "`sandcheck score --status` validates it again")
}
