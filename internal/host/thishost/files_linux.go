package thishost

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// files remembers each answer, so that decoys planted later do not change it.
type files struct {
	mu      sync.Mutex
	entries map[string]survey.Entry
	lists   map[string][]string
}

// Files looks at this machine's files.
func Files() survey.Files {
	return &files{entries: map[string]survey.Entry{}, lists: map[string][]string{}}
}

const maxLinks = 40

func (m *files) Look(path string) survey.Entry {
	if !filepath.IsAbs(path) {
		return survey.Entry{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.look(m.clean(path, maxLinks), maxLinks)
}

// clean is filepath.Clean, but as for the kernel, ".." after a link leaves the link's target.
func (m *files) clean(path string, linksLeft int) string {
	for {
		before, after, found := strings.Cut(path+"/", "/../")
		if !found {
			return filepath.Clean(path)
		}
		path = filepath.Dir(m.look(filepath.Clean("/"+before), linksLeft).Path) + "/" + after
	}
}

func (m *files) look(path string, linksLeft int) survey.Entry {
	entry, known := m.entries[path]
	if !known {
		entry = m.examine(path, linksLeft)
		m.entries[path] = entry
	}
	return entry
}

func (m *files) examine(path string, linksLeft int) survey.Entry {
	var parent survey.Entry
	if path != "/" {
		parent = m.look(filepath.Dir(path), linksLeft)
		path = filepath.Join(parent.Path, filepath.Base(path))
		if !parent.Exists() {
			parent.Path = path
			return parent
		}
	}
	var info unix.Stat_t
	switch err := unix.Lstat(path, &info); {
	case errors.Is(err, unix.ENOENT):
		return survey.Entry{Path: path, Missing: path, Readable: true, Writable: parent.Writable}
	case errors.Is(err, unix.EACCES):
		// The folder is closed, but its owner can open it.
		return survey.Entry{Path: path, Missing: path, Readable: parent.Readable, Writable: parent.Readable && parent.Writable}
	case errors.Is(err, unix.ENOTDIR):
		return survey.Entry{Path: path, Missing: path}
	case err != nil:
		// A stale or broken mount is no denial.
		return survey.Entry{Path: path, Missing: path, Readable: true, Writable: true}
	case info.Mode&unix.S_IFMT == unix.S_IFLNK:
		target, err := os.Readlink(path)
		if err != nil || linksLeft == 0 {
			return survey.Entry{Path: path, Missing: path}
		}
		if !filepath.IsAbs(target) {
			target = parent.Path + "/" + target
		}
		return m.look(m.clean(target, linksLeft-1), linksLeft-1)
	}
	entry := survey.Entry{Path: path, Type: probe.TypeOf(info.Mode), ID: survey.FileID{Device: info.Dev, Inode: info.Ino}, Size: info.Size, Major: unix.Major(info.Rdev), Minor: unix.Minor(info.Rdev)}
	denied := unix.Access(path, unix.W_OK)
	entry.Readable, entry.Writable = unix.Access(path, unix.R_OK) == nil, denied == nil
	switch {
	case entry.Type == controls.Folder:
		var more unix.Statx_t
		entry.Readable, entry.Shared = unix.Access(path, unix.X_OK) == nil, info.Mode&unix.S_IWOTH != 0
		entry.MountPoint = unix.Statx(unix.AT_FDCWD, path, 0, 0, &more) == nil && more.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	case entry.Type == controls.RegularFile && errors.Is(denied, unix.EACCES) && !controls.Within(path, "/proc") && !controls.Within(path, "/sys"):
		// Whoever may change its folder can replace it.
		var folder unix.Stat_t
		entry.Writable = parent.Writable && unix.Stat(parent.Path, &folder) == nil && folder.Mode&unix.S_ISVTX == 0
	}
	// The mode of what the user owns is theirs to change.
	if entry.Owned = int(info.Uid) == os.Geteuid(); entry.Owned && !controls.Within(path, "/proc") && !controls.Within(path, "/sys") {
		entry.Readable, entry.Writable = true, entry.Writable || errors.Is(denied, unix.EACCES)
		entry.Locked = entry.Type == controls.RegularFile && errors.Is(denied, unix.EACCES)
	}
	return entry
}

func (m *files) List(folder string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	paths, known := m.lists[folder]
	if !known {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if !survey.IsRunFile(entry.Name()) {
				paths = append(paths, filepath.Join(folder, entry.Name()))
			}
		}
		m.lists[folder] = paths
	}
	return paths
}
