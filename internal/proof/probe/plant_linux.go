package probe

import (
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/journal"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// nodeFiles are the decoys that a probe has made on a cluster's node. Its journal lies there too,
// where the next run finds it if this pod is killed.
type nodeFiles struct{ journal *journal.Journal }

// journalFolders begin with those that outlast a reboot. Some nodes have few that can be written.
func journalFolders() []string {
	return []string{NodeRoot + "/var/tmp", NodeRoot + "/var/lib", NodeRoot + "/tmp", NodeRoot + "/run"}
}

// note refuses any name but a run's own, so that no step can touch a real file.
func (n *nodeFiles) note(name string) (err error) {
	if path.Clean(name) != name || !controls.Within(name, NodeRoot) || !strings.HasPrefix(path.Base(name), token.FilePrefix) {
		return failed("plant", unix.EINVAL)
	}
	if n.journal == nil {
		if n.journal, err = journal.New(journalFolders()); err != nil {
			return failed("journal", err)
		}
	}
	return n.journal.Note(journal.Leftover{Path: name})
}

func (n *nodeFiles) plant(step Step) error {
	if err := n.note(step.Path); err != nil || step.Force == "" {
		return err
	}
	if step.Force == Rebuild {
		if err := n.makeFolder(path.Dir(step.Path)); err != nil && !errors.Is(err, unix.EEXIST) {
			return failed("mkdir", err)
		}
	}
	fd, err := open(unix.AT_FDCWD, step.Path, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), step.Path)
	_, err = file.Write(step.Data)
	err = errors.Join(err, failed("chmod", unix.Fchmod(fd, uint32(step.Number))), file.Close())
	ownLikeFolder(step.Path)
	return err
}

func (n *nodeFiles) makeFolder(folder string) error {
	parent, err := open(unix.AT_FDCWD, path.Dir(folder), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	return n.journal.MakeFolder(parent, folder, 0o700)
}

// plantSocket sets the mode beforehand, as by then the name may be a link to something else.
func (n *nodeFiles) plantSocket(name string, mode uint32, socket int, bind func() error) error {
	if err := errors.Join(n.note(name), failed("chmod", unix.Fchmod(socket, mode))); err != nil {
		return err
	}
	defer unix.Umask(unix.Umask(0))
	if err := bind(); err != nil {
		return err
	}
	ownLikeFolder(name)
	return nil
}

// ownLikeFolder makes a decoy as open to the workload's user as the real files beside it.
func ownLikeFolder(name string) {
	parent, err := open(unix.AT_FDCWD, path.Dir(name), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return
	}
	defer unix.Close(parent)
	made, err := open(parent, path.Base(name), unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	defer unix.Close(made)
	var folder, file unix.Stat_t
	// A workload may have put a second name of a real file in the decoy's place.
	if unix.Fstat(parent, &folder) == nil && unix.Fstat(made, &file) == nil && file.Nlink == 1 {
		_ = unix.Fchownat(made, "", int(folder.Uid), int(folder.Gid), unix.AT_EMPTY_PATH)
	}
}

func (n *nodeFiles) close() error {
	if n.journal == nil {
		return nil
	}
	defer func() { n.journal = nil }()
	return n.journal.Close()
}

func (n *nodeFiles) clear() error {
	err := n.close()
	_, recoverErr := journal.Recover(journalFolders())
	return failed("remove", errors.Join(err, recoverErr))
}
