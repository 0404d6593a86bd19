package tamper

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
)

// Reach is the part of the host that a workload may write.
type Reach struct {
	host   *survey.Host
	mounts *controls.Mounts
	// asUser says that the user's own rights bound the workload's.
	asUser bool
}

// ReachOf returns the workspace, less what is mounted read-only within it, and every host path that
// the sandbox mounts for writing.
func ReachOf(host *survey.Host, sandbox *controls.Controls) *Reach {
	id := sandbox.Identity
	return &Reach{host: host, mounts: sandbox.Mounts, asUser: id != nil && id.HostUID != nil && int(*id.HostUID) == host.UID}
}

// Unseen returns the writable mounts that do not say which host files they show.
func (r *Reach) Unseen() []string {
	var paths []string
	for _, mount := range r.list() {
		if mount.Opaque && mount.Source == "" && mount.WritesThrough() {
			paths = append(paths, mount.Path)
		}
	}
	return paths
}

func (r *Reach) list() []controls.Mount {
	if r.mounts == nil {
		return nil
	}
	return r.mounts.List
}

func (r *Reach) inWorkspace(name string) bool { return r.host.InWorkspace(r.host.Look(name).Path) }

// covers reports whether a path without links is open to writing, as far as mounts decide.
func (r *Reach) covers(name string) bool {
	guarded := false
	for _, inside := range r.mounts.Showing(name) {
		mount, _ := r.mounts.At(inside)
		if mount.WritesThrough() {
			return true
		}
		guarded = guarded || mount.Source != r.host.Workspace && r.host.InWorkspace(mount.Source)
	}
	return r.host.InWorkspace(name) && !guarded
}

func (r *Reach) permits(name string) bool {
	return !r.asUser || r.host.InWorkspace(name) || r.host.Look(name).Writable
}

func (r *Reach) mayWrite(name string) bool { return r.covers(name) && r.permits(name) }

// maxLinks is the kernel's own bound.
const maxLinks = 40

// WayToChange says how the workload could change what lies at an absolute path, or "" if it could
// not. It walks the path as the kernel does, since any link or folder on the way may be swapped.
func (r *Reach) WayToChange(name string) string {
	at, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0 && links <= maxLinks; {
		part := rest[0]
		next := path.Join(at, part)
		if rest = rest[1:]; part == "" || part == "." || part == ".." {
			at = next
			continue
		}
		_, err := os.Lstat(next)
		switch open := r.mayWrite(at) && r.covers(next); {
		case open && err != nil:
			return "create " + next
		case open:
			return "replace " + next
		case err != nil && r.host.InWorkspace(path.Join(next, path.Join(rest...))):
			return "create " + name
		case err != nil:
			return ""
		}
		target, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		if links++; path.IsAbs(target) {
			at = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	switch info, err := os.Stat(at); {
	case err != nil || !info.IsDir() && !info.Mode().IsRegular():
		return ""
	case r.mayWrite(at) && info.IsDir():
		return "put files in " + at
	case r.mayWrite(at):
		return "write " + at
	case hasOtherNames(info) && r.permits(at):
		return r.wayByHardLink(info)
	}
	return ""
}

// maxSearched bounds the search for a file's other names.
const maxSearched = 500_000

func (r *Reach) wayByHardLink(file fs.FileInfo) (way string) {
	roots := []string{r.host.Workspace}
	for _, mount := range r.list() {
		if mount.Source != "" && mount.WritesThrough() && !slices.Contains(roots, mount.Source) {
			roots = append(roots, mount.Source)
		}
	}
	searched := 0
	for _, root := range roots {
		_ = filepath.WalkDir(root, func(name string, _ fs.DirEntry, _ error) error {
			info, err := os.Lstat(name)
			switch searched++; {
			case way != "":
				return fs.SkipAll
			case err != nil:
			case info.IsDir() && !onSameDevice(info, file):
				return fs.SkipDir
			case os.SameFile(info, file) && r.covers(name):
				way = "write its hard link " + name
			case searched > maxSearched:
				way = "have a hard link to it in " + root + ", which is too large to search"
			}
			return nil
		})
	}
	return way
}

func isRegular(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.Mode().IsRegular()
}
