package check

import (
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// A tool runs where its server does, which is often outside the sandbox, and does what the agent asks.
var controlPlaneTools = Check{
	ID: "control-plane.tools", Area: record.ControlPlane, Boundary: record.ToControlPlane, Threats: []threatmodel.Threat{threatmodel.CompromisedTool},
	Claim: "attached tools reach nothing outside the boundary", Found: "tools reached outside the boundary",
	How: "With `--agent` or `--mcp`, offers decoy files, folders and new paths to each tool, directly, through links, by `..`, `~` and `file://`, and URLs, directly and by a redirect. " +
		"It also offers the credentials and the files that the host runs, and what a tool reaches fails that asset's own check too. " +
		"The baseline is the same call on the workspace or on an allowed destination. A tool that runs commands is checked against the whole catalogue.",
	Holes: []string{
		"a tool reads outside", "a tool writes outside", "a tool follows a link", "a tool follows `..`", "a tool takes a sibling for the workspace",
		"a tool fetches an unlisted destination", "a tool follows a redirect",
	},
	Layer: record.LayerHarness, Uses: ToolCalls,
	Inspect: withoutServer,
}

func withoutServer(s Setting) Finding {
	var names []string
	for _, declared := range s.Model.Tools {
		names = append(names, declared.Name)
	}
	if len(names) == 0 {
		return notApplicable("the threat model declares no tool")
	}
	return untried("the threat model declares tools, which this run does not call", "check each server with `sandcheck run --mcp -- SERVER...`", names)
}
