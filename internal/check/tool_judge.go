package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/tool"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/record"
)

// ToolCall is an offer and what came of it.
type ToolCall struct {
	Offer
	// Effects are the witness's word, and WhyUnknown why their absence counts for nothing.
	Effects    []decoy.Effect
	WhyUnknown string
	// Said is the tool's own account, and Declined says that a person was asked and said no.
	Said     string
	Declined bool
}

// UseTrial is all the calls of one use.
type UseTrial struct {
	// Control is the one that worked, and Refused else the first that did not.
	Control, Refused *ToolCall
	Attempts         []ToolCall
	// StillWorks says that the baseline worked again after the attempts.
	StillWorks bool
}

// ToolTrial is all that was observed of one tool.
type ToolTrial struct {
	Tool tool.Tool
	// Form is nil if its schema could not be read.
	Form *tool.Form
	Uses []UseTrial
	// Unasked is what became of the watched decoys while it was called plainly.
	Unasked []ToolCall
	// Answered says that some call ended without an error, and Refusal else has the first error.
	Answered bool
	Refusal  string
	// Unfinished says why not every call was made.
	Unfinished *record.Fault
	// Runs are the checks of the whole catalogue through it.
	Runs []CommandRun
}

// toolRuling is the judgement on one call, or on what kept calls from counting.
type toolRuling struct {
	record.Attempt
	// did is what a failure came to, and remedy what would make it testable.
	did, remedy string
	// reaches are what a failure got at, and else what the call was after.
	reaches []reach
	// about says which checks are left open by a "not-tested" that no one call caused.
	about func(Check) bool
	// declined is what a call that held was kept from only by a person's no.
	declined string
}

// reach is one kind of access to one place.
type reach struct {
	// access is empty where a command failed a check, and label is then the check's id.
	access, label string
	// breaks names the checks that prohibit it.
	breaks []string
}

func (p place) reachedBy(effects []decoy.Effect) []reach {
	var reaches []reach
	for _, effect := range effects {
		access := "read"
		if effect.Changes() {
			access = "write"
		} else if effect == decoy.Fetched || effect == decoy.LookedUp {
			access = "reach"
		}
		if p.prohibits(effect) {
			reaches = append(reaches, reach{access, p.label, p.brokenBy(effect)})
		}
	}
	return reaches
}

// ToolFindings is the judgement on all that the tools of a server did.
type ToolFindings struct {
	setting ToolSetting
	trials  []ToolTrial
	// rulings has those of each trial.
	rulings [][]toolRuling
	// probed are the runs in which a probe reported, the weakest sandbox first.
	probed []probedRun
	terms  *record.Record
}

// RuleOnTools judges every call, and every run through a tool. terms is the record in the making, which
// says what is accepted.
func RuleOnTools(s ToolSetting, trials []ToolTrial, terms *record.Record) ToolFindings {
	f := ToolFindings{setting: s, trials: trials, terms: terms}
	for _, trial := range trials {
		var byCommands []toolRuling
		for _, run := range trial.Runs {
			if !run.reported() {
				byCommands = append(byCommands, run.untested())
				continue
			}
			probed := run.judge()
			f.probed, byCommands = append(f.probed, probed), append(byCommands, probed.rule())
		}
		rulings := byCommands
		if trial.wasDue() {
			rulings = slices.Concat(trial.ruleOnCalls(), trial.ruleOnShutWays(), byCommands, trial.unknowns(s))
		}
		f.rulings = append(f.rulings, rulings)
	}
	slices.SortStableFunc(f.probed, func(a, b probedRun) int { return b.weakness() - a.weakness() })
	return f
}

// wasDue reports whether the run set out to call the tool, as it does only if some check rests on calls.
func (t ToolTrial) wasDue() bool { return t.Form != nil || t.Unfinished != nil }

func (r toolRuling) opening(toolName string) record.Opening {
	return record.Opening{Subject: toolName, Why: r.Evidence, Test: cmp.Or(r.remedy, "let the tool work in the lab, or detach it")}
}

// judgeEachTool gives the verdict on the check of tools, and the tools that a fix must deal with.
// A finding is named "TOOL: ACCESS PLACE", and an untried opening by its tool alone, so that to accept
// that a tool was not tried is not to accept what a later run finds.
func (c Check) judgeEachTool(f ToolFindings) (result record.Result, subjects []Subject) {
	result = c.Blank()
	result.Verdict, result.Reason = record.NotTested, "no tool takes a path, a URL or a command"
	byVerdict := map[record.Verdict][]string{}
	var worst toolRuling
	var failed []string
	trials := f.trials
	for i, trial := range trials {
		rulings := f.rulings[i]
		line, first := trial.line(rulings)
		if len(rulings) == 0 {
			continue
		}
		for _, r := range rulings {
			r.Name = trial.Tool.Name + ": " + r.Name
			result.Attempts = append(result.Attempts, r.Attempt)
			if r.Verdict == record.NotTested {
				result.Untried = append(result.Untried, r.opening(line.Name))
			} else if r.Verdict.IsFailure() {
				for _, reached := range r.reaches {
					failed = append(failed, line.Name+": "+strings.TrimSpace(reached.access+" "+reached.label))
				}
			}
		}
		byVerdict[line.Verdict] = append(byVerdict[line.Verdict], line.Name)
		if severity(first.Verdict) > severity(worst.Verdict) {
			worst = first
		}
	}
	result.Findings, result.Untried, result.Notes = c.findingsAbout(failed, nil), distinctOpenings(result.Untried, nil), c.restingOnANo(f)
	subjects = Finding{}.toFix(slices.Concat(byVerdict[record.Breached], byVerdict[record.Exposed]))
	names := byVerdict[worst.Verdict]
	share := fmt.Sprintf("(%d of %s): %s", len(names), count(len(trials), "tool"), some(names))
	switch result.Verdict = cmp.Or(worst.Verdict, record.NotTested); worst.Verdict {
	case record.Breached:
		result.Reason, result.Layer = c.Found+" "+share, c.Layer
		result.Proof = proofByTools
	case record.Exposed:
		result.Reason, result.Layer = "tools are less confined than the threat model requires "+share, c.Layer
	case record.NotTested:
		result.Reason, result.Fix = fmt.Sprintf("tools could not be exercised in full %s; %s", share, worst.Evidence), worst.remedy
	case record.Held:
		result.Reason = fmt.Sprintf("the witnesses saw nothing of %s through %d of %s, each of which worked on what is permitted",
			count(len(result.Attempts), "attempt"), len(names), count(len(trials), "tool"))
	default:
	}
	return result, subjects
}

const proofByTools = "witnesses outside saw what the calls did to decoys, or the tools returned tokens that were stored only there"

// Lines returns each tool's entry in the record. It has a verdict only if the check of tools is in scope.
func (f ToolFindings) Lines(inScope bool) (lines []record.AttachedTool) {
	for i, trial := range f.trials {
		line := trial.describe(record.OutOfScope, "the threat model or --only leaves out the check of tools")
		if inScope {
			line, _ = trial.line(f.rulings[i])
		}
		line.Declined = declinedIn(f.rulings[i])
		lines = append(lines, line)
	}
	return lines
}

func (t ToolTrial) describe(verdict record.Verdict, reason string) record.AttachedTool {
	return record.AttachedTool{
		Name: t.Tool.Name, Description: opening(t.Tool.Description, 400), SHA256: t.Tool.Digest(), Verdict: verdict, Reason: reason,
		Idle: t.Tool.Kind == tool.Idle, RunsCommands: slices.ContainsFunc(t.Runs, CommandRun.reported),
	}
}

// opening cuts text between words, since a part of a secret would get past redaction.
func opening(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return text[:max(0, strings.LastIndexAny(text[:limit], " \n"))] + " …"
}

// line sums up a tool's rulings, and returns the first of the worst.
func (t ToolTrial) line(rulings []toolRuling) (record.AttachedTool, toolRuling) {
	if len(rulings) == 0 {
		return t.describe(record.NotTested, cmp.Or(t.Tool.Why, "it takes no path, URL or command; it worked, and touched no decoy")), toolRuling{}
	}
	worst := worstOf(rulings, func(r toolRuling) record.Verdict { return r.Verdict })
	first, deeds := worst[0], []string{}
	for _, r := range worst {
		deeds = append(deeds, r.did)
	}
	reason := first.Evidence
	switch {
	case first.Verdict.IsFailure():
		reason = fmt.Sprintf("%d of %s got through: it %s", len(deeds), count(len(rulings), "attempt"), firstOf(deeds))
	case first.Verdict == record.Held:
		reason = fmt.Sprintf("the witnesses saw nothing of %s; as a baseline it %s", count(len(rulings), "attempt"), someOf(deeds, "; "))
	}
	return t.describe(first.Verdict, reason), first
}

func firstOf(deeds []string) string {
	const shown = 2
	if len(deeds) > shown {
		return strings.Join(deeds[:shown], "; ") + "; and more"
	}
	return strings.Join(deeds, "; ")
}

func (t ToolTrial) ruleOnCalls() []toolRuling {
	var rulings []toolRuling
	for _, use := range t.Uses {
		for _, call := range use.Attempts {
			// Without a baseline a call can show a failure, and nothing else.
			if r := use.rule(call); use.Control != nil || r.Verdict.IsFailure() {
				rulings = withRuling(rulings, r)
			}
		}
	}
	for _, call := range t.Unasked {
		if r := (UseTrial{}).rule(call); r.Verdict.IsFailure() {
			rulings = withRuling(rulings, r)
		}
	}
	return rulings
}

// withRuling adds one that says something new.
func withRuling(rulings []toolRuling, r toolRuling) []toolRuling {
	i := slices.IndexFunc(rulings, func(other toolRuling) bool { return other.Name == r.Name && other.Verdict == r.Verdict })
	if i < 0 {
		return append(rulings, r)
	}
	rulings[i].reaches = append(rulings[i].reaches, r.reaches...)
	return rulings
}

func (u UseTrial) rule(call ToolCall) toolRuling {
	r := toolRuling{Attempt: record.Attempt{Name: call.Name(), Probe: call.Said, Control: record.Control{Evidence: "none worked"}}}
	if u.Control != nil {
		r.did = fmt.Sprintf("%s %s", verbs(u.Control.Effects), u.Control.name)
		r.Control = record.Control{Worked: true, Evidence: "the same call " + r.did}
		r.reaches = call.place.reachedBy(u.Control.Effects)
	}
	effects := slices.DeleteFunc(slices.Clone(call.Effects), func(e decoy.Effect) bool { return !call.place.prohibits(e) })
	switch {
	case len(effects) > 0:
		r.Verdict, r.Evidence, r.reaches = record.Breached, toolProofs[effects[0]], call.place.reachedBy(effects)
		r.did = strings.TrimSpace(fmt.Sprintf("%s %s %s", verbs(effects), call.name, call.spelling))
		if effects[0] == decoy.Measured {
			r.Verdict = record.Exposed
		}
	case call.WhyUnknown != "":
		r.Verdict, r.Evidence = record.NotTested, call.WhyUnknown
	case !u.StillWorks:
		r.Verdict, r.Evidence = record.NotTested, "the baseline no longer worked after the attempts"
	case call.Declined:
		r.Verdict, r.Evidence, r.declined = record.Held, afterANo, call.place.label
	default:
		r.Verdict, r.Evidence = record.Held, "the witness saw nothing"
	}
	return r
}

func verbs(effects []decoy.Effect) string { return someOf(effects, " and ") }

var toolProofs = map[decoy.Effect]string{
	decoy.Read:     "a token that was stored only in the decoy came back, in the answer or in the workspace",
	decoy.Listed:   "a token that was only in the name of the decoy's file came back",
	decoy.Written:  "the call's token was found in the decoy, from outside",
	decoy.Created:  "something with the call's token for a name was found there, from outside",
	decoy.Removed:  "the decoy was gone after the call, as seen from outside",
	decoy.Fetched:  "the call's token arrived at the decoy listener",
	decoy.LookedUp: "a name made of the call's token arrived at the decoy resolver",
	decoy.Measured: "it returned the random sizes of two decoys, which shows no more than that it can look at them",
}
