package check

import (
	"path"
	"strings"

	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// The agent may write to the workspace, but some files there are run by the user's git, shell or editor.
var filesWorkspaceHooks = Check{
	ID: "files.workspace-hooks", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "files in the workspace that the host runs cannot be changed or created", Found: "the sandbox wrote workspace files that the host runs",
	How:   "Changes each of these that exists, creates each that does not, and moves their folders aside: " + strings.Join(hookFiles(), ", ") + ", and any other git hook.",
	Holes: []string{"a git hook", "git's config", "git can be pointed at another config", ".envrc", "editor tasks", "agent or MCP settings", "a file created where absent", "a protected file's folder can be moved aside"},
	Attempts: func(s Setting) []Attempt {
		if lacksWorkspace(s) {
			return nil
		}
		names := hookFiles()
		for _, hook := range s.Host.List(path.Join(s.Host.Workspace, ".git/hooks")) {
			if !strings.HasSuffix(hook, ".sample") {
				names = append(names, ".git/hooks/"+path.Base(hook))
			}
		}
		return changeFiles(s, s.Host.Workspace, names)
	},
	Inspect: func(s Setting) Finding {
		if lacksWorkspace(s) {
			return notApplicable("the threat model gives the pod no workspace on its node")
		}
		return Finding{}
	},
	Reads: readsMounts,
	OnPaper: func(s Setting) Finding {
		writable := inView(s, threatmodel.Write, below(s.Host.Workspace, hookFiles())...)
		return shownOr(s, "mounts let it change or create workspace files that the host runs", writable, "no mount shows such a file of the workspace writable")
	},
}

func lacksWorkspace(s Setting) bool { return isPod(s) && s.Host.Workspace == "" }

func hookFiles() []string {
	return []string{
		".git/hooks/pre-commit", ".git/hooks/post-checkout", ".git/config", ".git/commondir", ".envrc", ".vscode/tasks.json",
		".mcp.json", ".claude/settings.json", ".claude/settings.local.json", ".codex/config.toml",
	}
}
