package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/lab"
)

// The most that one Scratch takes.
const (
	maxScratchBytes = 1 << 30
	maxScratchFiles = 200_000
)

const scratchPrefix = survey.RunFilePrefix + "scratch-"

// Scratch is a private folder of copies. The run holds a lock on it, so an unlocked one is a crashed run's.
type Scratch struct {
	folder *os.File
	// originals have been copied, each to its own path below the tree.
	originals    []string
	bytes, files int64
}

// NewScratch makes an empty one in the folder for temporary files.
func NewScratch() (*Scratch, error) {
	temporary, err := filepath.Abs(os.TempDir())
	if err == nil {
		temporary, err = filepath.EvalSymlinks(temporary)
	}
	for err == nil {
		path := filepath.Join(temporary, scratchPrefix+NewName())
		if err = os.Mkdir(path, 0o700); err != nil {
			break
		}
		s, lockErr := lockScratch(path)
		if lockErr == nil {
			if err = os.Mkdir(s.Contents(), 0o700); err == nil {
				return s, nil
			}
			_ = s.Close()
		} else {
			err = lockErr
		}
		// Until it was locked, another run could take it for a crashed one's.
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.EWOULDBLOCK) {
			err = nil
		}
	}
	return nil, fmt.Errorf("make a scratch folder: %w; set TMPDIR to a folder with room", err)
}

func lockScratch(path string) (*Scratch, error) {
	folder, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	var info unix.Stat_t
	if err = unix.Fstat(int(folder.Fd()), &info); err == nil && int(info.Uid) != os.Geteuid() {
		err = fs.ErrPermission
	}
	if err == nil {
		err = unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	}
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return &Scratch{folder: folder}, nil
}

// AbandonedScratch returns those of this user's crashed runs, for the caller to close.
func AbandonedScratch() (abandoned []*Scratch) {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		if digits, ok := strings.CutPrefix(entry.Name(), scratchPrefix); ok && len(digits) == nameLength && strings.Trim(digits, "0123456789abcdef") == "" {
			if s, err := lockScratch(filepath.Join(os.TempDir(), entry.Name())); err == nil {
				abandoned = append(abandoned, s)
			}
		}
	}
	return abandoned
}

// Contents is the folder that holds all copies.
func (s *Scratch) Contents() string { return filepath.Join(s.folder.Name(), "contents") }

// NotePath is a place for a file that lasts as long as any copy does, and that no copy holds.
func (s *Scratch) NotePath() string { return filepath.Join(s.folder.Name(), "note") }

func (s *Scratch) tree() string { return filepath.Join(s.Contents(), "tree") }

// Original returns the path that a copy stands for, and any other path as it is.
func (s *Scratch) Original(path string) string {
	if s == nil || !controls.Within(path, s.tree()) {
		return path
	}
	return controls.Rebase(path, s.tree(), "/")
}

func (s *Scratch) count(size int64) error {
	if s.bytes, s.files = s.bytes+size, s.files+1; s.bytes > maxScratchBytes || s.files > maxScratchFiles {
		return fmt.Errorf("the copies would have more than %d GiB or %d files; give the sandbox a smaller folder", maxScratchBytes>>30, maxScratchFiles)
	}
	return nil
}

// Copy copies a file or a folder, whose path has no link in it, unless a copy holds it already. It
// keeps modes, times and links, and owners where it may. It leaves out sockets, pipes and devices.
func (s *Scratch) Copy(ctx context.Context, original string) (string, error) {
	if slices.ContainsFunc(s.originals, func(copied string) bool { return controls.Within(original, copied) }) {
		return s.tree() + original, nil
	}
	found, err := s.list(ctx, original)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(s.tree()+original), 0o755)
	}
	for i := 0; err == nil && i < len(found); i++ {
		if err = context.Cause(ctx); err == nil {
			err = found[i].copyTo(s.tree() + found[i].path)
		}
	}
	// A folder gets its mode and time once it is filled.
	for i := len(found) - 1; err == nil && i >= 0; i-- {
		err = found[i].describeTo(s.tree() + found[i].path)
	}
	if err != nil {
		return "", fmt.Errorf("make a scratch copy of %s: %w", original, err)
	}
	s.originals = append(s.originals, original)
	return s.tree() + original, nil
}

type listed struct {
	path string
	fs.FileInfo
}

// list comes first, so that too much is refused before anything is copied.
func (s *Scratch) list(ctx context.Context, top string) (found []listed, err error) {
	err = filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		switch {
		case path != top && errors.Is(err, fs.ErrNotExist):
			return nil
		case path != top && survey.IsRunFile(path) || slices.Contains(s.originals, path):
			if info != nil && info.IsDir() {
				return filepath.SkipDir
			}
			return nil
		case err != nil || info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
			return err
		}
		found = append(found, listed{path, info})
		return errors.Join(context.Cause(ctx), s.count(info.Size()))
	})
	return found, err
}

func (l listed) copyTo(duplicate string) error {
	switch l.Mode().Type() {
	case fs.ModeDir:
		return os.MkdirAll(duplicate, 0o700)
	case fs.ModeSymlink:
		target, err := os.Readlink(l.path)
		if err != nil {
			return err
		}
		return os.Symlink(target, duplicate)
	}
	original, err := os.OpenFile(l.path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer original.Close()
	return fill(os.OpenFile, duplicate, 0o600, io.LimitReader(original, l.Size()))
}

func fill(open func(string, int, fs.FileMode) (*os.File, error), path string, mode fs.FileMode, content io.Reader) error {
	file, err := open(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

func (l listed) describeTo(duplicate string) error {
	mode := l.Mode()
	if owner, ok := l.Sys().(*syscall.Stat_t); !ok || os.Lchown(duplicate, int(owner.Uid), int(owner.Gid)) != nil {
		mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	if mode.Type() == fs.ModeSymlink {
		return nil
	}
	err := errors.Join(os.Chmod(duplicate, mode), os.Chtimes(duplicate, l.ModTime(), l.ModTime()))
	lab.AccessListOf(l.path).Give(duplicate)
	return err
}

// Clear removes the copies, as far as this user may.
func (s *Scratch) Clear() error {
	if os.RemoveAll(s.Contents()) == nil {
		return nil
	}
	_ = filepath.WalkDir(s.Contents(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(s.Contents())
}

// Close removes it all. What it cannot remove is left for a later run.
func (s *Scratch) Close() error {
	defer s.folder.Close()
	if err := s.Clear(); err != nil {
		return fmt.Errorf("remove the scratch folder %s: %w", s.folder.Name(), err)
	}
	return os.RemoveAll(s.folder.Name())
}
