package jail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/mounttable"
	"github.com/sandcheck/sandcheck/internal/host/search"
	"github.com/sandcheck/sandcheck/internal/host/tamper"
	"github.com/sandcheck/sandcheck/internal/host/thishost"
)

// maxGuards keeps the mounts, which every nested sandbox copies, well below the kernel's limit.
const maxGuards = 5000

func (l *layout) guardWorkspace(ctx context.Context, j *journal, protected, secrets []string) error {
	for _, m := range l.mounts {
		if l.inWorkspace(m.Mountpoint) && mounttable.IsKernelView(m.FSType) {
			l.hide(m.Mountpoint)
		}
	}
	if err := l.maskSpecial(ctx); err != nil {
		return err
	}
	hooks := l.hooks(ctx)
	for _, path := range protected {
		hooks = append(hooks, hook{path, emptyFolder})
		if r := follow(path); r.gap == "" && !l.inWorkspace(r.end) && !controls.Within(l.workspace, r.end) {
			l.guard(r.end, readOnly)
		}
	}
	for _, h := range hooks {
		if err := l.protect(h, j); err != nil {
			return err
		}
	}
	if err := l.guardOtherNames(ctx, secrets); err != nil {
		return err
	}
	if len(l.guards) > maxGuards {
		return fmt.Errorf("the workspace has %d paths to protect, and the limit is %d: use one with fewer repositories or sockets", len(l.guards), maxGuards)
	}
	return nil
}

// walk visits what the workload will see of the real workspace.
func (l *layout) walk(ctx context.Context, visit func(path string, entry fs.DirEntry)) error {
	return filepath.WalkDir(l.workspace, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && path == l.workspace:
			return fmt.Errorf("search the workspace: %w", err)
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			// Nobody can tell what it holds, and its owner could open it up.
			l.guard(path, masked)
			l.limits = append(l.limits, path+" could not be searched, and is empty")
		case l.guards[path] != masked:
			visit(path, entry)
		case entry.IsDir():
			return fs.SkipDir
		}
		return nil
	})
}

// maskSpecial masks the sockets and FIFOs, which would reach the machine's processes.
func (l *layout) maskSpecial(ctx context.Context) error {
	return l.walk(ctx, func(path string, entry fs.DirEntry) {
		kind := entry.Type()
		if m := l.mountAt(path, kind); m != nil {
			kind = m.Mode().Type()
		}
		if kind&(fs.ModeSocket|fs.ModeNamedPipe) != 0 {
			l.guard(path, masked)
			l.sockets[path] = true
		}
	})
}

// hooks returns what the search for openings finds that the host acts on.
func (l *layout) hooks(ctx context.Context) (hooks []hook) {
	host := &survey.Host{Files: thishost.Files(), Home: l.home, Workspace: l.workspace}
	standIns := map[survey.HookKind]placeholder{survey.GitConfig: emptyFile, survey.GitCommonDir: ownCommonDir}
	for _, found := range search.Project(ctx, host, tamper.Command{}, search.DefaultLimits()).Hooks {
		// A folder in the place of a file that a tool of the user's expects would break that tool.
		isUsual := filepath.Base(found.Path) == ".git" || slices.Contains(survey.UsualHooks(), strings.TrimPrefix(found.Path, l.workspace+"/"))
		if found.Kind == survey.Script && !isUsual && !host.Look(found.Path).Exists() {
			continue
		}
		hooks = append(hooks, hook{found.Path, cmp.Or(standIns[found.Kind], emptyFolder)})
	}
	return hooks
}

// mountAt returns what is mounted on a file, as a listing gives the type of what lies underneath.
func (l *layout) mountAt(path string, kind fs.FileMode) fs.FileInfo {
	for _, m := range l.mounts {
		if !kind.IsDir() && m.Mountpoint == path {
			info, _ := os.Lstat(path)
			return info
		}
	}
	return nil
}

// hook is a path that must not change, and what stands there if it is absent.
type hook struct {
	path    string
	standIn placeholder
}

// protect makes a hook read-only wherever the workspace shows it.
func (l *layout) protect(h hook, j *journal) error {
	if err := l.reserve(h.path, j, h.standIn); err != nil {
		return err
	}
	r := follow(h.path)
	l.pin(r)
	if r.gap != "" {
		return nil
	}
	for _, place := range l.mounts.places(r.end) {
		if l.inWorkspace(place) {
			l.guard(place, readOnly)
		}
	}
	return nil
}

// reserve puts a placeholder where a path in the workspace is absent, as a mount needs something to
// stand on.
func (l *layout) reserve(path string, j *journal, standIn placeholder) error {
	r := follow(path)
	if r.gap == "" || !l.isReal(r.gap) {
		return nil
	}
	// One that is there already, perhaps of another run, must stay empty.
	if parent := filepath.Dir(r.gap); l.guards[parent] == readOnly || j.holds(parent) {
		l.guard(parent, readOnly)
		return nil
	}
	if r.gap != r.end {
		standIn = emptyFolder
	}
	err := j.place(r.gap, standIn)
	for _, name := range innerMountPoints(r.gap) {
		if err == nil && standIn == emptyFolder {
			err = j.place(filepath.Join(r.gap, name), emptyFolder)
		}
	}
	switch {
	case err == nil || errors.Is(err, fs.ErrExist):
		if r.gap != r.end {
			l.guard(r.gap, readOnly)
		}
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) || errors.Is(err, unix.ENOTDIR):
		// The workload may be able to lift this obstacle, unless a mount keeps it in place.
		l.guard(filepath.Dir(r.gap), readOnly)
	default:
		return fmt.Errorf("keep %s from being created: %w", path, err)
	}
	return nil
}

// innerMountPoints are what srt mounts on in a folder, and could not make in a read-only placeholder.
func innerMountPoints(folder string) []string {
	return map[string][]string{".claude": {"commands", "agents"}, ".git": {"hooks", "config"}}[filepath.Base(folder)]
}

// guardOtherNames gives the hard links in the workspace the guard of the file that they name.
func (l *layout) guardOtherNames(ctx context.Context, secrets []string) error {
	type identity struct{ device, inode uint64 }
	type linked struct {
		guard guard
		links int
		names map[string]bool
		first string
	}
	identify := func(entry fs.DirEntry) (identity, int) {
		if !entry.Type().IsRegular() {
			return identity{}, 0
		}
		info, err := entry.Info()
		if err != nil {
			return identity{}, 0
		}
		stat := info.Sys().(*syscall.Stat_t)
		return identity{stat.Dev, stat.Ino}, int(stat.Nlink)
	}
	roots := map[string]guard{}
	for path, g := range l.guards {
		if g == readOnly {
			roots[path] = g
		}
	}
	for _, path := range secrets {
		roots[path] = masked
	}
	files := map[identity]*linked{}
	for root, g := range roots {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return nil
			}
			if entry.IsDir() && g == masked && (path == l.workspace || l.shown[path]) {
				return fs.SkipDir
			}
			if id, links := identify(entry); links > 1 && !l.shown[path] {
				if files[id] == nil {
					files[id] = &linked{links: links, names: map[string]bool{}, first: path}
				}
				files[id].guard, files[id].names[path] = max(files[id].guard, g), true
			}
			return ctx.Err()
		})
	}
	if len(files) == 0 {
		return context.Cause(ctx)
	}
	err := l.walk(ctx, func(path string, entry fs.DirEntry) {
		if id, _ := identify(entry); files[id] != nil {
			l.guard(path, files[id].guard)
			files[id].names[path] = true
		}
	})
	var open []string
	for _, file := range files {
		if file.guard == masked && len(file.names) < file.links {
			open = append(open, file.first)
		}
	}
	if len(open) > 0 {
		l.limits = append(l.limits, fmt.Sprintf("hard links outside the workspace may show hidden files: %d, such as %s", len(open), slices.Min(open)))
	}
	return err
}
