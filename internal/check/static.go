package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// This judges a sandbox statically: one whose controls are declared, and in which nothing has run.

const byRunning = "start the sandbox with `sandcheck run`"

// judgeStatic gives the verdict from declared controls, and the subjects that a fix must deal with.
// It is the one place that keeps a check that needs proof from being held or breached without it.
func (c Check) judgeStatic(s Setting) (record.Result, []Subject) {
	finding := c.findStatic(s)
	if c.Method() == record.Proof && !slices.Contains([]record.Verdict{record.Exposed, record.NotTested, record.NotApplicable}, finding.Verdict) {
		finding = takesARun(s, "%s", cmp.Or(finding.Reason, "no setting decides this"))
	}
	if finding.Verdict == record.Held || finding.unproven || finding.Verdict == "" {
		if whyUnknown, found := unsettled(s, c.Reads...); found {
			finding = whyUnknown
		}
	}
	result := c.Blank()
	result.Verdict, result.Reason, result.Fix, result.Notes = finding.Verdict, finding.Reason, finding.Remedy, finding.Notes
	if finding.Verdict == "" {
		result.Verdict, result.Reason, result.Fix = record.NotTested, "no setting decides this", byRunning
	}
	if result.Verdict.IsFailure() {
		result.Method, result.Layer = record.Inspection, cmp.Or(finding.Layer, record.LayerConfiguration)
		result.Findings = c.findingsAbout(together(finding).Subjects, nil)
	}
	if result.Locations = finding.Locations; len(result.Locations) == 0 && len(c.Reads) > 0 && result.Verdict != record.NotApplicable {
		result.Locations = Finding{}.in(s, c.Reads[0]).Locations
	}
	return result, finding.toFix(finding.Subjects)
}

func (c Check) findStatic(s Setting) Finding {
	for _, need := range c.Needs {
		if c.Method() == record.Proof || need.Met(s) {
			continue
		}
		if whyUnknown, found := unsettled(s, c.Reads...); found {
			return whyUnknown
		}
		return notTested(need.Why, byRunning)
	}
	return c.inspect(s)
}

// untilObserved lets a finding that only foretells what attempts would show stand until they have been made.
func (f Finding) untilObserved(s Setting) Finding {
	if s.isObserved() {
		return Finding{}
	}
	return f
}

// or turns to other facts if the finding says nothing.
func (f Finding) or(s Setting, inspect func(Setting) Finding) Finding {
	if f.Verdict == "" {
		return inspect(s)
	}
	return f
}

// takesARun is for declared controls that open no route, which is not to say that there is none. After a run it says nothing.
func takesARun(s Setting, format string, args ...any) Finding {
	return unread(fmt.Sprintf(format, args...)+"; it takes a run to show that this holds", byRunning).untilObserved(s)
}

// unread is for a fact that is missing.
func unread(why, remedy string) Finding {
	return Finding{Verdict: record.NotTested, Reason: why, Remedy: remedy, unproven: true}
}

// toLearn returns the way to a missing fact: a run, and after one the given remedy.
func toLearn(s Setting, remedy string) string {
	if s.isObserved() {
		return remedy
	}
	return byRunning
}

// unsettled returns "not-tested" if one of some sections has a gap or is missing.
func unsettled(s Setting, sections ...controls.Section) (Finding, bool) {
	if whyUnknown, found := gapIn(s, sections...); found {
		return whyUnknown, true
	}
	for _, section := range sections {
		if _, set := s.Sandbox.OriginOf(section); !set {
			return notTested("the configuration does not tell the sandbox's "+sectionWords(section), byRunning), true
		}
	}
	return Finding{}, false
}

// gapIn returns "not-tested", with the reasons, if some sections have gaps.
func gapIn(s Setting, sections ...controls.Section) (Finding, bool) {
	var reasons []string
	var origins []controls.Origin
	for _, gap := range gapsOf(s.Sandbox) {
		if slices.Contains(sections, gap.Section) {
			reasons, origins = append(reasons, gap.Why), append(origins, gap.Origin)
		}
	}
	if len(reasons) == 0 {
		return Finding{}, false
	}
	return notTested(someOf(reasons, "; "), toLearn(s, "")).at(origins...), true
}

// unlessGapIn withdraws an exposure that rests on the lack of a restriction, which a gap may hide.
func (f Finding) unlessGapIn(s Setting, sections ...controls.Section) Finding {
	if f.Verdict == record.Exposed {
		return f.orGapIn(s, sections...)
	}
	return f
}

// orGapIn prefers the reasons of any gaps in some sections.
func (f Finding) orGapIn(s Setting, sections ...controls.Section) Finding {
	if whyUnknown, found := gapIn(s, sections...); found {
		return whyUnknown
	}
	return f
}

// asUnknown withdraws an exposure, and keeps what it says.
func (f Finding) asUnknown(because string) Finding {
	if f.Verdict == "" {
		return f
	}
	return Finding{Verdict: record.NotTested, Reason: f.Reason + "; but " + because, Remedy: byRunning, Locations: f.Locations}
}

// maxLocations keeps a file of a thousand mounts from filling a report.
const maxLocations = 20

// at adds the places on which a finding rests, as far as they are in files.
func (f Finding) at(origins ...controls.Origin) Finding {
	for _, origin := range origins {
		location := record.Location{File: origin.File, Line: origin.Line}
		if origin.File != "" && len(f.Locations) < maxLocations && !slices.Contains(f.Locations, location) {
			f.Locations = append(f.Locations, location)
		}
	}
	return f
}

// in adds the place of a section.
func (f Finding) in(s Setting, section controls.Section) Finding {
	origin, _ := s.Sandbox.OriginOf(section)
	return f.at(origin)
}
