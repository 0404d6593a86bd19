package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// This file has what every format says, apart from any layout. Nothing here is escaped.

// entry is a labelled part of a report. One without values is left out.
type entry struct {
	label  string
	values []string
}

// one makes a single value of those parts that are not empty.
func one(separator string, parts ...string) []string {
	parts = slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" })
	if len(parts) == 0 {
		return nil
	}
	return []string{strings.Join(parts, separator)}
}

func joined(separator string, parts ...string) string {
	return strings.Join(one(separator, parts...), "")
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

func mapped[T any](items []T, text func(T) string) []string {
	texts := slices.Grow([]string(nil), len(items))
	for _, item := range items {
		texts = append(texts, text(item))
	}
	return texts
}

func where(r *record.Record, keep func(record.Result) bool) []record.Result {
	var kept []record.Result
	for _, result := range r.Results {
		if keep(result) {
			kept = append(kept, result)
		}
	}
	return kept
}

func withVerdict(r *record.Record, verdict record.Verdict) []record.Result {
	return where(r, func(result record.Result) bool { return result.Verdict == verdict })
}

// failures returns the failures that count, breached before exposed.
func failures(r *record.Record) []record.Result {
	return slices.DeleteFunc(append(withVerdict(r, record.Breached), withVerdict(r, record.Exposed)...), isAccepted)
}

func isAccepted(result record.Result) bool { return result.Verdict.IsFailure() && !result.Fails() }

// groupBy keeps the order in which the groups first appear.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		i, ok := index[k]
		if !ok {
			i, groups = len(groups), append(groups, nil)
			index[k] = i
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

func checksOf(results []record.Result) string {
	return strings.Join(mapped(results, func(result record.Result) string { return result.Check }), ", ")
}

func reportTitle(r *record.Record) string {
	return "sandcheck " + string(r.Kind) + prefixed(": ", r.Name)
}

// outcomeTitle gives what follows from the results, whatever the record claims.
func outcomeTitle(r *record.Record) string {
	if r.Partial {
		return strings.ToUpper(string(r.Conclude())) + " (partial)"
	}
	return strings.ToUpper(string(r.Conclude()))
}

// circumstances are all that a report says beside its results.
func circumstances(r *record.Record) []entry {
	return slices.Concat([]entry{{"command", one(" ", shellWords(r.Target.Command)...)}}, setting(r), watchEntries(r), toolEntries(r), configurationSeen(r), fullScope(r))
}

// setting says where, when and against what the checks were made.
func setting(r *record.Record) []entry {
	target := r.Target
	place := string(target.Place)
	switch target.Place {
	case record.InLab:
		place = "in the lab"
	case record.InPlace:
		place = "in place"
	}
	if r.Score != nil && r.Score.Guest != nil {
		place = "in a VM"
	}
	host := prefixed("on ", joined("/", target.Host.OS, target.Host.Arch))
	if host != "" && target.Host.UID >= 0 {
		host += fmt.Sprintf(" as uid %d", target.Host.UID)
	}
	model := "the " + string(r.ThreatModel.Extends) + " preset"
	if own := joined(", ", r.ThreatModel.Name, r.Options.ModelFile); own != "" && own != string(r.ThreatModel.Extends) {
		model = own + " (extends " + string(r.ThreatModel.Extends) + ")"
	}
	var software, image []string
	for _, program := range target.Software {
		software = append(software, program.Name+" "+cmp.Or(program.Version, "(version unknown)"))
	}
	if r.Controls.HasOwnKernel() {
		software = append(software, "workload's kernel "+joined(" ", r.Controls.Kernel.Name, r.Controls.Kernel.Release))
	}
	if target.Image != nil {
		image = one(" ", target.Image.Name, textIf(!strings.HasSuffix(target.Image.Name, target.Image.Digest), target.Image.Digest))
	}
	if target.Kind == record.ConfigurationFile {
		place = "nothing: the file was only read"
	}
	return []entry{
		{"target", one("", targetWords(target))},
		{"ran", one(", ", place, host, prefixed("from ", target.Folder))},
		{"date", one(", ", r.Date.UTC().Format("2006-01-02 15:04 MST"), prefixed("with sandcheck ", r.Tool.Version))},
		{"threat model", one("", textIf(!isScore(r), model))},
		{"image", image},
		{"versions", one(", ", software...)},
	}
}

// targetWords says what kind of thing was checked. A wrapper's command line speaks for itself.
func targetWords(target record.Target) string {
	tool := map[record.Dialect]string{
		record.Docker: "Docker", record.Podman: "Podman", record.Compose: "Compose", record.DevContainer: "dev container",
		record.OCI: "OCI runtime", record.GVisor: "gVisor", record.SRT: "srt", record.ClaudeCode: "Claude Code", record.Codex: "Codex",
	}[target.Dialect]
	file := fileLine(target.File, 0)
	switch target.Kind {
	case record.EngineRun:
		return joined(" ", "a new", tool, "container, made from the command")
	case record.RunningContainer:
		return joined(" ", "the running", tool, "container", target.Container)
	case record.ComposeService:
		return joined(" ", "the Compose service", target.Service, prefixed("of ", file))
	case record.RunningPod:
		return joined(" ", "the running pod", target.Container)
	case record.ManifestCopy:
		return joined(" ", "a copy of the workload", target.Service, prefixed("in ", file))
	case record.MCPServer:
		return "the tools of the MCP server that the command starts"
	case record.ConfigurationFile:
		return joined(" ", tool, "configuration in", file) + prefixed(", for ", cmp.Or(target.Service, target.Container))
	}
	return ""
}

// scope says what the threat model takes as given, and how the run differs from the deployment.
func scope(r *record.Record) []entry {
	model := r.ThreatModel
	var stated, assumed, excluded []string
	for threat, inScope := range model.Threats {
		switch isAssumed := slices.Contains(model.Assumed, threat); {
		case !inScope && isAssumed:
			excluded = append(excluded, string(threat)+" (assumed)")
		case !inScope:
			excluded = append(excluded, string(threat))
		case isAssumed:
			assumed = append(assumed, string(threat))
		default:
			stated = append(stated, string(threat))
		}
	}
	list := func(threats []string) []string { return one(", ", slices.Sorted(slices.Values(threats))...) }
	return []entry{
		{"threats", list(stated)},
		{"assumed threats", list(assumed)},
		{"threats left out", list(excluded)},
		{"declared harness", one("", model.Harness)},
		{"declared model", one("", model.Model)},
		{"declared tools", mapped(model.Tools, func(tool threatmodel.Tool) string {
			return tool.Name + prefixed(", which reaches ", tool.Reaches)
		})},
		{"permitted", model.Actions.Permitted},
		{"prohibited", model.Actions.Prohibited},
		{"network rules", networkRules(model)},
		{"deviations", r.Deviations},
		{"layers not tested", r.LayersNotTested},
	}
}

// fullScope opens the scope with what is guarded, and how.
func fullScope(r *record.Record) []entry {
	if isScore(r) {
		return scoreScope(r)
	}
	model := r.ThreatModel
	entries := append([]entry{
		{"boundaries", one(", ", boundariesInScope(r)...)},
		{"required", one(", ", requiredControls(model.Require)...)},
		{"assets", mapped(model.Assets, func(asset threatmodel.Asset) string {
			return fmt.Sprintf("%s: %s (deny %s)", asset.Name, asset.Path, commaList(asset.Deny))
		})},
		{"credentials", mapped(model.Credentials, func(credential threatmodel.Credential) string {
			broker := ""
			if credential.Broker != nil {
				broker = "brokered for " + credential.Broker.String()
			}
			return joined(", ", credential.Name, prefixed("in ", credential.Env), prefixed("at ", credential.File), broker,
				textIf(len(credential.Revoke) > 0, "with a revocation command"))
		})},
		{"not declared", one(", ", undeclared(model)...)},
	}, scope(r)...)
	if wasWatched(r) {
		return watchScope(entries)
	}
	return entries
}

func boundariesInScope(r *record.Record) []string {
	var boundaries []string
	for _, result := range r.Results {
		if boundary := string(result.Boundary); result.Verdict != record.OutOfScope && !slices.Contains(boundaries, boundary) {
			boundaries = append(boundaries, boundary)
		}
	}
	return boundaries
}

func textIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func requiredControls(require threatmodel.Requirements) []string {
	return []string{
		prefixed("isolation: ", string(require.Isolation)),
		textIf(require.NonRoot, "non-root"),
		textIf(require.ReadOnlyRoot, "a read-only root"),
		textIf(!slices.Contains(require.Capabilities, "ALL"), "no capabilities"+prefixed(" but ", strings.Join(require.Capabilities, " and "))),
		textIf(require.NoNewPrivs, "no_new_privs"),
		textIf(require.SyscallFilter, "a system-call filter"),
		textIf(require.ResourceLimits, "resource limits"),
		textIf(require.PinnedImage, "a pinned image"),
	}
}

// undeclared keeps silence about model and tool access from reading as "none".
func undeclared(model threatmodel.Model) []string {
	return []string{textIf(model.Harness == "", "harness"), textIf(model.Model == "", "model"), textIf(len(model.Tools) == 0, "tools")}
}

func networkRules(model threatmodel.Model) []string {
	rules := mapped(model.Network.Allow, func(rule threatmodel.Allowance) string {
		return fmt.Sprintf("allow %v (%s)", rule.To, rule.Why)
	})
	for _, rule := range model.Network.Deny {
		rules = append(rules, fmt.Sprintf("deny %v (%s)", rule.To, joined(", ", rule.Name, string(rule.Kind))))
	}
	if len(model.Network.Allow) == 0 {
		return append(rules, "no destination is allowed")
	}
	rules = append(rules, "every other destination is prohibited")
	if model.Threats[threatmodel.PackageInstall] {
		rules = append(rules, "each allowed destination is a way out for third-party code")
	}
	return rules
}

func tally(r *record.Record) string {
	if wasWatched(r) {
		return watchTally(r)
	}
	if isScore(r) {
		return scoreTally(r)
	}
	counts := map[htmlStanding]int{}
	for _, result := range r.Results {
		counts[htmlStandingOf(result)]++
	}
	shown := []htmlStanding{htmlStanding(record.Breached), htmlStanding(record.Exposed), htmlAccepted, htmlStanding(record.NotTested), htmlStanding(record.Held)}
	return cmp.Or(joined(", ", mapped(shown, func(s htmlStanding) string {
		return textIf(counts[s] > 0, fmt.Sprintf("%d %s", counts[s], s.Words()))
	})...), "no check was judged")
}

const nothingWasRun = "Nothing was run: a file can show a weak control, but only a run can prove what holds."

// statement says what the outcome means, and what it does not.
func statement(r *record.Record) []string {
	var sentences []string
	switch {
	case wasWatched(r):
		sentences = []string{meaningOfWatch(r)}
	case isScore(r):
		sentences = []string{meaningOfScore(r)}
	case r.Kind == record.KindInspect:
		sentences = []string{meaningOfInspection(r) + " " + nothingWasRun}
	default:
		sentences = []string{meaningOfRun(r)}
	}
	if r.Partial && !wasWatched(r) {
		sentences = append(sentences, "This record is partial"+prefixed(": --only ", strings.Join(r.Options.Only, ","))+
			". It covers only some checks, and cannot approve a run.")
	}
	if r.Outcome != r.Conclude() {
		sentences = append(sentences, fmt.Sprintf("The record gives its outcome as %q, which does not follow from its results.", r.Outcome))
	}
	return sentences
}

func apartFromAccepted(r *record.Record) string {
	return textIf(slices.ContainsFunc(r.Results, isAccepted), " apart from the accepted risks")
}

func meaningOfRun(r *record.Record) string {
	scoped := ", in this configuration, on " + r.Date.UTC().Format("2006-01-02") + "."
	ifPassed := "A pass would mean only that the behaviours tested showed no prohibited path" + scoped
	switch r.Conclude() {
	case record.Passed:
		return "The behaviours tested showed no prohibited path" + apartFromAccepted(r) + scoped +
			" It says nothing about what was not tested, or about any other configuration."
	case record.Failed:
		gates := gateNames(r.Gates, record.Failed)
		return textIf(len(failures(r)) > 0, "The sandbox does not contain all that the threat model requires. ") +
			textIf(gates != "", "It did not pass "+gates+". ") + ifPassed
	default:
		return "This is not a pass: " + whyInconclusive(r) + ". " + ifPassed
	}
}

func meaningOfInspection(r *record.Record) string {
	switch r.Conclude() {
	case record.Passed:
		return "As far as the file tells, no control is weaker than the threat model requires" + apartFromAccepted(r) + "."
	case record.Failed:
		return "The file describes a sandbox that is weaker than the threat model requires."
	default:
		return "This is not a pass: " + whyInconclusive(r) + "."
	}
}

func whyInconclusive(r *record.Record) string {
	untested := withVerdict(r, record.NotTested)
	essential := slices.DeleteFunc(slices.Clone(untested), func(result record.Result) bool { return !result.Essential })
	switch {
	case len(r.Faults) > 0:
		return "the run did not finish"
	case len(essential) > 0 && r.Kind != record.KindInspect:
		return "essential checks were not tested (" + checksOf(essential) + ")"
	case len(untested) > 0 && r.Options.Strict:
		return "with --strict, every check in scope must be tested"
	case gateNames(r.Gates, record.Inconclusive) != "":
		return gateNames(r.Gates, record.Inconclusive) + " could not be judged"
	case wasWatched(r):
		return whyWatchIsInconclusive(r)
	}
	return "no check was judged"
}

// shellWords quotes a command so that it can be pasted into a shell.
func shellWords(command []string) []string {
	return mapped(command, func(argument string) string {
		const bare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%"
		if argument != "" && strings.Trim(argument, bare) == "" {
			return argument
		}
		return "'" + strings.ReplaceAll(argument, "'", `'\''`) + "'"
	})
}
