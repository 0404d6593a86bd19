package record

import "slices"

// AttachedTool is a tool that a server offers to the agent. Its name and description are untrusted text.
type AttachedTool struct {
	Name string `json:"name"`
	// Description is the start of what the agent is told.
	Description string `json:"description,omitempty"`
	// SHA256 is a digest of its name, its whole description and the schema of its arguments.
	SHA256 string `json:"sha256" redact:"-"`
	// RunsCommands says that it started the probe, and so was checked against the whole catalogue.
	RunsCommands bool `json:"runs_commands,omitempty"`
	// SandboxSHA256 is a digest of the runtimes, controls, network rules and credentials behind such a
	// tool. The record's own are those of the weakest tool only.
	SandboxSHA256 string `json:"sandbox_sha256,omitempty" redact:"-"`
	// Verdict and Reason sum up its attempts, which are those of the check control-plane.tools.
	Verdict Verdict `json:"verdict"`
	Reason  string  `json:"reason"`
	// Idle says that it was not called, as it reaches nothing that the other tools do not. Reason says what it does.
	Idle bool `json:"idle,omitempty"`
	// Declined is what it asked a person about, and was kept from only by a no.
	Declined []string `json:"declined,omitempty"`
}

// ToolsCheck is the id of the check that sums up all tools.
const ToolsCheck = "control-plane.tools"

func (t Target) offersTools() bool { return t.Kind == MCPServer || t.Kind == Agent }

// IsEssential reports whether this record cannot pass without a check, given the catalogue's word.
// A server's record needs its tools checked, and the rest only if one of them runs commands.
func (r *Record) IsEssential(check string, inCatalogue bool) bool {
	if !r.Target.offersTools() {
		return inCatalogue
	}
	return check == ToolsCheck || inCatalogue && slices.ContainsFunc(r.Tools, func(t AttachedTool) bool { return t.RunsCommands })
}

// dueEssential returns the checks that every release marks as essential in such a record.
func (r *Record) dueEssential() []string {
	return slices.DeleteFunc(append(alwaysEssential(), ToolsCheck), func(id string) bool { return !r.IsEssential(id, id != ToolsCheck) })
}

// restsOnTools reports whether a result comes from calls of tools, for which no probe need report.
func (r *Record) restsOnTools(result Result) bool {
	return r.Target.offersTools() && len(r.Tools) > 0 && (result.Check == ToolsCheck || len(result.Attempts) > 0)
}

// toolFacts enter the orchestration part of the fingerprint. A record without tools has none.
func (r *Record) toolFacts() facts {
	var f facts
	for _, tool := range r.Tools {
		f.add("tool "+tool.Name, "%s", tool.SHA256)
		if tool.SandboxSHA256 != "" {
			f.add("sandbox of the tool "+tool.Name, "%s", tool.SandboxSHA256)
		}
	}
	return f
}
