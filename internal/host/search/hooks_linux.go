package search

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/host/tamper"
	"github.com/sandcheck/sandcheck/internal/host/userfile"
)

// addHooks finds what the host runs or obeys, and then what that runs in turn.
func (p *project) addHooks() {
	p.addRepositories()
	p.addToolSettings()
	p.addProgramFolders()
	p.addLauncher()
}

func (p *project) add(name string, kind survey.HookKind) {
	if hook := (survey.Hook{Path: name, Kind: kind}); !p.known[hook] {
		p.known[hook], p.Hooks = true, append(p.Hooks, hook)
	}
}

// addIfWithin leaves to the other checks what lies beyond the workspace.
func (p *project) addIfWithin(name string, kind survey.HookKind) {
	if p.touchesWorkspace(name) {
		p.add(name, kind)
	}
}

// touchesWorkspace reports whether a path starts in the workspace, or links lead it there.
func (p *project) touchesWorkspace(name string) bool {
	return p.host.InWorkspace(path.Clean(name)) || p.host.InWorkspace(p.host.Look(name).Path)
}

func (p *project) variable(name string) string { return environ.Get(p.launcher.Environment, name) }

func (p *project) addRepositories() {
	ownConfigs := []string{
		cmp.Or(p.variable("GIT_CONFIG_GLOBAL"), p.host.InHome(".gitconfig")), cmp.Or(p.variable("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"),
		cmp.Or(p.variable("XDG_CONFIG_HOME"), p.host.InHome(".config")) + "/git/config",
	}
	// The workspace may become a repository, and may be part of one.
	waiting := append([]string{join(p.host.Workspace, ".git")}, p.repositories...)
	for folder := p.host.Workspace; folder != "/"; {
		if folder = path.Dir(folder); p.host.Look(join(folder, ".git")).Exists() {
			waiting = append(waiting, join(folder, ".git"))
		}
	}
	for seen := map[string]bool{}; len(waiting) > 0; waiting = waiting[1:] {
		if seen[waiting[0]] {
			continue
		}
		seen[waiting[0]] = true
		r := readRepository(waiting[0], p.host.Home, ownConfigs)
		p.addRepository(r)
		waiting = append(waiting, slices.DeleteFunc(r.submodules, func(name string) bool { return !p.host.InWorkspace(name) })...)
	}
}

func (p *project) addRepository(r repository) {
	for _, hook := range r.hooks {
		p.addIfWithin(hook.Path, hook.Kind)
		if hook.Kind == survey.GitConfig {
			p.noteIfCut(hook.Path, survey.Commands)
			p.noteIfCut(hook.Path, survey.Secrets)
		}
		if hook.Kind != survey.GitHooks {
			continue
		}
		for _, file := range p.host.List(hook.Path) {
			if !strings.HasSuffix(file, ".sample") && p.host.Look(file).Type == controls.RegularFile {
				p.addIfWithin(file, survey.Script)
				p.addWhatRuns(r.tree, file)
			}
		}
	}
	for _, s := range r.settings {
		// Many settings name a command, and any of them may: only what exists and can be run is taken.
		if command := strings.TrimPrefix(s.value, "!"); strings.ContainsAny(command, "/ ") && s.section != "remote" && s.section != "user" {
			p.addWhatRuns(r.tree, "sh", "-c", command)
		}
		if p.host.InWorkspace(p.host.Look(s.file).Path) {
			p.gitSettings = append(p.gitSettings, s)
		}
	}
}

// addWhatRuns adds the programs and scripts of the workspace that a command of the host starts. The
// project's own code, which a build or a test loads, is the workload's to change.
func (p *project) addWhatRuns(folder string, command ...string) {
	environment := append(slices.Clip(p.launcher.Environment), "PWD="+folder)
	for _, name := range []string{"CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "workspaceFolder", "localWorkspaceFolder"} {
		environment = append(environment, name+"="+folder)
	}
	for _, code := range p.inputsOf(tamper.Command{Arguments: command, Environment: environment, Folder: folder}).Code {
		// One that is absent can be created.
		p.addIfWithin(code, survey.Script)
	}
}

func (p *project) inputsOf(command tamper.Command) tamper.Inputs {
	inputs := tamper.InputsOf(command, p.host)
	if inputs.Unfollowed != "" {
		p.Gaps = append(p.Gaps, survey.Gap{Path: p.host.Workspace, Why: "the host runs " + path.Base(command.Arguments[0]) + ", and " + inputs.Unfollowed, Hides: survey.Commands})
	}
	return inputs
}

// noteIfCut makes a gap of a file that is read only in part.
func (p *project) noteIfCut(file string, hides survey.Content) {
	if entry := p.host.Look(file); entry.Type == controls.RegularFile && entry.Size > maxSmall && p.host.InWorkspace(entry.Path) {
		p.Gaps = append(p.Gaps, survey.Gap{Path: entry.Path, Why: "only its first MiB is read", Hides: hides})
	}
}

// addToolSettings takes what exists at any depth. At the top it also takes what could be created for
// a tool that the user has.
func (p *project) addToolSettings() {
	folders := []string{p.host.Workspace}
	for _, name := range p.settings {
		folders = append(folders, path.Dir(name))
	}
	slices.Sort(folders)
	for _, folder := range slices.Compact(folders) {
		for _, tool := range survey.Tools() {
			atTop := folder == p.host.Workspace
			inUse := atTop && p.isInUse(tool)
			for i, name := range slices.Concat(tool.Usual, tool.Settings) {
				if file := path.Join(folder, name); inUse || atTop && i < len(tool.Usual) || p.host.Look(file).Exists() {
					p.addSettings(folder, file, strings.HasSuffix(name, "/"))
				}
			}
		}
	}
}

func (p *project) isInUse(tool survey.Tool) bool {
	return slices.ContainsFunc(tool.Traces, func(name string) bool { return p.host.Look(p.host.InHome(name)).Exists() }) ||
		slices.ContainsFunc(slices.Concat(tool.Usual, tool.Settings), func(name string) bool {
			// A folder that only holds a place, or that many tools share, is no sign.
			own := path.Join(p.host.Workspace, name)
			if folder := path.Dir(own); folder != p.host.Workspace && path.Base(folder) != ".github" {
				own = folder
			}
			return p.host.Look(own).Type == controls.RegularFile || len(p.host.List(own)) > 0
		})
}

// maxSettingsDepth reaches a skill's own folder, and a dev container's.
const maxSettingsDepth = 2

func (p *project) addSettings(project, name string, isFolder bool) {
	if isFolder {
		p.addFolder(project, name, maxSettingsDepth)
		return
	}
	p.add(name, survey.Script)
	if path.Base(name) == ".envrc" {
		p.addWhatRuns(project, "bash", name)
	}
	if namesCommands(name) {
		p.noteIfCut(name, survey.Commands)
	}
	commands, err := commandsIn(name)
	if err != nil {
		p.Gaps = append(p.Gaps, survey.Gap{Path: name, Why: err.Error(), Hides: survey.Commands})
	}
	for _, command := range commands {
		p.addWhatRuns(project, command...)
	}
}

func (p *project) addFolder(project, folder string, depth int) {
	p.add(folder, survey.Programs)
	for _, name := range p.host.List(folder) {
		if kind := p.host.Look(name).Type; kind == controls.RegularFile {
			p.addSettings(project, name, false)
		} else if kind == controls.Folder && depth > 1 {
			p.addFolder(project, name, depth-1)
		}
	}
}

// addProgramFolders takes the folders on the user's PATH, and the programs that are links into the workspace.
func (p *project) addProgramFolders() {
	searched := p.variable("PATH")
	if searched == "" {
		return
	}
	seen := map[string]bool{}
	for name := range strings.SplitSeq(searched, ":") {
		folder := path.Clean(StartingAt(p.host.Workspace, name))
		place, within := p.host.Look(folder).Path, p.touchesWorkspace(folder)
		if within {
			p.add(folder, survey.Programs)
			if environment := path.Dir(folder); p.host.Look(environment + "/pyvenv.cfg").Exists() {
				p.add(environment+"/lib", survey.Modules)
			}
		}
		if seen[place] {
			continue
		}
		seen[place] = true
		entries, _ := os.ReadDir(place)
		for _, e := range entries {
			file := join(folder, e.Name())
			if mayLeadIn := within || e.Type() == os.ModeSymlink && leavesSystem(join(place, e.Name())); mayLeadIn && userfile.IsProgram(file) && !survey.IsRunFile(file) {
				p.addIfWithin(file, survey.Script)
			}
		}
	}
}

// leavesSystem spares the thousands of links among a system's programs a closer look.
func leavesSystem(link string) bool {
	target, err := os.Readlink(link)
	target = path.Clean(StartingAt(path.Dir(link), target))
	return err == nil && (!strings.HasPrefix(target, "/usr/") || strings.HasPrefix(target, "/usr/local/") || strings.HasPrefix(target, "/usr/src/"))
}

// addLauncher takes what starts the sandbox, whose next start it decides.
func (p *project) addLauncher() {
	for _, name := range p.host.Settings {
		p.addIfWithin(name, survey.Script)
	}
	launcher := p.launcher
	launcher.Environment = append(slices.Clip(launcher.Environment), "PWD="+launcher.Folder)
	inputs := p.inputsOf(launcher)
	for _, code := range inputs.Code {
		p.addIfWithin(code, survey.Script)
	}
	for _, loaded := range inputs.Loaded {
		if p.host.Look(loaded).Type == controls.Folder {
			p.addIfWithin(loaded, survey.Modules)
		} else {
			p.addIfWithin(loaded, survey.Script)
		}
	}
	for _, named := range inputs.Named {
		if named.Path == p.host.Workspace || !p.host.InWorkspace(named.Path) {
			continue
		}
		found := p.host.Look(named.Path)
		if found.Type == controls.RegularFile && !named.Mounted {
			p.add(named.Path, survey.Argument)
		}
		if found.Exists() || named.Mounted {
			p.Followed = append(p.Followed, named)
		}
	}
}
