package jail

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/search"
)

// placeholder is a kind of thing that stands where a protected path is absent.
type placeholder byte

const (
	// emptyFolder is the usual kind: git neither shows nor commits one.
	emptyFolder placeholder = 'd'
	emptyFile   placeholder = 'f'
	// ownCommonDir points a repository at itself, as git stops at a commondir that it cannot read.
	ownCommonDir placeholder = 'c'
)

func (p placeholder) content() string {
	if p == ownCommonDir {
		return ".\n"
	}
	return ""
}

// journal lists a workspace's placeholders before they are made. The runs in a workspace share a lock
// on it, and whoever next finds it unlocked removes them: the last of those runs or, after a crash,
// any later one.
type journal struct{ file *os.File }

func openJournal(folder, workspace string) (*journal, error) {
	left, _ := os.ReadDir(folder)
	for _, entry := range left {
		if file, err := os.Open(filepath.Join(folder, entry.Name())); err == nil {
			// What cannot be removed stays listed, and is no reason to refuse this run.
			_ = (&journal{file}).close()
		}
	}
	path := fmt.Sprintf("%s/%x", folder, sha256.Sum256([]byte(workspace)))
	for {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return nil, err
		}
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		var info unix.Stat_t
		if err := errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_SH), unix.Fstat(int(file.Fd()), &info)); err != nil {
			return nil, errors.Join(err, file.Close())
		}
		if info.Nlink > 0 {
			return &journal{file}, nil
		}
		_ = file.Close()
	}
}

// entries are each a kind and a path.
func (j *journal) entries() []string {
	text, _ := io.ReadAll(io.NewSectionReader(j.file, 0, math.MaxInt64))
	entries := strings.Split(string(text), "\x00")
	// What follows the last terminator was cut short, so was never made.
	return entries[:len(entries)-1]
}

func (j *journal) holds(folder string) bool {
	return slices.Contains(j.entries(), string(emptyFolder)+folder)
}

func (j *journal) place(path string, kind placeholder) error {
	if _, err := j.file.WriteString(string(kind) + path + "\x00"); err != nil {
		return err
	}
	if kind == emptyFolder {
		return os.Mkdir(path, 0o755)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(kind.content())
	return errors.Join(err, file.Close())
}

func (j *journal) close() error {
	defer j.file.Close()
	// Letting go first means that of two runs that end together, one gets the lock.
	_ = unix.Flock(int(j.file.Fd()), unix.LOCK_UN)
	var info unix.Stat_t
	if unix.Flock(int(j.file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil || unix.Fstat(int(j.file.Fd()), &info) != nil || info.Nlink == 0 {
		return nil
	}
	var errs []error
	for _, entry := range slices.Backward(j.entries()) {
		if len(entry) > 1 {
			errs = append(errs, removePlaceholder(entry[1:], placeholder(entry[0])))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("remove the workspace's placeholders: %w", err)
	}
	return os.Remove(j.file.Name())
}

// removePlaceholder leaves one that somebody has since put to use.
func removePlaceholder(path string, kind placeholder) error {
	info, err := os.Lstat(path)
	if err != nil || follow(path).end != path {
		return nil
	}
	unused := info.IsDir()
	if kind != emptyFolder {
		unused = info.Mode().IsRegular() && (info.Size() == 0 || kind == ownCommonDir && search.ReadSmall(path)+"\n" == kind.content())
	}
	if !unused {
		return nil
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
