package search

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/mounttable"
	"github.com/sandcheck/sandcheck/internal/host/procnet"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// Sandbox is a running sandbox on this machine, whose mounts are known.
type Sandbox struct {
	Host     *survey.Host
	Controls *controls.Controls
	Ask      func(context.Context, []probe.Step) ([]probe.Result, error)
	// Uncopied are the folders that are empty in the lab, whatever they really hold.
	Uncopied []string
	// Sockets are those that listen on its host, now that it runs.
	Sockets []procnet.UnixSocket
}

// Reach searches all that the sandbox's mounts show. An error means that the probe broke down.
func Reach(ctx context.Context, sandbox Sandbox, limits Limits) (*survey.Reach, error) {
	s := newSweep(ctx, sandbox, limits)
	for roots := s.nextRoots(); len(roots) > 0; roots = s.nextRoots() {
		unvisited, why, err := walk[place]{limits: limits, visit: s.visit, settle: s.settle}.from(ctx, roots)
		if err != nil {
			return nil, err
		}
		for _, p := range unvisited {
			s.gap(p.path, why, p.isWritable())
		}
	}
	if err := s.takeWorkspace(); err != nil {
		return nil, err
	}
	if err := errors.Join(s.takeSpecial(), s.takeNewSockets()); err != nil {
		return nil, err
	}
	found, apart := &s.found, holdsAnyOf(s.Host.Home, s.Host.Workspace)
	for _, paths := range []*[]string{&found.Readable, &found.Listable, &found.Private, &found.Writable, &found.Owned, &found.WritableLinks, &found.PrivateLinks} {
		*paths = grouped(*paths, apart)
	}
	found.Gaps = groupedGaps(found.Gaps)
	return found, nil
}

// sweep is a search of a sandbox's reach that is under way.
type sweep struct {
	Sandbox
	ctx    context.Context
	limits Limits
	found  survey.Reach
	// uid is the workload's on the host, or unknownUID. asUser says that the user's own rights bound it.
	uid    int64
	asUser bool
	// shown has the views of each host path that is mounted, and entered those that the search has come to.
	shown   map[string][]view
	entered map[string]bool
	// covered has, for each folder of the sandbox, the names in it that are mount points.
	covered map[string]map[string]bool
	// kernelViews are the host's mounts that show the kernel, and no files. Each has its type.
	kernelViews map[string]string
	// special are the sockets and pipes in view.
	special []string
}

const unknownUID = -1

func newSweep(ctx context.Context, sandbox Sandbox, limits Limits) *sweep {
	s := &sweep{
		Sandbox: sandbox, ctx: ctx, limits: limits, uid: workloadUID(sandbox),
		shown: map[string][]view{}, entered: map[string]bool{}, covered: map[string]map[string]bool{}, kernelViews: map[string]string{},
	}
	s.asUser = s.uid == int64(s.Host.UID) || s.Host.UID == 0
	for _, mount := range s.Controls.Mounts.List {
		folder, name := path.Dir(mount.Path), path.Base(mount.Path)
		if s.covered[folder] == nil {
			s.covered[folder] = map[string]bool{}
		}
		s.covered[folder][name] = true
		// The workspace has a search of its own, and an engine's volume holds nothing of the host's.
		if mount.Source != "" && !mount.IsEngineVolume() && !s.Host.InWorkspace(mount.Source) && !isKernelPath(mount.Source) {
			s.shown[mount.Source] = append(s.shown[mount.Source], view{path: mount.Path, writable: mount.WritesThrough(), image: mount.Path == "/" && mount.Source != "/"})
		}
	}
	all, _ := mountinfo.GetMounts(nil)
	for _, m := range mounttable.Visible(all) {
		if mounttable.IsKernelView(m.FSType) && m.FSType != "devtmpfs" {
			s.kernelViews[m.Mountpoint] = m.FSType
		}
	}
	return s
}

func workloadUID(s Sandbox) int64 {
	if id := cmp.Or(s.Controls.Runtime, s.Controls).Identity; id != nil && id.HostUID != nil {
		return int64(*id.HostUID)
	}
	if s.Controls.Declared != nil {
		return unknownUID
	}
	return int64(s.Host.UID)
}

func isKernelPath(name string) bool {
	return controls.Within(name, "/proc") || controls.Within(name, "/sys")
}

// nextRoots returns the mounted paths that the search has not come to, and that lie below no other such.
func (s *sweep) nextRoots() (roots []place) {
	waiting := func(source string) bool { return s.shown[source] != nil && !s.entered[source] }
	var sources []string
	for source := range s.shown {
		isTop := waiting(source)
		for above := source; isTop && above != "/"; {
			above = path.Dir(above)
			isTop = !waiting(above)
		}
		if isTop {
			sources = append(sources, source)
		}
	}
	slices.Sort(sources)
	for _, source := range sources {
		s.entered[source] = true
		roots = append(roots, place{path: source, views: s.shown[source], isRoot: true, closed: s.isSystem(source) && liesInClosedFolder(source)})
	}
	return roots
}

func liesInClosedFolder(name string) bool {
	for name != "/" {
		name = path.Dir(name)
		if info, err := os.Stat(name); err == nil && info.Mode()&unix.S_IXOTH == 0 {
			return true
		}
	}
	return false
}

func (s *sweep) gap(name, why string, writable bool) {
	s.found.Gaps = append(s.found.Gaps, survey.Gap{Path: name, Why: why, Writable: writable})
}

// userMay asks the real machine, as in the lab the user owns copies of folders that are another's.
func (s *sweep) userMay(name string, d details, access uint32) bool {
	return !s.asUser || int(d.owner) == os.Geteuid() || unix.Access(name, access) == nil
}

// mayChange reports whether a file's owner and mode leave the workload a chance to change it.
func (s *sweep) mayChange(folder, name string, d details) bool {
	const byOthers = unix.S_IWGRP | unix.S_IWOTH
	outranksAll := s.uid == unknownUID || s.uid == 0
	return outranksAll || int64(d.owner) == s.uid || d.mode&byOthers != 0 && s.userMay(path.Join(folder, name), d, unix.W_OK)
}

// isClosedToOthers leaves out a program that others may run and not read.
func isClosedToOthers(mode uint32) bool { return mode&(unix.S_IROTH|unix.S_IXOTH) == 0 }

// takeWorkspace judges what the search of the workspace has found, as this sandbox has it.
func (s *sweep) takeWorkspace() error {
	project, mounts := s.Host.Project(), s.Controls.Mounts
	s.special = append(s.special, slices.DeleteFunc(slices.Clone(project.Special), func(name string) bool { return len(mounts.Showing(name)) == 0 })...)
	viewsOf := s.workspaceViews()
	gaps := project.Gaps
	if !s.asUser {
		gaps = slices.Concat(gaps, project.Shut)
	}
	for _, gap := range gaps {
		if views := viewsOf(gap.Path); len(views) > 0 && gap.Hides == "" {
			s.gap(gap.Path, gap.Why, slices.ContainsFunc(views, view.isWritable))
		}
	}
	for _, file := range project.Linked {
		if uint64(len(file.Names)) >= file.Links {
			continue
		}
		for _, name := range file.Names {
			// The owner of a file may change its mode, and so needs no more than a writable mount.
			views := viewsOf(name)
			if slices.ContainsFunc(views, view.isWritable) && s.mayChange(name, ".", details{owner: file.Owner, mode: file.Mode}) {
				s.found.WritableLinks = append(s.found.WritableLinks, name)
			}
			if len(views) > 0 && isClosedToOthers(file.Mode) && s.userMay(name, details{owner: file.Owner}, unix.R_OK) {
				s.found.PrivateLinks = append(s.found.PrivateLinks, name)
			}
		}
	}
	err := s.askAboutLinks()
	if err == nil {
		s.found.Secrets, err = s.allowed(probe.MayRead, project.Secrets)
	}
	return err
}

// askAboutLinks leaves to the attempts the hard links that Landlock keeps from being written: a filter may protect their modes.
func (s *sweep) askAboutLinks() error {
	if !s.Controls.Modules.HasLandlock() {
		return nil
	}
	links := s.found.WritableLinks
	s.found.WritableLinks = nil
	for _, group := range grouped(links, holdsAnyOf(s.Host.Workspace)) {
		found := &s.found.Owned
		members := slices.DeleteFunc(slices.Clone(links), func(name string) bool { return !controls.Within(name, group) })
		// A few at a time, as the lab copies each file that can be written.
		for some := range slices.Chunk(members, probe.MaxCopied) {
			if open, err := s.allowed(s.rightToChange(), some); err != nil {
				return err
			} else if len(open) > 0 {
				found = &s.found.WritableLinks
				break
			}
		}
		*found = append(*found, group)
	}
	return nil
}

// workspaceViews returns a quick way to the views of very many files, most of which share their folder's.
func (s *sweep) workspaceViews() func(name string) []view {
	mounts := s.Controls.Mounts
	// A path has other views than its folder only where it is mounted, or mounted over.
	distinct := map[string]bool{s.Host.Workspace: true}
	for _, mount := range mounts.List {
		distinct[mount.Source] = true
		if above := mounts.HostPath(path.Dir(mount.Path)); above != "" {
			distinct[path.Join(above, path.Base(mount.Path))] = true
		}
	}
	known := map[string][]view{}
	return func(name string) []view {
		for !distinct[name] && name != "/" {
			name = path.Dir(name)
		}
		views, ok := known[name]
		if !ok {
			for _, inside := range mounts.Showing(name) {
				mount, _ := mounts.At(inside)
				views = append(views, view{path: inside, writable: mount.WritesThrough()})
			}
			known[name] = views
		}
		return views
	}
}
