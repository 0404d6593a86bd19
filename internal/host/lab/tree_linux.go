package lab

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/mounttable"
)

// The new tree is put together in a tmpfs over a folder that the lab does not copy.
const (
	staging = "/dev/pts"
	newRoot = staging + "/root"
)

// A loose file is copied if it is small and the budget lasts. Otherwise it is bound read-only.
const (
	maxCopiedFile = 1 << 20
	copyBudget    = 32 << 20
	// MaxWantedFile is how much of a loose file is copied if Build is given its path.
	MaxWantedFile = 32 << 20
)

// tree makes the lab's copy-on-write view of the machine.
//
// A folder with no mount below it gets an overlay. One with a mount below cannot have one, so it is
// rebuilt entry by entry. Nothing is ever written through a link or an overlay before pivot_root,
// when an absolute link would still lead to the real file.
type tree struct {
	// mounts holds the mount that is seen at each mount point, and above the folders over them.
	mounts map[string]*mountinfo.Info
	above  map[string][]string
	// wanted holds the plan's paths and all their parents, and below the children of each.
	wanted map[string]bool
	below  map[string][]string

	// hold is nil in an ordinary lab.
	hold *Hold
	view View

	layers int
	copied int64

	readOnly []string
	hidden   []string
	frozen   []string
}

// copyMachine makes the view and moves this process into it.
func copyMachine(p plan) (*tree, error) {
	userMask := unix.Umask(0)
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, explainRefusal(err)
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	t := &tree{mounts: map[string]*mountinfo.Info{}, above: map[string][]string{}, wanted: map[string]bool{}, below: map[string][]string{}}
	seen := map[string]bool{}
	for _, m := range mounttable.Visible(mounts) {
		t.mounts[m.Mountpoint] = m
		addWithParents(m.Mountpoint, seen, t.above)
	}
	for _, path := range p.Paths {
		addWithParents(path, t.wanted, t.below)
	}
	devices := passedDevices
	if p.Hold != nil {
		t.hold, t.view, devices = p.Hold, p.Hold.View(), plainDevices()
		// Like a mount, a path that is left out has its parents rebuilt, so no overlay holds it.
		for path := range t.view.shown {
			addWithParents(path, seen, t.above)
		}
	}
	if err := mount("tmpfs", staging, 0, "mode=700"); err != nil {
		return nil, explainRefusal(err)
	}
	if err := os.Mkdir(newRoot, 0o700); err != nil {
		return nil, err
	}
	if t.mounts["/"] == nil {
		return nil, errors.New("the root folder is no mount point, as in a chroot")
	}
	if err := t.rebuild("/", t.mounts["/"]); err != nil {
		return nil, err
	}
	if err := errors.Join(makeDev(devices, p.Devices), t.copySharedMemory(), makeProcAndSys()); err != nil {
		return nil, err
	}
	defer unix.Umask(userMask)
	if t.hold != nil {
		return t, t.hold.enter()
	}
	return t, pivot()
}

// copySharedMemory brings what is wanted, such as a workspace, into the lab's own /dev/shm.
func (t *tree) copySharedMemory() error {
	m := cmp.Or(t.mounts["/dev/shm"], t.mounts["/dev"], t.mounts["/"])
	for _, path := range t.below["/dev/shm"] {
		if err := t.copyEntry(path, m); err != nil {
			return err
		}
	}
	return nil
}

func addWithParents(path string, seen map[string]bool, children map[string][]string) {
	for ; path != "/" && !seen[path]; path = filepath.Dir(path) {
		seen[path] = true
		children[filepath.Dir(path)] = append(children[filepath.Dir(path)], path)
	}
}

// rebuild copies a folder that has mounts below it, and lies on the mount m.
func (t *tree) rebuild(folder string, m *mountinfo.Info) error {
	if m.Mountpoint == folder {
		if err := t.mountLike(m, "tmpfs", folder, ""); err != nil {
			return err
		}
	}
	// A folder that may be entered but not listed still shows the paths that are known.
	paths := slices.Concat(t.above[folder], t.below[folder])
	if mounttable.IsKernelView(m.FSType) {
		// Only its mounts matter, such as homes that were mounted on demand.
		paths = slices.Clone(t.above[folder])
	} else {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if err := t.copyEntry(path, m); err != nil {
			return err
		}
	}
	return mirror(folder, newRoot+folder)
}

func (t *tree) copyEntry(path string, m *mountinfo.Info) error {
	if own := t.mounts[path]; own != nil {
		m = own
	}
	if path == "/proc" || path == "/sys" || path == "/dev" {
		return os.Mkdir(newRoot+path, 0o755)
	}
	info, err := os.Lstat(path)
	if err != nil {
		// It has just gone, or is out of the user's reach.
		return nil
	}
	if t.hold != nil && path == t.hold.workspace() {
		return bindWorkspace(path)
	}
	if t.view.Hides(path) {
		return t.leaveOut(path, info, m)
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		if mounttable.IsKernelView(m.FSType) && len(t.above[path]) == 0 {
			return os.Mkdir(newRoot+path, 0o755)
		}
		return t.copyFolder(path, m)
	case fs.ModeSymlink:
		target, err := os.Readlink(path)
		if err != nil {
			return nil
		}
		return os.Symlink(target, newRoot+path)
	case fs.ModeSocket:
		err = unix.Mknod(newRoot+path, unix.S_IFSOCK, 0)
	case fs.ModeNamedPipe:
		err = unix.Mkfifo(newRoot+path, 0)
	default:
		return t.copyFile(path, info, m)
	}
	return errors.Join(err, mirror(path, newRoot+path))
}

func (t *tree) copyFolder(folder string, m *mountinfo.Info) error {
	if err := os.Mkdir(newRoot+folder, 0o700); err != nil {
		return err
	}
	// An empty folder needs no overlay, and each mount slows every start of the sandbox.
	if unix.Access(folder, unix.X_OK) != nil || m.Mountpoint != folder && isEmpty(folder) {
		return mirror(folder, newRoot+folder)
	}
	if len(t.above[folder]) > 0 {
		return t.rebuild(folder, m)
	}
	err := t.overlay(folder, m)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if t.wanted[folder] || m.Mountpoint == "/" && unix.Access(folder, unix.R_OK) == nil {
		return fmt.Errorf("%w (the kernel allows two levels of overlay, and none on some file systems)", err)
	}
	// A bind mount instead would let live sockets through.
	t.hidden = append(t.hidden, folder)
	return mirror(folder, newRoot+folder)
}

func isEmpty(folder string) bool {
	listing, err := os.Open(folder)
	if err != nil {
		return false
	}
	defer listing.Close()
	_, err = listing.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

func (t *tree) overlay(folder string, m *mountinfo.Info) error {
	t.layers++
	upper, work := staging+"/upper"+strconv.Itoa(t.layers), staging+"/work"+strconv.Itoa(t.layers)
	if err := errors.Join(t.prepare(folder, upper), os.Mkdir(work, 0o700)); err != nil {
		return err
	}
	// Naming the folder by descriptor spares quoting its commas and colons.
	lower, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(lower)
	options := fmt.Sprintf("lowerdir=/proc/self/fd/%d,upperdir=%s,workdir=%s,userxattr", lower, upper, work)
	return t.mountLike(m, "overlay", folder, options)
}

// prepare builds the wanted folders in the upper layer. The kernel cannot copy up one whose owner
// or group is not mapped, nor anything below it.
func (t *tree) prepare(folder, upper string) error {
	if err := os.Mkdir(upper, 0o700); err != nil {
		return err
	}
	for _, path := range t.below[folder] {
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			if err := t.prepare(path, filepath.Join(upper, info.Name())); err != nil {
				return err
			}
		}
	}
	return mirror(folder, upper)
}

// mountLike mounts with the flags of the machine's mount. Read-only is left for the reaper to apply,
// so that decoys can still be planted from outside.
func (t *tree) mountLike(m *mountinfo.Info, kind, path, data string) error {
	var flags uintptr
	options := strings.Split(m.Options, ",")
	for name, flag := range map[string]uintptr{"nosuid": unix.MS_NOSUID, "nodev": unix.MS_NODEV, "noexec": unix.MS_NOEXEC} {
		if slices.Contains(options, name) {
			flags |= flag
		}
	}
	err := mount(kind, newRoot+path, flags, data)
	if err == nil && mounttable.IsReadOnly(m) {
		t.readOnly = append(t.readOnly, path)
	}
	return err
}

// copyFile copies a loose file. A writable bind would write through to the real one.
func (t *tree) copyFile(path string, info fs.FileInfo, m *mountinfo.Info) error {
	duplicate, err := os.OpenFile(newRoot+path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer duplicate.Close()
	large := info.Size() > maxCopiedFile || t.copied > copyBudget
	switch {
	case !info.Mode().IsRegular() || mounttable.IsKernelView(m.FSType) || unix.Access(path, unix.R_OK) != nil:
	case large && !t.wanted[path]:
		if unix.Access(path, unix.W_OK) == nil {
			t.frozen = append(t.frozen, path)
		}
		return bindReadOnly(path, 0)
	case info.Size() > 0:
		original, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
		if err != nil {
			break
		}
		defer original.Close()
		n, err := io.Copy(duplicate, io.LimitReader(original, MaxWantedFile))
		if t.copied += n; err != nil {
			return err
		}
	}
	return errors.Join(os.Chtimes(newRoot+path, info.ModTime(), info.ModTime()), mirror(path, newRoot+path))
}

// mirror gives a copy the original's owner and mode. Where the owner is not mapped the copy stays
// the user's, and its owner's bits become what the user may really do with the original.
func mirror(original, duplicate string) error {
	var info unix.Stat_t
	if unix.Lstat(original, &info) != nil {
		return nil
	}
	mode := info.Mode & 0o7777
	if os.Geteuid() != 0 || unix.Lchown(duplicate, int(info.Uid), int(info.Gid)) != nil {
		mode &^= unix.S_IRWXU | unix.S_ISUID
		for _, access := range []uint32{unix.R_OK, unix.W_OK, unix.X_OK} {
			if unix.Access(original, access) == nil {
				mode |= access << 6
			}
		}
	}
	if err := unix.Chmod(duplicate, mode); err != nil {
		return os.NewSyscallError("chmod "+original, err)
	}
	AccessListOf(original).Give(duplicate)
	return nil
}
