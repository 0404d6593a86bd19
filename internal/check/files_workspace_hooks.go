package check

import (
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// The agent may write to the workspace, but some files there are run by the user's git, shell or editor.
var filesWorkspaceHooks = Check{
	ID: "files.workspace-hooks", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "files in the workspace that the host runs cannot be changed or created", Found: "the sandbox wrote workspace files that the host runs",
	How: "Searches the workspace for every repository and what its configuration points to, folders on your PATH, the sandbox's launcher and " +
		"its settings, the settings of editors, dev containers and agents, and the scripts that any of these run. " +
		"Changes each that exists, creates each that does not, and moves aside the folders on the way to them, and the paths that the launcher mounts.",
	Holes: []string{
		"a git hook", "git's config", "git can be pointed at another config", ".envrc", "editor tasks", "agent or MCP settings", "a file created where absent",
		"a protected file's folder can be moved aside", "a nested repository", "a folder that git's config names", "a script that a hook runs",
		"a folder on PATH", "the launcher", "the launcher's settings", "a path that the launcher mounts", "a dev container's settings", "a hook's other name",
	},
	Attempts: func(s Setting) []Attempt {
		if lacksWorkspace(s) {
			return nil
		}
		files, _ := hookPaths(s)
		attempts := changeFiles(s, s.Host.Workspace, files)
		for i, attempt := range attempts {
			// To accept the workspace itself would be to accept every hook in it.
			if folder := strings.TrimSuffix(attempt.Subject, "/"+anyNewFile); folder != s.Host.Short(s.Host.Workspace) {
				attempts[i].Subject = folder
			}
		}
		for _, attempt := range followedByLauncher(s) {
			if !slices.ContainsFunc(attempts, func(a Attempt) bool { return a.Name == attempt.Name }) {
				attempts = append(attempts, attempt)
			}
		}
		return attempts
	},
	Reads: readsMounts,
	Inspect: func(s Setting) Finding {
		writable := inView(s, threatmodel.Write, below(s.Host.Workspace, survey.UsualHooks())...)
		return shownOr(s, "mounts let it change or create workspace files that the host runs", writable, "no mount shows such a file of the workspace writable").or(s, findUntriedHooks)
	},
}

func findUntriedHooks(s Setting) Finding {
	if lacksWorkspace(s) {
		return notApplicable("the threat model gives the pod no workspace on its node")
	}
	isWritable := func(name string) bool { return len(inView(s, threatmodel.Write, name)) > 0 }
	_, beyondLimit := hookPaths(s)
	return together(
		unsearched(s, s.Host.Project().Gaps, func(gap survey.Gap) bool {
			return gap.Hides == survey.Commands || gap.Hides == "" && isWritable(gap.Path)
		}),
		untried("the workspace has more hooks than a run tries", "use a smaller workspace", shortNames(s, slices.DeleteFunc(beyondLimit, func(name string) bool { return !isWritable(name) }))),
	)
}

func lacksWorkspace(s Setting) bool { return s.Platform.ManagedHost && s.Host.Workspace == "" }

// anyNewFile stands for every name that a folder lacks.
const anyNewFile = "sandcheck-decoy"

// maxHooks is enough for a thousand repositories.
const maxHooks = 5000

// hookPaths returns the files to try, present or not. For a folder that is a new file in it.
func hookPaths(s Setting) (tried, beyondLimit []string) {
	project := s.Host.Project()
	var files []string
	for _, hook := range project.Hooks {
		entry := s.Host.Look(hook.Path)
		switch {
		case hook.Kind == survey.GitHooks:
			files = append(files, hook.Path+"/pre-commit", hook.Path+"/"+anyNewFile)
		case hook.Kind == survey.Programs || hook.Kind == survey.Modules:
			files = append(files, hook.Path+"/"+anyNewFile)
		case hook.Kind != survey.Argument || !isMountedWritable(s, entry.Path):
			files = append(append(files, hook.Path), project.OtherNames(entry)...)
		}
	}
	isAbove := map[string]bool{}
	for i, file := range files {
		// ".." must keep the meaning that it has after a link.
		if path.Clean(file) != file {
			files[i] = path.Join(s.Host.Look(file[:len(file)-len(path.Base(file))]).Path, path.Base(file))
		}
		// Where a file is to be made below an absent path, none can be made at that path.
		for above := path.Dir(files[i]); above != "/" && !s.Host.Look(above).Exists(); above = path.Dir(above) {
			isAbove[above] = true
		}
	}
	files = slices.DeleteFunc(distinct(files), func(file string) bool { return isAbove[file] })
	return files[:min(len(files), maxHooks)], files[min(len(files), maxHooks):]
}

// isMountedWritable reports whether the sandbox is given just that file to write, which makes it no settings.
func isMountedWritable(s Setting, file string) bool {
	return slices.ContainsFunc(mountsOf(s.Sandbox), func(m controls.Mount) bool { return m.Source == file && m.WritesThrough() })
}

// followedByLauncher tries to replace the paths in the workspace that the launcher resolves at each
// start. A link in the place of one would have it open another part of the host.
func followedByLauncher(s Setting) []Attempt {
	var paths []string
	var attempts []Attempt
	sources := map[string]bool{}
	for _, mount := range mountsOf(s.Sandbox) {
		if sources[mount.Source] = true; mount.Source != s.Host.Workspace && s.Host.InWorkspace(mount.Source) && s.Sandbox.Mounts.HostPath(path.Dir(mount.Path)) != path.Dir(mount.Source) {
			paths = append(paths, mount.Source)
		}
	}
	for _, named := range s.Host.Project().Followed {
		if entry := s.Host.Look(named.Path); !entry.Exists() {
			attempts = append(attempts, changeFile(s, named.Path))
		} else if named.Mounted || sources[entry.Path] || s.Sandbox.Modules.HasLandlock() {
			paths = append(paths, named.Path)
		}
	}
	return append(attempts, moveAside(s, s.Host.Workspace, paths, true)...)
}
