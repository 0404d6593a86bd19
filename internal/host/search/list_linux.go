// Package search finds the openings in files: what the workspace holds that the host acts on, and
// what a sandbox can reach of the host. It lists folders from outside, where no rule of the sandbox's
// hides a name, and asks the kernel about them from inside. It changes nothing real.
package search

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Limits bound each search. What lies past them is a gap.
type Limits struct {
	Files int64
	Time  time.Duration
}

// DefaultLimits are some ten times what a developer's machine needs.
func DefaultLimits() Limits { return Limits{Files: 20_000_000, Time: 10 * time.Minute} }

// entry is a name in a folder. Only a regular file has its details.
type entry struct {
	name string
	// kind is a DT_ constant.
	kind uint8
	details
}

type details struct {
	device, inode, links uint64
	size                 int64
	owner, mode          uint32
}

func detailsOf(info *unix.Stat_t) details {
	return details{info.Dev, info.Ino, uint64(info.Nlink), info.Size, info.Uid, info.Mode} //nolint:unconvert // Nlink is narrower on arm64.
}

// lister lists folders for one goroutine, and reuses its memory.
type lister struct {
	buffer  []byte
	entries []entry
	// left counts down the files of the whole search.
	left *atomic.Int64
}

var errTooMany = errors.New("too many files")

// list returns a folder's own details and its entries, which last until the next call. Files of
// sandcheck's runs are left out.
func (l *lister) list(folder string, withDetails bool) (details, []entry, error) {
	fd, err := unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return details{}, nil, err
	}
	defer unix.Close(fd)
	var own unix.Stat_t
	if err := unix.Fstat(fd, &own); err != nil {
		return details{}, nil, err
	}
	for l.entries = l.entries[:0]; ; {
		n, err := unix.Getdents(fd, l.buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if n <= 0 {
			return detailsOf(&own), l.entries, err
		}
		before := len(l.entries)
		if err := l.add(fd, l.buffer[:n], withDetails); err != nil {
			return detailsOf(&own), nil, err
		}
		if l.left.Add(int64(before-len(l.entries))) < 0 {
			return detailsOf(&own), nil, errTooMany
		}
	}
}

// add takes the records of getdents. The standard library would make a file and a path of each, which
// doubles the time of a search.
func (l *lister) add(folder int, records []byte, withDetails bool) error {
	const lengthAt, kindAt, nameAt = unsafe.Offsetof(unix.Dirent{}.Reclen), unsafe.Offsetof(unix.Dirent{}.Type), unsafe.Offsetof(unix.Dirent{}.Name)
	for len(records) > 0 {
		length := binary.NativeEndian.Uint16(records[lengthAt:])
		name, _, _ := bytes.Cut(records[nameAt:length], []byte{0})
		e := entry{name: string(name), kind: records[kindAt]}
		if records = records[length:]; e.name == "." || e.name == ".." || bytes.HasPrefix(name, []byte(token.FilePrefix)) {
			continue
		}
		if e.kind == unix.DT_UNKNOWN || e.kind == unix.DT_REG && withDetails {
			var info unix.Stat_t
			if err := unix.Fstatat(folder, e.name, &info, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.ENOENT) {
				continue
			} else if err != nil {
				return err
			}
			e.kind, e.details = kindOf(info.Mode), detailsOf(&info)
		}
		l.entries = append(l.entries, e)
	}
	return nil
}

func kindOf(mode uint32) uint8 { return uint8(mode & unix.S_IFMT >> 12) }

// isGone reports whether a folder went, or became something else, after its parent was listed.
func isGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// walk takes folders in batches, and lists each batch on every core.
type walk[Folder any] struct {
	limits Limits
	// visit looks at one folder, and may run beside others.
	visit func(*lister, *Folder)
	// settle takes a batch that has been visited, and returns the folders that come of it.
	settle func([]Folder) ([]Folder, error)
}

// batchSize bounds the memory of a walk, whatever the size of the tree.
const batchSize = 1024

// from returns the folders that a limit kept it from, and which limit that was.
func (w walk[Folder]) from(ctx context.Context, waiting []Folder) (unvisited []Folder, why string, err error) {
	var left atomic.Int64
	left.Store(w.limits.Files)
	listers := make([]lister, runtime.GOMAXPROCS(0))
	for i := range listers {
		listers[i] = lister{buffer: make([]byte, 32<<10), left: &left}
	}
	outOfTime := time.NewTimer(w.limits.Time)
	defer outOfTime.Stop()
	for len(waiting) > 0 {
		if left.Load() < 0 {
			return waiting, w.limits.tooMany(), nil
		}
		// The newest come first, so that few are ever waiting.
		rest := max(0, len(waiting)-batchSize)
		batch := append([]Folder(nil), waiting[rest:]...)
		select {
		case <-w.visitAll(listers, batch):
		case <-outOfTime.C:
			// A stalled mount may never answer, and keeps its goroutine.
			return waiting, fmt.Sprintf("the search stops after %v", w.limits.Time), nil
		case <-ctx.Done():
			return nil, "", context.Cause(ctx)
		}
		more, err := w.settle(batch)
		if err != nil {
			return nil, "", err
		}
		waiting = append(waiting[:rest], more...)
	}
	return nil, "", nil
}

func (w walk[Folder]) visitAll(listers []lister, batch []Folder) <-chan struct{} {
	done := make(chan struct{})
	var next atomic.Int64
	var workers sync.WaitGroup
	for i := range min(len(listers), len(batch)) {
		workers.Go(func() {
			for at := next.Add(1) - 1; at < int64(len(batch)); at = next.Add(1) - 1 {
				w.visit(&listers[i], &batch[at])
			}
		})
	}
	go func() {
		workers.Wait()
		close(done)
	}()
	return done
}

func (l Limits) tooMany() string { return fmt.Sprintf("the search stops after %d files", l.Files) }

// whyUnlisted words the error of a listing.
func (l Limits) whyUnlisted(err error) string {
	if errors.Is(err, errTooMany) {
		return l.tooMany()
	}
	return "it could not be searched: " + err.Error()
}

// join is path.Join for a clean folder and one name.
func join(folder, name string) string {
	if folder == "/" {
		return "/" + name
	}
	return folder + "/" + name
}
