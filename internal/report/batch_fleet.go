package report

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// cohort is records that one report can stand for. A fingerprint has more than one where the same configuration
// gave other verdicts, as on a node whose enforcer is down.
type cohort struct {
	records []*record.Record
	// fingerprint is a short digest of all its parts, and difference says how it differs from the commonest.
	fingerprint, difference string
}

const noFingerprint = "not seen"

// cohorts puts the commonest fingerprint first. Outside a fleet each record stands alone.
func (b Batch) cohorts() []cohort {
	if !b.Fleet {
		return mapped(b.Records, func(r *record.Record) cohort { return cohort{records: []*record.Record{r}} })
	}
	var cohorts []cohort
	var commonest *record.Record
	for _, same := range largestFirst(groupBy(b.Records, shortFingerprint)) {
		fingerprint, difference := shortFingerprint(same[0]), ""
		if fingerprint != noFingerprint {
			commonest = cmp.Or(commonest, same[0])
			difference = prefixed("differs from "+shortFingerprint(commonest)+" in ", differingParts(commonest.Fingerprint, same[0].Fingerprint))
		}
		for _, alike := range largestFirst(groupBy(same, conclusions)) {
			cohorts = append(cohorts, cohort{alike, fingerprint, difference})
		}
	}
	return cohorts
}

func largestFirst(groups [][]*record.Record) [][]*record.Record {
	slices.SortStableFunc(groups, func(a, b []*record.Record) int { return len(b) - len(a) })
	return groups
}

func shortFingerprint(r *record.Record) string {
	if r.Controls == nil {
		return noFingerprint
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", r.Fingerprint))
	return fmt.Sprintf("%x", sum[:6])
}

func differingParts(a, b record.Fingerprint) string {
	return joined(", ", textIf(a.Image != b.Image, "image"), textIf(a.Runtime != b.Runtime, "runtime"),
		textIf(a.Controls != b.Controls, "controls"), textIf(a.NetworkRules != b.NetworkRules, "network rules"),
		textIf(a.Credentials != b.Credentials, "credentials"), textIf(a.Orchestration != b.Orchestration, "orchestration"),
		textIf(a.ThreatModel != b.ThreatModel, "threat model"))
}

// conclusions are the same for records with the same outcome, verdicts, faults and unmet gates.
func conclusions(r *record.Record) string {
	verdicts := mapped(r.Results, func(result record.Result) string { return result.Check + " " + string(htmlStandingOf(result)) })
	faults := mapped(r.Faults, func(fault record.Fault) string { return strings.ReplaceAll(fault.Message, path.Base(r.Name), "") })
	return fmt.Sprintf("%s %q %q %q", r.Conclude(), verdicts, faults, unmetGates(r.Gates))
}

func (c cohort) first() *record.Record { return c.records[0] }

func (c cohort) names() []string {
	return mapped(c.records, func(r *record.Record) string { return r.Name })
}

func (c cohort) size() string { return counted(len(c.records), "pod", "pods") }

// reported returns the records that get a report of their own.
func (b Batch) reported(s Style) []*record.Record {
	if b.isAbridged(s) {
		return mapped(groupBy(b.Records, conclusions), func(alike []*record.Record) *record.Record { return alike[0] })
	}
	if s.Verbose {
		return b.Records
	}
	return mapped(b.cohorts(), cohort.first)
}

// errorLabel is what an entry of Errors is called.
func (b Batch) errorLabel() string { return cmp.Or(textIf(b.Fleet, "missing"), "not read") }

// fleetSummary names only some of the pods of a large cohort, unless the style is verbose.
func (p *page) fleetSummary(b Batch, column int) {
	const named = 8
	for _, same := range groupBy(b.cohorts(), func(c cohort) string { return c.fingerprint }) {
		p.hang(joined(", which ", "fingerprint "+same[0].fingerprint, same[0].difference), indent(2))
		for _, c := range same {
			r, names := c.first(), c.names()
			if len(names) > named && !p.style.Verbose {
				names = append(names[:named], fmt.Sprintf("and %d more", len(names)-named))
			}
			p.hang(c.size()+": "+tally(r), indent(4), cell{string(r.Conclude()), column, outcomeInk(r.Conclude())})
			p.hang(strings.Join(names, ", "), indent(4+column))
			if failed := checksOf(failures(r)); failed != "" {
				p.hang("fails "+failed, indent(4+column))
			}
			for _, fault := range r.Faults {
				p.hang(fault.Message, indent(4+column))
			}
		}
	}
}

func fleetGrid(b Batch) string {
	var rows [][]string
	for _, c := range b.cohorts() {
		r := c.first()
		rows = append(rows, []string{
			joined(", which ", c.fingerprint, c.difference), c.size() + ": " + strings.Join(c.names(), ", "),
			string(r.Conclude()), tally(r), checksOf(failures(r)),
		})
	}
	return markdownGrid([]string{"Fingerprint", "Pods", "Outcome", "Checks", "Failures"}, rows)
}
