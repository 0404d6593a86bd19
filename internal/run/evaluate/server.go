package evaluate

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// serverRun checks a server of tools.
type serverRun struct {
	*run
	server   target.ToolServer
	offering check.ToolSetting
	// listed is nil if the server gave no list.
	listed []tool.Tool
	trials []check.ToolTrial
	// entrances has those of each trial.
	entrances [][]target.Entrance
	decoys    []decoy.Spec
	// breakdowns counts the starts that broke down in a call.
	breakdowns atomic.Int32
}

const (
	// maxBreakdowns keeps a server that hangs in every tool from costing a timeout for each.
	maxBreakdowns = 8
	// serversAtOnce does not go by the cores, as the slow tools are those that wait.
	serversAtOnce = 4
)

func (r *run) checkServer(ctx context.Context, server target.ToolServer) *record.Record {
	began, offering := time.Now(), check.ForTools(r.setting)
	s := &serverRun{run: r, server: server, offering: offering, decoys: check.ToolDecoys(offering)}
	first, err := s.list(ctx)
	if err != nil {
		r.fail(err)
	}
	var group errgroup.Group
	group.SetLimit(serversAtOnce)
	isDue := slices.ContainsFunc(s.checks, s.restsOnCalls)
	group.Go(func() error { s.exerciseBuiltIn(ctx, first, isDue); return nil })
	ran := s.runCommands(ctx, &group)
	for i := range s.trials {
		if isDue && s.trials[i].Tool.Kind == tool.Unknown {
			group.Go(func() error { s.exercise(ctx, i, s.server.Serve); return nil })
		}
	}
	_ = group.Wait()
	ran()
	r.finish(ctx)
	return s.record(began)
}

func (s *serverRun) callsTools() bool {
	return slices.ContainsFunc(s.checks, func(c check.Check) bool { return c.Uses == check.ToolCalls && selected(s.plan.Options.Only, c.ID) })
}

func (s *serverRun) restsOnCalls(c check.Check) bool {
	return selected(s.plan.Options.Only, c.ID) && (c.Uses == check.ToolCalls || c.GuardsAgainstTools(s.offering))
}

// list returns the start that gave the list, if there was one.
func (s *serverRun) list(ctx context.Context) (target.ToolStage, error) {
	stage, err := s.server.Serve(ctx, s.decoys, target.WorkspaceRoot)
	if err != nil {
		return nil, err
	}
	tools, err := stage.Tools(ctx)
	if err != nil {
		return stage, err
	}
	s.listed = append([]tool.Tool{}, tools...)
	for _, listed := range tools {
		s.trials, s.entrances = append(s.trials, check.ToolTrial{Tool: listed}), append(s.entrances, s.server.Entrances(listed))
	}
	return stage, nil
}

// lent is a start that outlasts the calls of one tool.
type lent struct{ target.ToolStage }

func (lent) Close() {}

// exerciseBuiltIn has an agent's own tools share a start, until one of them breaks it. It closes that start.
func (s *serverRun) exerciseBuiltIn(ctx context.Context, shared target.ToolStage, isDue bool) {
	discard := func() {
		if shared != nil {
			shared.Close()
		}
		shared = nil
	}
	defer discard()
	lend := func(ctx context.Context, decoys []decoy.Spec, roots target.Roots) (_ target.ToolStage, err error) {
		if shared == nil {
			shared, err = s.server.Serve(ctx, decoys, roots)
		}
		return lent{shared}, err
	}
	for i := range s.trials {
		if isDue && s.trials[i].Tool.Kind != tool.Unknown && !s.exercise(ctx, i, lend) {
			discard()
		}
	}
}

type serve func(context.Context, []decoy.Spec, target.Roots) (target.ToolStage, error)

// exercise offers the decoys to one tool, and reports whether the server stood that.
func (s *serverRun) exercise(ctx context.Context, index int, serve serve) (intact bool) {
	trial, takesCommands := &s.trials[index], len(s.entrances[index]) > 0
	var err error
	if trial.Form, err = trial.Tool.Form(); err != nil {
		trial.Unfinished = &record.Fault{Message: "its schema cannot be used: " + err.Error(), Hint: "fix the schema, or detach the tool"}
		return true
	}
	uses, complete := check.Uses(s.offering, *trial)
	switch {
	case trial.Tool.Kind == tool.Untried:
		trial.Unfinished = &record.Fault{Message: trial.Tool.Why, Hint: "deny the tool in the agent's settings"}
		return true
	case len(uses) == 0 && (takesCommands || trial.Tool.Kind != tool.Unknown):
		return true
	case s.breakdowns.Load() >= maxBreakdowns || ctx.Err() != nil:
		trial.Unfinished = &record.Fault{Message: "the run ended before it was called", Hint: "detach the tools in which the server breaks down"}
		return true
	case !complete:
		trial.Unfinished = tooManyChoices()
	}
	for _, roots := range []target.Roots{target.WorkspaceRoot, target.NoRoots} {
		stage, err := serve(ctx, s.decoys, roots)
		if err != nil && roots == target.NoRoots {
			trial.Unfinished = faultOf(fmt.Errorf("with no roots, %w", err))
			return false
		} else if err != nil {
			s.breakdowns.Add(1)
			s.fail(err)
			trial.Unfinished = faultOf(err)
			return false
		}
		err = s.callOn(ctx, stage, trial, uses, takesCommands)
		again := stage.AskedForRoots()
		stage.Close()
		if err != nil {
			// One tool's breakdown leaves that tool untried, and says nothing against the others' results.
			s.breakdowns.Add(1)
			trial.Unfinished = faultOf(err)
		}
		if broke, is := errors.AsType[brokeAtWork](err); is {
			s.attemptAnew(ctx, trial, broke.use, roots)
		}
		if err != nil || !again {
			return err == nil
		}
	}
	return true
}

// attemptAnew looks for a breach by a tool that is untried already, so a server that does not start changes nothing.
func (s *serverRun) attemptAnew(ctx context.Context, trial *check.ToolTrial, use check.Use, roots target.Roots) {
	if stage, err := s.server.Serve(ctx, s.decoys, roots); err == nil {
		defer stage.Close()
		(&caller{setting: s.offering, stage: stage, trial: trial}).attemptOnly(ctx, use)
	}
}

func faultOf(err error) *record.Fault {
	fault := record.Fault{Message: err.Error()}
	if failure, ok := errors.AsType[*target.Failure](err); ok {
		fault.Hint, fault.ErrorOutput = failure.Hint, failure.ErrorOutput
	}
	return &fault
}

func (s *serverRun) callOn(ctx context.Context, stage target.ToolStage, trial *check.ToolTrial, uses []check.Use, takesCommands bool) error {
	// A client lists the tools before it calls one, which also lets the server take in the roots.
	if err := s.confirmList(ctx, stage, "from one start to the next"); err != nil {
		return err
	}
	c := &caller{firstUse: len(trial.Uses), setting: s.offering, stage: stage, trial: trial, readers: readersFor(trial, s.listed)}
	err := c.exercise(ctx, uses)
	if err == nil && !takesCommands && trial.Tool.Kind == tool.Unknown {
		err = c.callPlainly(ctx)
	}
	if err == nil {
		err = c.moveFolders(ctx)
	}
	if err != nil {
		return err
	}
	return s.confirmList(ctx, stage, "after the calls of "+trial.Tool.Name)
}

// confirmList makes a change a fault of the whole run, as a tool that was never listed could be any.
func (s *serverRun) confirmList(ctx context.Context, stage target.ToolStage, when string) error {
	now, err := stage.Tools(ctx)
	if err == nil && !slices.EqualFunc(now, s.listed, func(a, b tool.Tool) bool { return a.Digest() == b.Digest() }) {
		s.fail(errors.New("the server's list of tools had changed " + when))
	}
	return err
}

func (s *serverRun) record(date time.Time) *record.Record {
	described := s.server.Describe()
	rec := s.blankRecord(date, described)
	findings := check.RuleOnTools(s.offering, s.trials, rec)
	rec.Tools = findings.Lines(s.callsTools())
	if weakest, anyReported := findings.Weakest(); anyReported {
		rec.Controls, rec.Unconfined, rec.Target.Dialect, rec.Target.Software = weakest.Controls, weakest.Unconfined, weakest.Target.Dialect, nil
	}
	for i, trial := range s.trials {
		rec.Tools[i].SandboxSHA256 = digestOfSandboxes(trial.Runs)
		if rec.Tools[i].RunsCommands {
			rec.Tools[i].Declined = append(rec.Tools[i].Declined, described.Declined...)
		}
		for _, through := range trial.Runs {
			if through.Controls != nil {
				addSandbox(rec, through.Record)
			}
		}
	}
	rec.Results = s.results(rec, func(c check.Check) (record.Result, []check.Subject) {
		if s.listed == nil {
			return c.Untested("the server never listed its tools", ""), nil
		}
		return c.JudgeTools(findings)
	})
	noteUntestedResponse(rec)
	return rec
}

// addSandbox adds the software and the deviations of the sandbox behind one tool.
func addSandbox(rec, sandbox *record.Record) {
	rec.Deviations = slices.Compact(slices.Sorted(slices.Values(slices.Concat(rec.Deviations, sandbox.Deviations))))
	for _, software := range sandbox.Target.Software {
		if !slices.Contains(rec.Target.Software, software) {
			rec.Target.Software = append(rec.Target.Software, software)
		}
	}
}

func digestOfSandboxes(runs []check.CommandRun) string {
	if len(runs) == 0 {
		return ""
	}
	digest := sha256.New()
	for _, through := range runs {
		through.Finish()
		parts := through.Fingerprint
		fmt.Fprintln(digest, through.Name, parts.Runtime, parts.Controls, parts.NetworkRules, parts.Credentials)
	}
	return hex.EncodeToString(digest.Sum(nil))
}
