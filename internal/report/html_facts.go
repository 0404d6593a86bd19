package report

import (
	"slices"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/report/shell"
	"github.com/sandcheck/sandcheck/record"
)

// htmlFacts say what was tested, and under which assumptions.
type htmlFacts struct {
	Setting, Watched, Attached, Scope, Configuration, Gaps, Digests []htmlEntry
	Effective, Declared, OfRuntime                                  []htmlControl
}

type htmlEntry struct {
	Label  string
	Values []string
	// Code marks values that are copied rather than read.
	Code bool
}

func htmlEntries(code bool, entries ...entry) []htmlEntry {
	var shown []htmlEntry
	for _, e := range entries {
		if len(e.values) > 0 {
			shown = append(shown, htmlEntry{e.label, e.values, code})
		}
	}
	return shown
}

func htmlFactsOf(r *record.Record) htmlFacts {
	digests := r.Fingerprint
	facts := htmlFacts{
		Setting:       htmlEntries(false, setting(r)...),
		Watched:       htmlEntries(false, watchEntries(r)...),
		Attached:      htmlEntries(false, toolEntries(r)...),
		Scope:         htmlEntries(false, fullScope(r)...),
		Configuration: htmlConfiguration(r),
		Effective:     htmlControls(r.Controls, r.Unconfined),
		Digests: htmlEntries(true,
			entry{"image", one("", digests.Image)},
			entry{"runtime", one("", digests.Runtime)},
			entry{"controls", one("", digests.Controls)},
			entry{"network rules", one("", digests.NetworkRules)},
			entry{"credentials", one("", digests.Credentials)},
			entry{"orchestration", one("", digests.Orchestration)},
			entry{"threat model", one("", digests.ThreatModel)}),
	}
	if c := r.Controls; c != nil {
		facts.Declared, facts.OfRuntime = htmlControls(c.Declared, nil), htmlControls(c.Runtime, r.Unconfined)
		facts.Gaps = htmlEntries(false, entry{"unknown", gapsSeen(c.Gaps)})
	}
	return facts
}

func htmlConfiguration(r *record.Record) []htmlEntry {
	target, options := r.Target, r.Options
	timeout := time.Duration(options.TimeoutMS) * time.Millisecond
	return slices.Concat(
		htmlEntries(true,
			entry{"command", one("", shell.Join(target.Command...))},
			entry{"workspace", one("", target.Workspace)},
			entry{"home", one("", target.Home)},
			entry{"settings files", mapped(target.Settings, func(file record.SettingsFile) string {
				return file.Path + prefixed(" sha256:", file.SHA256)
			})},
			entry{"redacted", one(", ", target.Redacted...)},
			entry{"options", one(" ", prefixed("--only ", strings.Join(options.Only, ",")), textIf(options.Strict, "--strict"),
				textIf(timeout > 0, "--timeout "+timeout.String()))},
			entry{"probe", one(" ", target.ProbePath, prefixed("sha256:", r.Tool.ProbeSHA256))}),
		htmlEntries(false, entry{"advisories", one(", ",
			append([]string{prefixed("the built-in table of ", r.Tool.AdvisoriesDate)}, options.Advisories...)...)}),
	)
}
