package check

import (
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
)

// These turn what the search for openings has found into attempts and findings.

// reach is empty until the sandbox has been searched, and where it cannot be.
func (s Setting) reach() *survey.Reach {
	if s.Reach == nil {
		return &survey.Reach{}
	}
	return s.Reach
}

// maxProved bounds the findings of one kind that get a decoy. The rest fail on the kernel's word.
const maxProved = 16

// proving makes an attempt at each of the first few paths that the search has found, and that no other attempt is about.
func proving(s Setting, made []Attempt, paths []string, attempt func(name string) Attempt) []Attempt {
	var more []Attempt
	for _, name := range paths {
		if len(more) < maxProved && !slices.ContainsFunc(made, func(a Attempt) bool { return a.Subject == s.Host.Short(name) }) {
			more = append(more, late(s, attempt(name)))
		}
	}
	return append(made, more...)
}

// late marks an attempt that is known only once the sandbox runs. A lab must be built for its decoy.
func late(s Setting, attempt Attempt) Attempt {
	if s.Host.InLab {
		attempt.Scenario = Afresh
	}
	return attempt
}

// exposingPaths is an exposure of some host paths, or says nothing if there are none.
func exposingPaths(s Setting, reason string, paths []string) Finding {
	return exposing(reason, shortNames(s, paths))
}

func shortNames(s Setting, paths []string) []string {
	names := make([]string, len(paths))
	for i, name := range paths {
		names[i] = s.Host.Short(name)
	}
	return names
}

func isWithinAny(name string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return controls.Within(name, folder) })
}

// unsearched names as untried the gaps that could hide what a check looks for.
func unsearched(s Setting, gaps []survey.Gap, matters func(survey.Gap) bool) Finding {
	var findings []Finding
	for _, gap := range gaps {
		if matters(gap) {
			// The subject is no path: to accept a gap in a folder is not to accept what is found open there.
			findings = append(findings, untried(gap.Why, "hide it from the sandbox, or let your user list it", []string{"search of " + s.Host.Short(gap.Path)}))
		}
	}
	return together(findings...)
}

// outsideWorkspace is the test for a gap that could hide a file of the host's own.
func outsideWorkspace(s Setting) func(survey.Gap) bool {
	return func(gap survey.Gap) bool { return !s.Host.InWorkspace(gap.Path) }
}

func anyGap(survey.Gap) bool { return true }
