package decoy

import (
	"os"

	"github.com/sandcheck/sandcheck/internal/proof/journal"
)

// Journal lists the decoys that a run in place makes on this machine.
type Journal = journal.Journal

// journalFolders are where a journal may lie. The home folder outlasts a reboot, as decoys in it do.
func journalFolders(home string) []string { return []string{home, os.TempDir()} }

// NewJournal starts a journal.
func NewJournal(home string) (*Journal, error) { return journal.New(journalFolders(home)) }

// Recover removes what this user's crashed runs left, and returns how many it cleared up after.
func Recover(home string) (runs int, err error) { return journal.Recover(journalFolders(home)) }
