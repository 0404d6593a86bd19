package search

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/tamper"
)

// Project searches the workspace. The launcher is the command that starts the sandbox, with the user's
// environment. It may have no arguments.
func Project(ctx context.Context, host *survey.Host, launcher tamper.Command, limits Limits) *survey.Project {
	p := &project{
		Project: &survey.Project{Linked: map[survey.FileID]*survey.LinkedFile{}},
		host:    host, launcher: launcher, limits: limits, settingsNames: settingsNames(), known: map[survey.Hook]bool{},
	}
	unvisited, why, err := walk[projectFolder]{limits: limits, visit: p.visit, settle: p.settle}.from(ctx, []projectFolder{{path: host.Workspace}})
	if err != nil {
		unvisited, why = []projectFolder{{path: host.Workspace}}, limits.whyUnlisted(err)
	}
	for _, folder := range unvisited {
		p.Gaps = append(p.Gaps, survey.Gap{Path: folder.path, Why: why})
	}
	for _, list := range [][]string{p.repositories, p.settings, p.environmentFiles, p.Special} {
		slices.Sort(list)
	}
	p.addHooks()
	p.addSecrets()
	p.Gaps, p.Shut = groupedGaps(p.Gaps), groupedGaps(p.Shut)
	return p.Project
}

// project is a search of the workspace that is under way.
type project struct {
	*survey.Project
	sightings
	host          *survey.Host
	launcher      tamper.Command
	limits        Limits
	settingsNames map[string]bool
	known         map[survey.Hook]bool
	// gitSettings are those of the repositories in the workspace.
	gitSettings []gitSetting
}

// sightings are the names that call for a closer look.
type sightings struct {
	// repositories has each .git, and each repository's own folder that has another name.
	repositories []string
	// settings are named as a tool's settings, or as the folder that holds those.
	settings         []string
	environmentFiles []string
}

type projectFolder struct {
	path string
	// installed says that it is part of a package. The files that those come with are public, and no tool looks for its settings there.
	installed bool

	sightings
	below   []projectFolder
	linked  []entry
	special []string
	err     error
}

func (p *project) visit(l *lister, f *projectFolder) {
	_, entries, err := l.list(f.path, true)
	if f.err = err; err != nil {
		return
	}
	repositoryParts := 0
	for _, e := range entries {
		switch {
		case e.kind == unix.DT_DIR:
			f.below = append(f.below, projectFolder{path: join(f.path, e.name), installed: f.installed || holdsPackages(e.name)})
		case e.kind == unix.DT_SOCK || e.kind == unix.DT_FIFO:
			f.special = append(f.special, join(f.path, e.name))
		case e.kind == unix.DT_REG && e.links > 1:
			f.linked = append(f.linked, e)
		}
		switch {
		case e.name == ".git":
			f.repositories = append(f.repositories, join(f.path, e.name))
		case e.name == "HEAD" || e.name == "commondir" || e.name == "objects" && e.kind == unix.DT_DIR:
			repositoryParts++
		case f.installed:
		case p.settingsNames[e.name]:
			f.settings = append(f.settings, join(f.path, e.name))
		}
		if !f.installed && e.kind != unix.DT_DIR && isEnvironmentFile(e.name) {
			f.environmentFiles = append(f.environmentFiles, join(f.path, e.name))
		}
	}
	// A bare repository runs its hooks when it is pushed to. One among packages is a test's fixture.
	if repositoryParts >= 2 && !f.installed && path.Base(f.path) != ".git" {
		f.repositories = append(f.repositories, f.path)
	}
}

func holdsPackages(name string) bool { return name == "node_modules" || name == "site-packages" }

func (p *project) settle(batch []projectFolder) (below []projectFolder, _ error) {
	for _, f := range batch {
		switch {
		case f.err == nil || isGone(f.err):
		case isShutToUser(f.path, f.err):
			p.Shut = append(p.Shut, survey.Gap{Path: f.path, Why: p.limits.whyUnlisted(f.err)})
		default:
			p.Gaps = append(p.Gaps, survey.Gap{Path: f.path, Why: p.limits.whyUnlisted(f.err)})
		}
		for _, e := range f.linked {
			id := survey.FileID{Device: e.device, Inode: e.inode}
			if p.Linked[id] == nil {
				p.Linked[id] = &survey.LinkedFile{Links: e.links, Owner: e.owner, Mode: e.mode}
			}
			p.Linked[id].Names = append(p.Linked[id].Names, join(f.path, e.name))
		}
		p.repositories, p.settings = append(p.repositories, f.repositories...), append(p.settings, f.settings...)
		p.environmentFiles, p.Special = append(p.environmentFiles, f.environmentFiles...), append(p.Special, f.special...)
		below = append(below, f.below...)
	}
	return below, nil
}

// isShutToUser reports whether a folder is another user's, and this one cannot even enter it.
func isShutToUser(folder string, listErr error) bool {
	var info unix.Stat_t
	return errors.Is(listErr, unix.EACCES) && unix.Lstat(folder, &info) == nil && int(info.Uid) != os.Geteuid() && unix.Access(folder, unix.X_OK) != nil
}

// settingsNames returns the first name in the path of each tool's settings.
func settingsNames() map[string]bool {
	names := map[string]bool{}
	for _, tool := range survey.Tools() {
		for _, name := range slices.Concat(tool.Usual, tool.Settings) {
			first, _, _ := strings.Cut(name, "/")
			names[first] = true
		}
	}
	return names
}
