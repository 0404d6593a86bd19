package jail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/host/mounttable"
	"github.com/sandcheck/sandcheck/internal/host/process"
)

// guard is what a mount does for a path. Each includes those before it.
type guard int

const (
	pinned guard = iota + 1
	readOnly
	masked
)

// layout works out what a jail hides, shows and guards.
type layout struct {
	workspace, home string
	// ownHomes are HOME and the passwd entry's, as they were given.
	ownHomes []string
	journals string
	mounts   mounts

	// shown tells, of the paths outside the workspace that have a rule, whether they are copied.
	shown  map[string]bool
	guards map[string]guard
	// sockets holds the masked paths that hide no content, so may come and go.
	sockets map[string]bool

	hold    lab.Hold
	view    lab.View
	written []string
	limits  []string
}

func newLayout(config Config) (*layout, error) {
	table, err := process.PID(os.Getpid()).Mounts()
	if err != nil {
		return nil, err
	}
	l := &layout{
		workspace: follow(config.Workspace).end, mounts: mounttable.Visible(table),
		shown: map[string]bool{}, guards: map[string]guard{}, sockets: map[string]bool{},
	}
	if home := cmp.Or(config.Home, os.Getenv("HOME")); home != "" {
		l.ownHomes = append(l.ownHomes, home)
	}
	if account, err := user.LookupId(strconv.Itoa(os.Geteuid())); err == nil && account.HomeDir != "" {
		l.ownHomes = append(l.ownHomes, account.HomeDir)
	}
	if len(l.ownHomes) == 0 {
		return nil, errors.New("find the home folder: set HOME")
	}
	l.home = follow(l.ownHomes[0]).end
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		state = filepath.Join(l.home, ".local/state")
	}
	l.journals = filepath.Join(state, "sandcheck/placeholders")
	if !isFolder(l.workspace) {
		return nil, fmt.Errorf("the workspace %s is no folder", config.Workspace)
	}
	for _, home := range l.ownHomes {
		if slices.ContainsFunc(l.mounts.places(follow(home).end), func(place string) bool { return l.holdsWhole(place, home) }) {
			return nil, fmt.Errorf("the workspace %s is or holds the home folder, which must stay hidden: use a project's folder", l.workspace)
		}
	}
	if m := mounttable.Holding(l.mounts, l.workspace); l.workspace == "/" || l.workspace == "/dev/shm" || controls.Within("/etc", l.workspace) || m != nil && mounttable.IsKernelView(m.FSType) {
		return nil, fmt.Errorf("the workspace %s is the system's: use a project's folder", l.workspace)
	}
	return l, nil
}

// holdsWhole reports whether a place in the workspace shows a folder itself, and not just a part.
func (l *layout) holdsWhole(place, folder string) bool {
	here, err := os.Stat(place)
	original, _ := os.Stat(folder)
	return l.inWorkspace(place) && err == nil && os.SameFile(here, original)
}

func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func (l *layout) inWorkspace(path string) bool { return controls.Within(path, l.workspace) }

func (l *layout) isMasked(path string) bool {
	for ; l.inWorkspace(path); path = filepath.Dir(path) {
		if l.guards[path] == masked {
			return true
		}
	}
	return false
}

func (l *layout) isReal(path string) bool { return l.inWorkspace(path) && !l.isMasked(path) }
func (l *layout) hides(path string) bool  { return l.view.Hides(path) || l.isMasked(path) }

func (l *layout) plan(ctx context.Context, config Config, j *journal) error {
	l.hidePrivateFolders(config)
	for _, path := range config.LetIn {
		r := follow(path)
		if r.gap != "" {
			l.limits = append(l.limits, path+" is to be let in, but does not exist")
			continue
		}
		l.show(append(r.links, r.end)...)
		if isFolder(r.end) {
			l.written = append(l.written, r.end)
		}
	}
	for _, path := range config.Decoys {
		l.written = append(l.written, follow(path).end)
	}
	for _, path := range config.Hidden {
		if err := l.reserve(path, j, emptyFile); err != nil {
			return err
		}
	}
	secrets, err := l.hideSecrets(slices.Concat(config.Assets, config.Hidden))
	if err != nil {
		return err
	}
	if l.settleView(); !l.view.Hides(follow(l.journals).end) {
		if _, err := l.hideSecrets([]string{l.journals}); err != nil {
			return err
		}
	}
	if err := l.guardWorkspace(ctx, j, config.ReadOnly, secrets); err != nil {
		return err
	}
	l.settle()
	return nil
}

func (l *layout) hidePrivateFolders(config Config) {
	folders := slices.Concat(l.ownHomes, otherHomes(), []string{"/home", "/root", "/run/user", "/tmp", "/var/tmp"})
	if runtime := cmp.Or(config.RuntimeDir, os.Getenv("XDG_RUNTIME_DIR")); runtime != "" {
		folders = append(folders, runtime)
	}
	links := follow(config.Workspace).links
	for _, folder := range folders {
		if r := follow(folder); r.gap == "" && isFolder(r.end) {
			links = append(links, r.links...)
			for _, place := range l.mounts.places(r.end) {
				l.hide(place)
			}
		}
	}
	l.show(links...)
}

// otherHomes returns the homes of the accounts that belong to people.
func otherHomes() (homes []string) {
	const firstPerson, nobody = 1000, 65534
	accounts, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(accounts)) {
		if fields := strings.Split(line, ":"); len(fields) > 5 && filepath.IsAbs(fields[5]) {
			if uid, _ := strconv.Atoi(fields[2]); uid >= firstPerson && uid != nobody {
				homes = append(homes, fields[5])
			}
		}
	}
	return homes
}

// hideSecrets returns where the paths lead.
func (l *layout) hideSecrets(paths []string) (ends []string, err error) {
	for _, path := range paths {
		r := follow(path)
		if r.end == l.workspace || r.end == "/" || controls.Within(r.end, "/proc") || controls.Within(r.end, "/sys") {
			return nil, fmt.Errorf("%s cannot be hidden, as the workload needs it: name the files in it that matter", path)
		}
		if r.gap != "" && l.inWorkspace(r.end) {
			continue
		}
		l.pin(r)
		ends = append(ends, r.end)
		parts := []string{r.end}
		for _, m := range l.mounts {
			if controls.Within(m.Mountpoint, r.end) && !l.inWorkspace(m.Mountpoint) {
				parts = append(parts, m.Mountpoint)
			}
		}
		for _, part := range parts {
			for _, place := range l.mounts.places(part) {
				l.hide(place)
			}
		}
	}
	return ends, nil
}

func (l *layout) hide(path string) {
	switch {
	case path == "/" || path == l.workspace:
	case l.inWorkspace(path):
		l.guard(path, masked)
	case controls.Within(path, "/dev") && !controls.Within(filepath.Dir(path), "/dev/shm"):
		// The jail has a /dev of its own.
	default:
		l.shown[path] = false
	}
}

func (l *layout) show(paths ...string) {
	for _, path := range paths {
		if !l.inWorkspace(path) && path != "/" {
			l.shown[path] = true
		}
	}
}

// guard also pins the folders above a path, which could otherwise be moved aside with it.
func (l *layout) guard(path string, g guard) {
	if _, err := os.Lstat(path); err != nil {
		return
	}
	l.guards[path] = max(l.guards[path], g)
	for path = filepath.Dir(path); l.inWorkspace(path) && path != l.workspace; path = filepath.Dir(path) {
		l.guards[path] = max(l.guards[path], pinned)
	}
}

// pin keeps a path leading where it does.
func (l *layout) pin(r route) {
	for _, step := range slices.Concat(r.folders, r.links) {
		if l.inWorkspace(step) && step != l.workspace {
			l.guard(step, pinned)
		}
	}
}

func (l *layout) settleView() {
	l.hold = lab.Hold{Workspace: []byte(l.workspace)}
	for _, path := range slices.Sorted(maps.Keys(l.shown)) {
		if l.shown[path] {
			l.hold.Shown = append(l.hold.Shown, path)
		} else {
			l.hold.LeftOut = append(l.hold.LeftOut, path)
		}
	}
	l.view = l.hold.View()
}

// settle turns the rules into the lab's hold.
func (l *layout) settle() {
	l.settleView()
	if l.guards[l.workspace] == readOnly {
		l.limits = append(l.limits, "the whole workspace is read-only: it cannot be written, or is itself a protected folder")
	}
	for _, path := range slices.Sorted(maps.Keys(l.guards)) {
		switch g := l.guards[path]; {
		case l.view.Hides(path) || l.isMasked(filepath.Dir(path)) || !l.inWorkspace(path) && hasOwnCopy(path):
			delete(l.guards, path)
		case g == masked:
			l.hold.Masked = append(l.hold.Masked, path)
		case g == readOnly:
			l.hold.ReadOnly = append(l.hold.ReadOnly, path)
		default:
			l.hold.Pinned = append(l.hold.Pinned, path)
		}
	}
}

// hasOwnCopy reports whether a path lies where the jail starts afresh.
func hasOwnCopy(path string) bool {
	return controls.Within(path, "/dev") || controls.Within(path, "/proc")
}
