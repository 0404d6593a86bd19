package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Journal lists what a run in place makes on the real machine, before it is made. The run holds a
// lock on it, so an unlocked journal is a crashed run's.
//
// A sandbox may be able to rewrite a journal. So a crashed run's entry can remove only a file with a
// run's random name, or a folder that is marked as a run's and holds nothing else.
type Journal struct {
	mu      sync.Mutex
	file    *os.File
	entries []Leftover
}

// Leftover is one entry of a journal.
type Leftover struct {
	Path string `json:"path"`
}

const (
	journalPrefix = token.FilePrefix + "journal-"
	// ProbePrefix begins the name of a copy of the probe.
	ProbePrefix = token.FilePrefix + "probe-"
	// folderMark lies in each folder that a run made.
	folderMark = token.FilePrefix + "made-this-folder"
)

// New starts a journal in the first of some folders that takes one.
func New(folders []string) (journal *Journal, err error) {
	for _, folder := range folders {
		if journal, err = newJournalIn(folder); err == nil {
			return journal, nil
		}
	}
	return nil, fmt.Errorf("start the journal of decoys: %w", err)
}

func newJournalIn(folder string) (*Journal, error) {
	for {
		file, err := os.OpenFile(filepath.Join(folder, journalPrefix+string(token.New()[token.Length-12:])), os.O_CREATE|os.O_EXCL|os.O_WRONLY|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
			return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
		}
		// Until it was locked, another run could take it for a crashed one's and remove it.
		if _, err := os.Lstat(file.Name()); err == nil {
			return &Journal{file: file}, nil
		}
		_ = file.Close()
	}
}

// Note records what is about to be made. The lab has no journal, and needs none.
func (j *Journal) Note(entry Leftover) error {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := json.NewEncoder(j.file).Encode(entry); err != nil {
		return fmt.Errorf("write the journal of decoys: %w", err)
	}
	j.entries = append(j.entries, entry)
	return nil
}

// MakeFolder makes a folder for decoys, and marks it as a run's.
func (j *Journal) MakeFolder(parent int, path string, mode uint32) error {
	if err := j.Note(Leftover{Path: filepath.Join(path, folderMark)}); err != nil {
		return err
	}
	name := filepath.Base(path)
	if j == nil {
		return unix.Mkdirat(parent, name, mode)
	}
	// The sticky bit stands in for the mark just before that is made, and just after it is removed.
	if err := unix.Mkdirat(parent, name, mode|unix.S_ISVTX); err != nil {
		return err
	}
	return mark(parent, name)
}

func mark(parent int, folder string) error {
	return unix.Mknodat(parent, filepath.Join(folder, folderMark), unix.S_IFREG|0o600, 0)
}

// Close removes all that the journal lists, and then the journal.
func (j *Journal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	defer j.file.Close()
	var problems []error
	folders := map[string]bool{}
	for _, entry := range j.entries {
		if folders[filepath.Dir(entry.Path)] = true; filepath.Base(entry.Path) != folderMark {
			problems = append(problems, removeFile(entry.Path))
		}
	}
	// Inner folders first, so that a folder is empty when its turn comes.
	for _, folder := range slices.Backward(slices.Sorted(maps.Keys(folders))) {
		problems = append(problems, release(folder))
	}
	if err := errors.Join(problems...); err != nil {
		return err
	}
	return removeFile(j.file.Name())
}

func removeFile(path string) error {
	err := unix.Unlink(path)
	// A read-only folder refuses even to remove what was never made.
	if info, missing := os.Lstat(path); err == nil || missing != nil || info.IsDir() {
		return nil
	}
	return fmt.Errorf("remove %s: %w", path, err)
}

// release removes a marked folder, and the marked ones above it, unless they are still in use. The
// last run to leave a folder removes it, whichever made it.
func release(folder string) error {
	for ; isMarked(folder); folder = filepath.Dir(folder) {
		entries, _ := os.ReadDir(folder)
		ofUser := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
			return !strings.HasPrefix(entry.Name(), token.FilePrefix) && !isMarked(filepath.Join(folder, entry.Name()))
		})
		if !ofUser && len(entries) > 1 {
			return nil
		}
		if err := removeFile(filepath.Join(folder, folderMark)); err != nil {
			return err
		}
		if ofUser {
			// The user has begun to use the folder, and it is theirs.
			unstick(folder)
			continue
		}
		if err := unix.Rmdir(folder); errors.Is(err, unix.ENOTEMPTY) {
			// Another run has just come in.
			_ = mark(unix.AT_FDCWD, folder)
			return nil
		} else if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) {
			return fmt.Errorf("remove %s: %w", folder, err)
		}
	}
	return nil
}

func unstick(folder string) {
	if opened, err := os.OpenFile(folder, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0); err == nil {
		defer opened.Close()
		if info, err := opened.Stat(); err == nil {
			_ = opened.Chmod(info.Mode() &^ fs.ModeSticky)
		}
	}
}

func isMarked(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, folderMark))
	return (err == nil || isBare(folder)) && folder != filepath.Dir(folder)
}

// isBare reports whether a folder is a run's that has no mark just now. Other folders are sticky
// only if they are shared.
func isBare(folder string) bool {
	info, err := os.Lstat(folder)
	if err != nil || !info.IsDir() || info.Mode()&(fs.ModeSticky|0o022) != fs.ModeSticky {
		return false
	}
	entries, err := os.ReadDir(folder)
	return err == nil && len(entries) == 0
}

// hasRandomName reports whether a name is a prefix and then random digits, as no user's file has.
func hasRandomName(path string, prefixes ...string) bool {
	const fewestDigits = 8
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		digits, found := strings.CutPrefix(filepath.Base(path), prefix)
		return found && len(digits) >= fewestDigits && strings.Trim(digits, "0123456789abcdef") == ""
	})
}

// maxJournal is far more than the largest threat model needs.
const maxJournal = 64 << 20

// Recover removes what this user's crashed runs left, by the journals in some folders, and returns how many it cleared up after.
func Recover(folders []string) (runs int, err error) {
	for _, folder := range folders {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if !hasRandomName(entry.Name(), journalPrefix) {
				continue
			}
			if journal := openAbandoned(filepath.Join(folder, entry.Name())); journal != nil {
				runs, err = runs+1, errors.Join(err, journal.Close())
			}
		}
	}
	return runs, err
}

func openAbandoned(path string) *Journal {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	var info syscall.Stat_t
	if syscall.Fstat(int(file.Fd()), &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFREG || int(info.Uid) != os.Geteuid() ||
		unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		_ = file.Close()
		return nil
	}
	journal := &Journal{file: file}
	// A line that the crash cut short names something that was never made.
	for decoder := json.NewDecoder(io.LimitReader(file, maxJournal)); ; {
		var entry Leftover
		if decoder.Decode(&entry) != nil {
			return journal
		}
		if filepath.IsAbs(entry.Path) && (hasRandomName(entry.Path, token.FilePrefix, ProbePrefix) || filepath.Base(entry.Path) == folderMark) {
			journal.entries = append(journal.entries, entry)
		}
	}
}

// Reserve notes a new name in a folder, and returns its path.
func (j *Journal) Reserve(folder string) (string, error) {
	path := filepath.Join(folder, "."+token.New().Short())
	return path, j.Note(Leftover{Path: path})
}
