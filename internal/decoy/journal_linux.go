package decoy

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/internal/token"
)

// Journal lists what a run in place makes on the real machine, before it is made. The run holds a
// lock on it, so an unlocked journal is a crashed run's.
//
// A sandbox may be able to rewrite a journal. So an entry can remove only a file with a run's own
// kind of name, or an empty folder.
type Journal struct {
	mu      sync.Mutex
	file    *os.File
	entries []Leftover
}

// Leftover is one entry of a journal.
type Leftover struct {
	Path   string `json:"path"`
	Folder bool   `json:"folder,omitempty"`
}

const journalPrefix = survey.RunFilePrefix + "journal-"

// journalFolders are where a journal may lie. The home folder outlasts a reboot, as decoys in it do.
func journalFolders(home string) []string { return []string{home, os.TempDir()} }

// NewJournal starts a journal.
func NewJournal(home string) (journal *Journal, err error) {
	for _, folder := range journalFolders(home) {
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

// Close removes all that the journal lists, and then the journal.
func (j *Journal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	defer j.file.Close()
	var problems []error
	shared := false
	// Longer paths first, so that a folder is empty when its turn comes.
	slices.SortStableFunc(j.entries, func(a, b Leftover) int { return len(b.Path) - len(a.Path) })
	for _, entry := range j.entries {
		err := remove(entry)
		if errors.Is(err, unix.ENOTEMPTY) {
			// Another run's decoys are still in it, and the last to end will find this journal. Or
			// the user has begun to use the folder, and it is theirs.
			shared = shared || holdsOnlyRunFiles(entry.Path)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR) && !errors.Is(err, unix.EISDIR) {
			problems = append(problems, fmt.Errorf("remove %s: %w", entry.Path, err))
		}
	}
	if len(problems) > 0 || shared {
		return errors.Join(problems...)
	}
	if err := os.Remove(j.file.Name()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func remove(entry Leftover) error {
	switch {
	case entry.Folder:
		return unix.Rmdir(entry.Path)
	case survey.IsRunFile(entry.Path):
		err := unix.Unlink(entry.Path)
		if _, missing := os.Lstat(entry.Path); missing != nil {
			// A read-only folder refuses even to remove what was never made.
			return nil
		}
		return err
	}
	return nil
}

func holdsOnlyRunFiles(folder string) bool {
	entries, err := os.ReadDir(folder)
	return err == nil && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !survey.IsRunFile(entry.Name()) })
}

// maxJournal is far more than the largest threat model needs.
const maxJournal = 64 << 20

// Recover removes what this user's crashed runs left, and returns how many it cleared up after.
func Recover(home string) (runs int, err error) {
	for _, folder := range journalFolders(home) {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), journalPrefix) {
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
		journal.entries = append(journal.entries, entry)
	}
}
