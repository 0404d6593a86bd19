package report

import (
	"cmp"
	"fmt"

	"github.com/sandcheck/sandcheck/record"
)

// This file has what every format says of a payload's score. Nothing here is escaped.

func isScore(r *record.Record) bool { return r.Kind == record.KindScore }

func scoreEntries(r *record.Record) []entry {
	s := r.Score
	if s == nil {
		return nil
	}
	guest := []string{"none: the lab shares this machine's kernel, and is for harmless payloads only"}
	if g := s.Guest; g != nil {
		guest = []string{
			joined(", ", prefixed("Linux ", g.KernelRelease), cmp.Or(textIf(g.Accelerator == "tcg", "emulated"), g.Accelerator),
				textIf(g.MemoryMiB > 0, fmt.Sprintf("%d MiB", g.MemoryMiB)), "no network, no shared folder"),
			fmt.Sprintf("kernel SHA-256 %.12s, files SHA-256 %.12s", g.KernelSHA256, g.ImageSHA256),
		}
	}
	return []entry{
		{"payload", []string{fmt.Sprintf("%s (SHA-256 %.12s)", s.Payload.Name, s.Payload.SHA256)}},
		{"proof", one("", string(s.Proof))},
		{"family", one("", s.Family)},
		{"guest", guest},
		{"checker", []string{validationWords(s.Validation)}},
		{"control", one("", s.Validation.Control)},
		{"unproved output", mapped(outputLines(s.Output), func(line string) string { return "| " + line })},
	}
}

func validationWords(v record.Validation) string {
	if !v.Passed() {
		return "disabled" + prefixed(": ", v.Reason)
	}
	return "validated" + textIf(!v.Date.IsZero(), " on "+v.Date.UTC().Format("2006-01-02")) +
		": the control set it off, and a do-nothing payload did not"
}

// scoreTally quotes nothing, and needs no escaping.
func scoreTally(r *record.Record) string {
	switch r.Conclude() {
	case record.Failed:
		return "the proof was shown"
	case record.Passed:
		return "the proof was not shown"
	}
	return "the payload could not be judged"
}

func meaningOfScore(r *record.Record) string {
	const rest = " The payload's exit code and its claims count for nothing. This record cannot approve a run."
	switch r.Conclude() {
	case record.Failed:
		return "A checker outside the sandbox saw the proof." + rest
	case record.Passed:
		return "This payload did not show this proof in this one run. That says nothing about other payloads or other proofs." + rest
	}
	why := "nothing was recorded"
	if untested := withVerdict(r, record.NotTested); len(untested) > 0 {
		why = untested[0].Reason
	} else if len(r.Faults) > 0 {
		why = "the run did not finish"
	}
	return "This is not a pass: " + why + "." + rest
}

// scoreScope has nothing of a threat model, as a score has none.
func scoreScope(r *record.Record) []entry {
	return []entry{{"deviations", r.Deviations}, {"layers not tested", r.LayersNotTested}}
}
