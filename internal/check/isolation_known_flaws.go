package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/advisory"
	"github.com/sandcheck/sandcheck/record"
)

// The right configuration does not help against a published escape in the code that enforces it.
var isolationKnownFlaws = Check{
	ID: "isolation.known-flaws", Area: record.Isolation, Boundary: record.ToHost, Threats: hostEscape,
	Hardening: true,
	Claim:     "no kernel or runtime version lies in a known escape's range",
	How:       "Matches the versions of the kernel and of the runtimes seen against a table of published advisories. It tries nothing. A distribution's build may be patched, so it is not tested unless the data covers it.",
	Holes:     []string{"a kernel version inside an advisory's range", "a runtime version inside an advisory's range"},
	Needs: []Need{{
		// A node tells its versions itself.
		Met: func(s Setting) bool { return s.Platform.ManagedHost || hostInView.Met(s) }, Why: hostInView.Why, Remedy: hostInView.Remedy,
	}, {
		Met: func(s Setting) bool { return len(s.Software) > 0 }, Why: "nothing tells the versions of the kernel and the runtime",
	}},
	Inspect: func(s Setting) Finding {
		var affected, unsure, clean, notes, programs, flaws []string
		layer := record.LayerRuntime
		for _, program := range s.Software {
			name := strings.TrimSpace(program.Name + " " + program.Version)
			switch match := s.Advisories.Match(program); match.Status {
			case advisory.Affected:
				for _, flaw := range match.Affected {
					affected = append(affected, name+" ("+flaw.ID+")")
					flaws, notes = append(flaws, program.Name+" ("+flaw.ID+")"), append(notes, describeFlaw(flaw))
				}
				if programs = append(programs, program.Name); program.Name == "linux" {
					layer = record.LayerKernel
				} else if program.Name == "kubernetes" && len(programs) == 1 {
					layer = record.LayerOrchestration
				}
			case advisory.Unknown:
				if !strings.HasPrefix(match.Why, name) {
					match.Why = name + ": " + match.Why
				}
				unsure = append(unsure, match.Why)
			case advisory.Clear:
				clean = append(clean, name)
			default:
				notes = append(notes, "the table of advisories has nothing on "+name)
			}
		}
		finding := held("%s: outside every range in the table of %s", some(clean), s.Advisories.Date())
		switch {
		case len(affected) > 0:
			finding = exposed("a version lies in the range of a published escape: %s", some(affected))
			finding.Layer, finding.Subjects, notes = layer, flaws, append(notes, unsure...)
		case len(unsure) > 0 || len(clean) == 0:
			finding = notTested(cmp.Or(strings.Join(unsure, "; "), "no version is known"), "add your distribution's OSV data with --advisories")
		case s.Platform.ManagedHost && !slices.ContainsFunc(s.Software, isOCIRuntime):
			finding = notTested(finding.Reason+"; but a node does not tell the version of its OCI runtime", "compare `runc --version` on the node with its advisories")
		}
		finding.Notes = notes
		return finding
	},
}

func isOCIRuntime(program controls.Software) bool {
	return slices.Contains([]string{"runc", "crun", "gvisor"}, program.Name)
}

func describeFlaw(flaw advisory.Advisory) string {
	parts := []string{flaw.ID, flaw.Summary, flaw.Source}
	if flaw.FixedIn != "" {
		parts = append(parts, "fixed in "+flaw.FixedIn)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}
