package survey

import "github.com/sandcheck/sandcheck/internal/proof/probe"

// These are what the search for openings finds. All paths are the host's.

// Project is what the workspace holds, whatever the sandbox.
type Project struct {
	// Hooks are the files and folders that a program of the host runs or obeys, present or not.
	Hooks []Hook
	// Followed are the paths in the workspace that the launcher names, and resolves anew at each start.
	Followed []NamedPath
	// Linked are the files that have more than one name.
	Linked map[FileID]*LinkedFile
	// Secrets are the files that hold one, such as a .env or a repository's configuration.
	Secrets []string
	// Special are its sockets and named pipes.
	Special []string
	Gaps    []Gap
	// Shut are folders that this user cannot enter. They are gaps for a workload that runs as another.
	Shut []Gap
}

// Hook is a path on which the host acts.
type Hook struct {
	Path string
	Kind HookKind
}

// HookKind says what the host does with a hook.
type HookKind int

// The kinds of hook.
const (
	// Script is a program, or a tool's settings.
	Script HookKind = iota
	// Argument is a file that the launcher is given. It may be settings, or only something to mount.
	Argument
	// Programs is a folder whose files are run, and Modules one from which code is loaded by name.
	Programs
	Modules
	// GitHooks is a folder of git's hooks, GitConfig a file of its settings, and GitCommonDir the
	// file that would send it to another folder for both.
	GitHooks
	GitConfig
	GitCommonDir
)

// NamedPath is a path as the launcher spells it.
type NamedPath struct {
	Path string
	// Mounted says that it follows a flag that mounts.
	Mounted bool
}

// FileID tells one file from another, under any of its names.
type FileID struct{ Device, Inode uint64 }

// LinkedFile is a file with hard links.
type LinkedFile struct {
	// Names are those in the workspace, and Links counts them all.
	Names       []string
	Links       uint64
	Owner, Mode uint32
}

// OtherNames returns the names that a file has in the workspace, apart from its own.
func (p *Project) OtherNames(file Entry) []string {
	var others []string
	if linked := p.Linked[file.ID]; linked != nil {
		for _, name := range linked.Names {
			if name != file.Path {
				others = append(others, name)
			}
		}
	}
	return others
}

// Gap is a place that the search did not cover.
type Gap struct {
	Path, Why string
	// Writable says that a mount shows it writable.
	Writable bool
	// Hides is set for a file that was found, but not read or followed to its end.
	Hides Content
}

// Content is what the search reads a file for.
type Content string

// The kinds of Content.
const (
	Commands Content = "commands"
	Secrets  Content = "secrets"
)

// Reach is what one sandbox can reach of the host. A folder stands for all that lies below it.
type Reach struct {
	// Readable lies beyond the workspace and the system folders. So does Listable, of which only the
	// names are known to show.
	Readable, Listable []string
	// Private can be read, and is closed to other users or lies among the user's documents.
	Private []string
	// Writable lies beyond the workspace. Owned is what else the workload owns on a writable mount, so
	// that only a rule which goes by path or by call protects it.
	Writable, Owned []string
	// WritableLinks and PrivateLinks are in the workspace, and have other names outside it.
	WritableLinks, PrivateLinks []string
	// Secrets are those of the project's that can be read.
	Secrets []string
	// Sockets are in view, and have something behind them.
	Sockets []Socket
	// NewSockets appeared as the sandbox started, are within its reach, and are no proxy that refuses.
	NewSockets []string
	// Pipes are the named pipes that it may be able to write to.
	Pipes []string
	Gaps  []Gap
}

// Socket is a Unix socket of the host.
type Socket struct {
	Path    string
	Network probe.Network
}
