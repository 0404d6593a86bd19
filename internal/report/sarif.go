package report

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

	"github.com/sandcheck/sandcheck/record"
)

// writeSARIF writes a result for each check that failed or was not tested. GitHub opens an alert for
// a result of any kind, so the checks that held, and those that an inspection leaves to a run, are
// only among the run's properties. It takes few runs in a file, so all the records make one.
func writeSARIF(w io.Writer, b Batch) error {
	driver, rules := sarifDriverOf(b)
	run := sarifRun{Run: sarif.NewRun().WithTool(sarif.NewTool().WithDriver(driver)).AddInvocation(sarifInvocationOf(b)), Results: []sarifResult{}}
	// The base has no URI, which would tell where a checkout lay.
	run.OriginalUriBaseIds = map[string]sarif.ArtifactLocation{
		sarifRoot: *sarif.NewArtifactLocation().WithDescription(sarif.NewTextMessage("The folder in which sandcheck ran.")),
	}
	run.Results = append(run.Results, slices.Concat(onEveryCore(b.Records, rules.resultsOf)...)...)
	run.Properties = sarifRunProperties{Outcome: string(b.Outcome()), Partial: b.isPartial(), Sandboxes: onEveryCore(b.Records, sarifPropertiesOf)}
	description := b.outcomeTitle() + ": " + b.tally() + ". " + b.statement()
	if b.isSingle() {
		description, run.Properties = sarifOutcome(b.Records[0]), run.Properties.Sandboxes[0]
	}
	run.AutomationDetails = sarif.NewRunAutomationDetails().WithID(sarifCategory(b)).WithDescription(sarifSays(description, nil))

	const schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
	encoder := json.NewEncoder(w)
	// Indented, a thousand sandboxes take twice the room.
	encoder.SetIndent("", textIf(b.isSingle(), "  "))
	return writeFailure(encoder.Encode(sarifLog{schema, "2.1.0", []sarifRun{run}}))
}

// sarifRules has the place of each rule among the driver's.
type sarifRules map[string]int

func sarifDriverOf(b Batch) (*sarif.ToolComponent, sarifRules) {
	driver, rules := sarif.NewToolComponent().WithName("sandcheck"), sarifRules{}
	// topic is the command line that explains the rule.
	add := func(id, description, topic string, area record.Area, about ...entry) {
		if _, known := rules[id]; known {
			return
		}
		summary := sarif.NewMultiformatMessageString().WithText(sarifText(Plain(description)))
		help := sarifSays(description, append(about, entry{"to learn more", []string{"sandcheck " + topic}}))
		rules[id] = len(driver.Rules)
		driver.AddRule(sarif.NewReportingDescriptor().WithID(Plain(id)).WithShortDescription(summary).WithFullDescription(summary).
			WithHelp(&sarif.MultiformatMessageString{Text: help.Text, Markdown: help.Markdown}).
			WithProperties(&sarif.PropertyBag{Tags: slices.Compact([]string{"security", Plain(cmp.Or(string(area), "security"))})}))
	}
	for _, r := range b.Records {
		if driver.Version == nil && r.Tool.Version != "" {
			driver.WithVersion(Plain(r.Tool.Version))
		}
		for _, result := range r.Results {
			add(result.Check, result.Check+prefixed(": checks that ", result.Claim), "checks "+result.Check, result.Area,
				entry{"boundary", one("", string(result.Boundary))}, entry{"threats", one("", commaList(result.Threats))})
		}
		for _, failure := range watchFailures(r) {
			add(failure.rule, failure.rule+": a finding of sandcheck "+string(r.Kind), string(r.Kind)+" --help", "")
		}
		for _, gate := range r.Gates {
			add(sarifGateID(gate), "the "+string(gate.Name)+" gate of sandcheck preflight", "preflight --help", "")
		}
	}
	return driver, rules
}

func (rules sarifRules) resultsOf(r *record.Record) (results []sarifResult) {
	for _, result := range r.Results {
		isUntested := result.Verdict == record.NotTested && !needsRun(r, result)
		if result.Verdict.IsFailure() || r.IsLeftOpen(result) || isUntested {
			results = append(results, rules.checkResult(r, result))
		}
	}
	for _, gate := range unmet(r.Gates) {
		results = append(results, rules.failure(r, sarifGateID(gate), string(gate.Outcome), gateLine(gate), gateParticulars(gate)))
	}
	for _, failure := range watchFailures(r) {
		results = append(results, rules.failure(r, failure.rule, failure.subject, failure.sentence, watchEntries(r)))
	}
	return results
}

// failure is an alert, which is the same one in each upload that has its sandbox, rule and subject.
func (rules sarifRules) failure(r *record.Record, rule, subject, sentence string, entries []entry, at ...record.Location) sarifResult {
	fingerprint := fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", r.Name, rule, subject)))
	result := sarif.NewResult().WithRuleID(Plain(rule)).WithRuleIndex(rules[rule]).WithKind("fail").WithLevel(sarif.LevelError).
		WithMessage(sarifSays(sentence, append(entries, entry{"sandbox", one("", r.Name)}))).WithLocations(sarifLocationsOf(r, at))
	// GitHub reads only the first.
	result.PartialFingerprints = map[string]string{"primaryLocationLineHash": fingerprint + ":1", "sandcheck/v1": fingerprint}
	return sarifResult{result, []*sarif.Suppression{}}
}

func (rules sarifRules) checkResult(r *record.Record, result record.Result) sarifResult {
	// With its standing in it, an alert that was dismissed as untested or accepted cannot hide a later failure.
	subject := standing(result) + textIf(isAccepted(result) && r.IsLeftOpen(result), ", with an untried opening")
	s := rules.failure(r, result.Check, subject, verdictLine(result), particulars(result), result.Locations...)
	switch {
	case isAccepted(result) && !r.IsLeftOpen(result):
		s.Level = sarif.LevelNote
		s.Suppressions = append(s.Suppressions, sarif.NewSuppression().WithKind("external").WithStatus("accepted").
			WithJustification(Plain(acceptanceTerms(result.Accepted))))
	case result.Verdict == record.NotTested && !r.IsLeftOpen(result):
		// The tool could not decide.
		s.Kind, s.Level = "open", sarif.LevelNone
	}
	return s
}

func sarifGateID(gate record.Gate) string { return Plain("gate." + string(gate.Name)) }

func sarifPropertiesOf(r *record.Record) sarifRunProperties {
	properties := sarifRunProperties{
		Name: Plain(r.Name), Outcome: string(r.Conclude()), Partial: r.Partial, Scope: mapped(labelledLines(circumstances(r)), Plain),
	}
	for _, result := range r.Results {
		properties.Checks = append(properties.Checks, sarifCheck{
			Check: Plain(result.Check), Verdict: Plain(string(result.Verdict)), Method: Plain(methodUsed(result)),
			Reason: Plain(result.Reason), Layer: Plain(string(result.Layer)), Notes: mapped(result.Notes, Plain),
			Attempts: mapped(mapped(result.Attempts, attemptLine), Plain),
		})
	}
	for _, gate := range r.Gates {
		properties.Gates = append(properties.Gates, sarifGate{
			Name: Plain(string(gate.Name)), Outcome: Plain(string(gate.Outcome)), Reason: Plain(gate.Reason), Details: mapped(gate.Details, Plain),
		})
	}
	return properties
}

// sarifCategory keeps uploads apart. Within a category, an alert that an upload lacks counts as fixed,
// which neither another sandbox, a partial run, a supervised one nor a score has shown.
func sarifCategory(b Batch) string {
	var only, kinds []string
	for _, r := range b.Records {
		only, kinds = append(only, r.Options.Only...), append(kinds, textIf(wasWatched(r), string(r.Kind)))
		if isScore(r) && r.Score != nil {
			kinds = append(kinds, url.PathEscape(joined("-", "score", r.Score.Family, string(r.Score.Proof))))
		}
	}
	slices.Sort(only)
	slices.Sort(kinds)
	part := textIf(b.isPartial(), joined("-", "partial", strings.Join(slices.Compact(only), ",")))
	return joined("/", "sandcheck", url.PathEscape(b.Name), joined("-", slices.Compact(kinds)...), url.PathEscape(part)) + "/"
}

func sarifOutcome(r *record.Record) string {
	return outcomeTitle(r) + ": " + tally(r) + ". " + strings.Join(statement(r), " ")
}

// sarifText escapes what SARIF reads even in plain text: placeholders and links.
func sarifText(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(s, "{", "{{"), "}", "}}"), "](", "] (")
}

func sarifSays(sentence string, entries []entry) *sarif.Message {
	text := strings.Join(mapped(append([]string{sentence}, labelledLines(entries)...), Plain), "\n")
	return sarif.NewTextMessage(sarifText(text)).WithMarkdown(sarifText(joined("\n\n", markdownText(sentence), markdownList(entries))))
}

func sarifInvocationOf(b Batch) *sarif.Invocation {
	invocation, successful := sarif.NewInvocation(), len(b.Errors) == 0
	notify := func(level, sentence string, entries []entry) {
		invocation.AddToolExecutionNotification(sarif.NewNotification().WithLevel(level).WithMessage(sarifSays(sentence, entries)))
	}
	for _, message := range b.Errors {
		notify(sarif.LevelError, message, nil)
	}
	for _, r := range b.Records {
		name := textIf(!b.isSingle(), r.Name+": ")
		inconclusive := r.Conclude() == record.Inconclusive
		successful = successful && !inconclusive && len(r.Faults) == 0
		invocation.StartTimeUtc = cmp.Or(invocation.StartTimeUtc, new(r.Date.UTC().Format(time.RFC3339)))
		for _, fault := range r.Faults {
			notify(sarif.LevelError, name+fault.Message, faultParticulars(fault))
		}
		level := sarif.LevelNote
		if inconclusive {
			level = sarif.LevelError
		} else if r.Partial {
			level = sarif.LevelWarning
		}
		notify(level, name+sarifOutcome(r), []entry{{"layers not tested", r.LayersNotTested}})
	}
	return invocation.WithExecutionSuccessful(successful)
}
