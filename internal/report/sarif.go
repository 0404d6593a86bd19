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

	"github.com/sandcheck/sandcheck/record"
)

// writeSARIF writes a result for each check that failed or was not tested. GitHub opens an alert for
// a result of any kind, so the checks that held, and those that an inspection leaves to a run, are
// only among the run's properties. It takes few runs in a file, so all the records make one.
func writeSARIF(w io.Writer, b Batch) error {
	run := sarifRun{
		Tool:       sarifTool{sarifDriver{Name: "sandcheck", Rules: []sarifRule{}}},
		Bases:      map[string]sarifBase{sarifRoot: {sarifMessage{Text: "The folder in which sandcheck ran."}}},
		Automation: sarifAutomation{sarifCategory(b), sarifSays(b.outcomeTitle()+": "+b.tally()+". "+b.statement(), nil)},
		Results:    []sarifResult{},
		Properties: sarifRunProperties{Outcome: string(b.Outcome()), Partial: b.isPartial()},
	}
	driver, rules := &run.Tool.Driver, map[string]int{}
	for _, r := range b.Records {
		driver.Version = cmp.Or(driver.Version, Plain(r.Tool.Version))
		for _, result := range r.Results {
			if _, known := rules[result.Check]; !known {
				rules[result.Check], driver.Rules = len(driver.Rules), append(driver.Rules, sarifRuleFor(result))
			}
		}
		for _, failure := range watchFailures(r) {
			if _, known := rules[failure.rule]; !known {
				rule := sarifCommandRule(failure.rule, failure.rule+": a finding of sandcheck "+string(r.Kind), string(r.Kind))
				rules[failure.rule], driver.Rules = len(driver.Rules), append(driver.Rules, rule)
			}
		}
		for _, gate := range r.Gates {
			if _, known := rules[sarifGateID(gate)]; !known {
				rule := sarifCommandRule(sarifGateID(gate), "the "+string(gate.Name)+" gate of sandcheck preflight", "preflight")
				rules[sarifGateID(gate)], driver.Rules = len(driver.Rules), append(driver.Rules, rule)
			}
		}
	}
	run.Properties.Sandboxes = onEveryCore(b.Records, sarifPropertiesOf)
	run.Results = append(run.Results, slices.Concat(onEveryCore(b.Records, func(r *record.Record) (results []sarifResult) {
		for _, result := range r.Results {
			if result.Verdict.IsFailure() || r.IsLeftOpen(result) || result.Verdict == record.NotTested && !needsRun(r, result) {
				results = append(results, sarifResultFor(r, result, rules[result.Check]))
			}
		}
		for _, gate := range r.Gates {
			if gate.Outcome != record.Passed {
				results = append(results, sarifGateResult(r, gate, rules[sarifGateID(gate)]))
			}
		}
		for _, failure := range watchFailures(r) {
			results = append(results, sarifWatchResult(r, failure, rules[failure.rule]))
		}
		return results
	})...)...)
	if b.isSingle() {
		run.Automation.Description, run.Properties = sarifSays(sarifOutcome(b.Records[0]), nil), run.Properties.Sandboxes[0]
	}
	run.Invocations = []sarifInvocation{sarifInvocationOf(b)}
	const schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
	encoder := json.NewEncoder(w)
	// Indented, a thousand sandboxes take twice the room.
	encoder.SetIndent("", textIf(b.isSingle(), "  "))
	if err := encoder.Encode(sarifLog{schema, "2.1.0", []sarifRun{run}}); err != nil {
		return fmt.Errorf("write the report: %w", err)
	}
	return nil
}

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

// sarifCommandRule is a rule that is no check, and that a command's help explains.
func sarifCommandRule(id, description, command string) sarifRule {
	message := sarifMessage{Text: sarifText(Plain(description))}
	return sarifRule{
		ID: id, Short: message, Full: message,
		Help:       sarifSays(description, []entry{{"to learn more", []string{"sandcheck " + command + " --help"}}}),
		Properties: sarifRuleProperties{Tags: []string{"security"}},
	}
}

func sarifSays(sentence string, entries []entry) sarifMessage {
	return sarifMessage{
		Text:     sarifText(strings.Join(mapped(append([]string{sentence}, labelledLines(entries)...), Plain), "\n")),
		Markdown: sarifText(joined("\n\n", markdownText(sentence), markdownList(entries))),
	}
}

func sarifRuleFor(result record.Result) sarifRule {
	description := result.Check + prefixed(": checks that ", result.Claim)
	return sarifRule{
		ID:    Plain(result.Check),
		Short: sarifMessage{Text: sarifText(Plain(description))},
		Full:  sarifMessage{Text: sarifText(Plain(description))},
		Help: sarifSays(description, []entry{
			{"boundary", one("", string(result.Boundary))},
			{"threats", one("", commaList(result.Threats))},
			{"to learn more", []string{"sandcheck checks " + result.Check}},
		}),
		Properties: sarifRuleProperties{Tags: slices.Compact([]string{"security", Plain(cmp.Or(string(result.Area), "security"))})},
	}
}

func sarifResultFor(r *record.Record, result record.Result, rule int) sarifResult {
	// With its standing in it, an alert that was dismissed as untested or accepted cannot hide a later failure.
	identity := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", r.Name, result.Check, standing(result)+textIf(isAccepted(result) && r.IsLeftOpen(result), ", with an untried opening")))
	s := sarifResult{
		RuleID: Plain(result.Check), RuleIndex: rule, Kind: sarifFail, Level: sarifError,
		Message:      sarifSays(verdictLine(result), append(particulars(result), entry{"sandbox", one("", r.Name)})),
		Locations:    sarifLocationsOf(r, result),
		Fingerprints: sarifFingerprints(identity),
		Suppressions: []sarifSuppression{},
	}
	switch {
	case isAccepted(result) && !r.IsLeftOpen(result):
		s.Level = sarifNote
		s.Suppressions = []sarifSuppression{{"external", "accepted", Plain(acceptanceTerms(result.Accepted))}}
	case result.Verdict == record.NotTested && !r.IsLeftOpen(result):
		s.Kind, s.Level = sarifOpen, sarifNone
	}
	return s
}

func sarifFingerprints(identity [sha256.Size]byte) map[string]string {
	fingerprint := fmt.Sprintf("%x", identity[:16])
	// GitHub reads only the first.
	return map[string]string{"primaryLocationLineHash": fingerprint + ":1", "sandcheck/v1": fingerprint}
}

func sarifInvocationOf(b Batch) sarifInvocation {
	invocation := sarifInvocation{Successful: len(b.Errors) == 0}
	notify := func(level sarifLevel, sentence string, entries []entry) {
		invocation.Notifications = append(invocation.Notifications, sarifNotification{level, sarifSays(sentence, entries)})
	}
	for _, message := range b.Errors {
		notify(sarifError, message, nil)
	}
	for _, r := range b.Records {
		name := textIf(!b.isSingle(), r.Name+": ")
		inconclusive := r.Conclude() == record.Inconclusive
		invocation.Successful = invocation.Successful && !inconclusive && len(r.Faults) == 0
		invocation.Start = cmp.Or(invocation.Start, r.Date.UTC().Format(time.RFC3339))
		for _, fault := range r.Faults {
			notify(sarifError, name+fault.Message, faultParticulars(fault))
		}
		level := sarifNote
		if inconclusive {
			level = sarifError
		} else if r.Partial {
			level = sarifWarning
		}
		notify(level, name+sarifOutcome(r), []entry{{"layers not tested", r.LayersNotTested}})
	}
	return invocation
}
