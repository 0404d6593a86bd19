package report

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// writeSARIF writes a result for each check that failed or was not tested. GitHub opens an alert for
// a result of any kind, so the checks that held are only among the run's properties.
func writeSARIF(w io.Writer, r *record.Record) error {
	run := sarifRun{
		Tool:        sarifTool{sarifDriver{Name: "sandcheck", Version: Plain(r.Tool.Version)}},
		Automation:  sarifAutomation{sarifCategory(r), sarifSays(sarifOutcome(r), nil)},
		Invocations: []sarifInvocation{sarifInvocationOf(r)},
		Results:     []sarifResult{},
		Properties: sarifRunProperties{
			Outcome: string(r.Conclude()), Partial: r.Partial, Scope: mapped(labelledLines(circumstances(r)), Plain),
		},
	}
	for i, result := range r.Results {
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, sarifRuleFor(result))
		run.Properties.Checks = append(run.Properties.Checks, sarifCheck{
			Check: Plain(result.Check), Verdict: Plain(string(result.Verdict)), Method: Plain(methodUsed(result)),
			Reason: Plain(result.Reason), Layer: Plain(string(result.Layer)), Notes: mapped(result.Notes, Plain),
			Attempts: mapped(mapped(result.Attempts, attemptLine), Plain),
		})
		if result.Verdict.IsFailure() || result.Verdict == record.NotTested {
			run.Results = append(run.Results, sarifResultFor(r, i))
		}
	}
	const schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
	data, err := json.MarshalIndent(sarifLog{schema, "2.1.0", []sarifRun{run}}, "", "  ")
	if err != nil {
		return fmt.Errorf("encode the report: %w", err)
	}
	return writeWhole(w, string(data)+"\n")
}

// sarifCategory keeps uploads apart. Within a category, an alert that an upload lacks counts as fixed,
// which neither another sandbox nor a partial run has shown.
func sarifCategory(r *record.Record) string {
	part := ""
	if r.Partial {
		part = joined("-", "partial", strings.Join(slices.Sorted(slices.Values(r.Options.Only)), ","))
	}
	return joined("/", "sandcheck", url.PathEscape(r.Name), url.PathEscape(part)) + "/"
}

func sarifOutcome(r *record.Record) string {
	return outcomeTitle(r) + ": " + tally(r) + ". " + strings.Join(statement(r), " ")
}

// sarifText escapes what SARIF reads even in plain text: placeholders and links.
func sarifText(s string) string {
	return strings.NewReplacer("{", "{{", "}", "}}", "](", "] (").Replace(s)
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

func sarifResultFor(r *record.Record, index int) sarifResult {
	result := r.Results[index]
	// With its standing in it, an alert that was dismissed as untested or accepted cannot hide a later failure.
	identity := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", r.Name, result.Check, standing(result)))
	fingerprint := fmt.Sprintf("%x", identity[:16])
	s := sarifResult{
		RuleID: Plain(result.Check), RuleIndex: index, Kind: sarifFail, Level: sarifError,
		Message:   sarifSays(verdictLine(result), append(particulars(result), entry{"sandbox", one("", r.Name)})),
		Locations: []sarifLocation{sarifLocationOf(r)},
		// GitHub reads only the first.
		Fingerprints: map[string]string{"primaryLocationLineHash": fingerprint + ":1", "sandcheck/v1": fingerprint},
		Suppressions: []sarifSuppression{},
	}
	switch {
	case isAccepted(result):
		s.Level = sarifNote
		s.Suppressions = []sarifSuppression{{"external", "accepted", Plain(acceptanceTerms(result.Accepted))}}
	case result.Verdict == record.NotTested && !preventsPass(r, result):
		s.Kind, s.Level = sarifOpen, sarifNone
	}
	return s
}

// sarifLocationOf names the file that a reader would edit, if one lies in the run's folder: the last
// of the wrapper's, else the threat model. Otherwise it names the threat model's usual place, as code
// scanning refuses a result with no location.
func sarifLocationOf(r *record.Record) sarifLocation {
	file := "threat-model.yaml"
	candidates := append([]string{r.Options.ModelFile}, mapped(r.Target.Settings, func(s record.SettingsFile) string { return s.Path })...)
	for _, candidate := range candidates {
		candidate, folder := path.Clean(candidate), path.Clean(r.Target.Folder)
		if path.IsAbs(candidate) && candidate != folder && controls.Within(candidate, folder) {
			file = controls.Rebase(candidate, folder, ".")
		}
	}
	var location sarifLocation
	location.Physical.Artifact.URI, location.Physical.Artifact.Base = (&url.URL{Path: file}).String(), "%SRCROOT%"
	location.Physical.Region.StartLine = 1
	return location
}

func sarifInvocationOf(r *record.Record) sarifInvocation {
	inconclusive := r.Conclude() == record.Inconclusive
	invocation := sarifInvocation{Successful: !inconclusive && len(r.Faults) == 0, Start: r.Date.UTC().Format(time.RFC3339)}
	notify := func(level sarifLevel, sentence string, entries []entry) {
		invocation.Notifications = append(invocation.Notifications, sarifNotification{level, sarifSays(sentence, entries)})
	}
	for _, fault := range r.Faults {
		notify(sarifError, fault.Message, faultParticulars(fault))
	}
	level := sarifNote
	if inconclusive {
		level = sarifError
	} else if r.Partial {
		level = sarifWarning
	}
	notify(level, sarifOutcome(r), []entry{{"layers not tested", r.LayersNotTested}})
	return invocation
}
