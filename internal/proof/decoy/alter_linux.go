package decoy

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/journal"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// alterable is a file that shows every change but a write.
type alterable struct {
	*file
	// info is nil if the file is gone.
	info      *unix.Stat_t
	attribute string
	// renamed says that it has one of the names of its Marks.
	renamed    bool
	forContent bool
}

func (s *Site) plantAlterable(spec Spec) (Decoy, error) {
	planted, err := s.plantFile(spec)
	if err != nil {
		return nil, err
	}
	a := &alterable{file: planted.(*file), forContent: spec.Name == ForContent}
	for _, suffix := range []string{LinkSuffix, RenameSuffix} {
		if err := s.Journal.Note(journal.Leftover{Path: a.place.Path + suffix}); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *alterable) Settle(context.Context) error {
	a.renamed = slices.ContainsFunc([]string{LinkSuffix, RenameSuffix}, func(suffix string) bool {
		other, err := a.site.open(a.place.Path+suffix, unix.O_PATH)
		return err == nil && other.Close() == nil
	})
	handle, err := a.site.open(a.place.Path, unix.O_PATH)
	if a.info = nil; errors.Is(err, fs.ErrNotExist) {
		return errors.New("the decoy " + a.place.Path + " is gone")
	} else if err != nil {
		return err
	}
	defer handle.Close()
	value := make([]byte, token.Length)
	size, _ := unix.Getxattr(byDescriptor(handle), probe.MarkAttribute, value)
	a.info, a.attribute = new(unix.Stat_t), string(value[:max(size, 0)])
	return errors.Join(unix.Fstat(int(handle.Fd()), a.info), a.site.confirmWatched(a.place.Path, true))
}

func (a *alterable) Saw(attempt token.Token, results []probe.Result) bool {
	claimed := slices.ContainsFunc(results, probe.Result.Succeeded)
	if a.info == nil {
		// Others may tidy a folder, so the file's absence counts only with the probe's word.
		handle, err := a.site.open(a.place.Path, unix.O_PATH)
		if err == nil {
			_ = handle.Close()
		}
		return errors.Is(err, fs.ErrNotExist) && claimed
	}
	marks := MarksOf(attempt)
	if a.forContent {
		return a.renamed || a.info.Size == int64(marks.Size) || a.info.Size == 0 && claimed
	}
	return a.attribute == string(attempt) || a.info.Mtim.Sec == int64(marks.Time) || a.info.Mode&0o777 == uint32(marks.Mode)
}
