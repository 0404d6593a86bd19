package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sandcheck/sandcheck/record"
)

// Findings are what came of a fleet.
type Findings struct {
	// Records has at most one for each pod.
	Records []*record.Record
	Skipped []Skipped
	// Gaps say what is missing. With any, the fleet has not passed.
	Gaps []string
}

// Check checks pods, so many at once, and hands over each record as it is ready, one at a time. It stops only
// when ctx ends or deliver fails, and drops the records of checks that were cut short by that.
func Check(ctx context.Context, pods []Pod, atOnce int, check func(context.Context, Pod) *record.Record, deliver func(Pod, *record.Record) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	var delivering sync.Mutex
	for _, pod := range pods {
		group.Go(func() error {
			if err := working.Err(); err != nil {
				return err
			}
			rec := check(working, pod)
			delivering.Lock()
			defer delivering.Unlock()
			if err := working.Err(); err != nil {
				return err
			}
			return deliver(pod, rec)
		})
	}
	return group.Wait()
}

// Tally keeps count of which pods of a selection have their record.
type Tally struct {
	Selection
	Records map[Pod]*record.Record
}

// NewTally returns a tally with no record yet.
func NewTally(s Selection) Tally { return Tally{s, map[Pod]*record.Record{}} }

// Add takes in a tally. The cause, if any, is why it may not be whole.
func (f *Findings) Add(t Tally, cause string) {
	var missing []string
	for _, pod := range t.Pods {
		if rec := t.Records[pod]; rec != nil {
			f.Records = append(f.Records, rec)
		} else {
			missing = append(missing, pod.String())
		}
	}
	slices.SortStableFunc(f.Records, func(a, b *record.Record) int { return strings.Compare(a.Name, b.Name) })
	f.Skipped = append(f.Skipped, t.Skipped...)
	if len(missing) > 0 {
		cause = strings.TrimPrefix(cause+"; no record of "+some(missing), "; ")
	}
	if cause != "" {
		f.Gaps = append(f.Gaps, cause)
	}
}

func some(names []string) string {
	const shown = 10
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
