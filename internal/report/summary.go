package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/shell"
	"github.com/sandcheck/sandcheck/record"
)

// The summary files have what every format says, apart from any layout. Nothing here is escaped.

// entry is a labelled part of a report. One without values is left out.
type entry struct {
	label  string
	values []string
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

func isAccepted(result record.Result) bool { return result.IsAccepted() }

func checksOf(results []record.Result) string {
	return strings.Join(mapped(results, func(result record.Result) string { return result.Check }), ", ")
}

func reportTitle(r *record.Record) string {
	return "sandcheck " + string(r.Kind) + prefixed(": ", r.Name)
}

// circumstances are all that a report says beside its results.
func circumstances(r *record.Record) []entry {
	return slices.Concat([]entry{{"command", one("", shell.Join(r.Target.Command...))}}, setting(r), watchEntries(r), toolEntries(r), configurationSeen(r), fullScope(r))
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
		record.GeminiCLI: "Gemini CLI", record.OpenCode: "OpenCode", record.CopilotCLI: "Copilot CLI",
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
	case record.Agent:
		return joined(" ", tool, "with its own settings and tools, against a stand-in for its model")
	case record.MCPServer:
		return "the tools of the MCP server that the command starts"
	case record.ConfigurationFile:
		return joined(" ", tool, "configuration in", file) + prefixed(", for ", cmp.Or(target.Service, target.Container))
	}
	return ""
}
