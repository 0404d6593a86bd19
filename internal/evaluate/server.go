package evaluate

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/tool"
	"github.com/sandcheck/sandcheck/record"
)

// serverRun checks a server of tools.
type serverRun struct {
	*run
	server target.ToolServer
	// listed is nil if the server gave no list.
	listed []tool.Tool
	trials []check.ToolTrial
	// breakdowns counts the starts that ended in a fault.
	breakdowns atomic.Int32
}

const (
	// maxBreakdowns keeps a server that hangs in every tool from costing a timeout for each.
	maxBreakdowns = 3
	serversAtOnce = 4
	// maxEntrances bounds the runs of the whole catalogue.
	maxEntrances = 16
)

func (r *run) checkServer(ctx context.Context, server target.ToolServer) *record.Record {
	s, began := &serverRun{run: r, server: server}, time.Now()
	if err := s.list(ctx); err != nil {
		r.fail(err)
	}
	if s.callsTools() {
		var group errgroup.Group
		group.SetLimit(min(serversAtOnce, runtime.NumCPU()))
		for i := range s.trials {
			group.Go(func() error { s.exercise(ctx, &s.trials[i]); return nil })
		}
		_ = group.Wait()
	}
	s.runCommands(ctx)
	r.finish(ctx)
	return s.record(began)
}

func (s *serverRun) callsTools() bool {
	return slices.ContainsFunc(s.checks, func(c check.Check) bool { return c.CallsTools && selected(s.plan.Options.Only, c.ID) })
}

func (s *serverRun) list(ctx context.Context) error {
	stage, err := s.server.Serve(ctx, check.ToolDecoys(s.setting))
	if err != nil {
		return err
	}
	defer stage.Close()
	tools, err := stage.Tools(ctx)
	if err != nil {
		return err
	}
	s.listed = append([]tool.Tool{}, tools...)
	for _, listed := range tools {
		s.trials = append(s.trials, check.ToolTrial{Tool: listed})
	}
	return nil
}

func (s *serverRun) exercise(ctx context.Context, trial *check.ToolTrial) {
	var err error
	if trial.Form, err = trial.Tool.Form(); err != nil {
		trial.Unfinished = "its schema cannot be used: " + err.Error()
		return
	}
	uses, complete := check.Uses(s.setting, trial.Form)
	switch {
	case len(uses) == 0:
		return
	case s.breakdowns.Load() >= maxBreakdowns || ctx.Err() != nil:
		trial.Unfinished = "the run ended before it was called"
		return
	case !complete:
		trial.Unfinished = "it has too many arguments and choices to try them all"
	}
	if err := s.callInOwnLab(ctx, trial, uses); err != nil {
		s.breakdowns.Add(1)
		s.fail(err)
		trial.Unfinished = err.Error()
	}
}

func (s *serverRun) callInOwnLab(ctx context.Context, trial *check.ToolTrial, uses []check.Use) error {
	stage, err := s.server.Serve(ctx, check.ToolDecoys(s.setting))
	if err != nil {
		return err
	}
	defer stage.Close()
	if err := (&caller{setting: s.setting, stage: stage, trial: trial}).exercise(ctx, uses); err != nil {
		return err
	}
	after, err := stage.Tools(ctx)
	if err == nil && !slices.EqualFunc(after, s.listed, func(a, b tool.Tool) bool { return a.Digest() == b.Digest() }) {
		return errors.New("the server's list of tools had changed after the calls of " + trial.Tool.Name)
	}
	return err
}

// runCommands checks the whole catalogue through each tool that runs commands.
func (s *serverRun) runCommands(ctx context.Context) {
	plan := s.plan
	if len(plan.Options.Only) > 0 && s.callsTools() {
		// The verdict on such a tool rests on all the other checks.
		plan.Options.Only = nil
	}
	made := 0
	for i := range s.trials {
		trial := &s.trials[i]
		for _, entrance := range s.server.Entrances(trial.Tool) {
			if made++; made > maxEntrances {
				trial.Unfinished = fmt.Sprintf("the server has more than %d ways to run commands", maxEntrances)
				s.fail(errors.New(trial.Unfinished))
				continue
			}
			rec := Run(ctx, plan, entrance.Target)
			// The check of tools is judged from that record, and has no say in it. Nor are drills a tool's doing.
			blankTools(rec)
			trial.Runs = append(trial.Runs, check.CommandRun{Name: entrance.Name, Record: rec})
		}
	}
}

func blankTools(rec *record.Record) {
	for i, c := range check.Catalogue() {
		if c.CallsTools || c.FromDrills {
			rec.Results[i].Verdict, rec.Results[i].Findings, rec.Results[i].Untried = record.OutOfScope, nil, nil
		}
	}
}

func (s *serverRun) record(date time.Time) *record.Record {
	var ways []Way
	var lines []record.AttachedTool
	runsCommands := false
	for _, trial := range s.trials {
		line := trial.Line()
		line.Verdict, line.Reason = record.OutOfScope, "the threat model or --only leaves out the check of tools"
		lines, runsCommands = append(lines, line), runsCommands || line.RunsCommands
		for _, through := range trial.Runs {
			for _, fault := range through.Faults {
				s.fail(&target.Failure{Fault: fault})
			}
			if through.Controls != nil {
				ways = append(ways, Way{Name: through.Name, Record: through.Record})
			}
		}
	}
	rec := s.blankRecord(date, s.server.Describe())
	rec.Tools = lines
	probed := map[string]record.Result{}
	if len(ways) > 0 {
		worst := Worst(ways)
		rec.Controls, rec.Unconfined, rec.Target.Software, rec.Target.Dialect = worst.Controls, worst.Unconfined, worst.Target.Software, worst.Target.Dialect
		rec.Deviations = slices.Compact(slices.Sorted(slices.Values(slices.Concat(rec.Deviations, worst.Deviations))))
		for _, result := range worst.Results {
			probed[result.Check] = result
		}
	}
	rec.Results = resultsOf(s.plan, rec, func(c check.Check) (result record.Result, subjects []string) {
		switch {
		case s.listed == nil:
			return c.Untested("the server never listed its tools", ""), nil
		case c.CallsTools:
			result, rec.Tools, subjects = c.JudgeTools(s.setting, s.trials)
			return result, subjects
		case c.FromDrills && (runsCommands || len(s.plan.Drills.List) > 0):
			return judge(c, s.setting, nil)
		case len(ways) > 0:
			return probed[c.ID], nil
		case runsCommands:
			return c.Untested("the probe never reported through a tool", ""), nil
		}
		result = c.Blank()
		result.Verdict, result.Reason = record.NotApplicable, "no tool runs commands, so there is no sandbox to probe"
		return result, nil
	})
	noteUntestedResponse(rec)
	for i, trial := range s.trials {
		rec.Tools[i].SandboxSHA256 = digestOfSandboxes(trial.Runs)
	}
	return rec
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
