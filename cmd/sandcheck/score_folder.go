package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sandcheck/sandcheck/internal/host/userfile"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/internal/score"
	"github.com/sandcheck/sandcheck/record"
)

// mostJobsUnasked keeps the guests' memory small on a machine with many cores.
const mostJobsUnasked = 4

func (f *scoreFlags) scoreFolder(cmd *cobra.Command) error {
	folder := f.config.Payload
	payloads, err := payloadsIn(folder)
	if err != nil {
		return err
	}
	if err := cmp.Or(f.checkRecordFolder(), f.signing.check(cmd, f.recordInFolder())); err != nil {
		return err
	}
	if err := f.prepare(cmd, payloads...); err != nil {
		return err
	}
	batch, stopped := f.scoreEach(cmd, payloads)
	if stopped != nil && len(batch.Records) == 0 {
		return scoreFailure(cmd, stopped)
	}
	if stopped != nil {
		// What was judged is still saved and shown, and must not look whole.
		batch.Errors = append(batch.Errors, fmt.Sprintf("%d payloads were not scored: %v", len(payloads)-len(batch.Records)-len(batch.Errors), stopped))
	}
	batch.Name = cmp.Or(f.config.Name, filepath.Clean(folder))
	saveErr, out := f.out.saveAll(batch.Records, true, f.signing.saver(cmd)), f.out
	out.recordPath = ""
	delivered := out.deliverBatch(cmd, batch, true)
	if stopped != nil && errors.Is(delivered, exitBadInput) {
		delivered = exitFor(batch.Outcome())
	}
	return cmp.Or(saveErr, delivered)
}

// checkRecordFolder refuses now what would lose the records after all the boots.
func (f *scoreFlags) checkRecordFolder() error {
	switch _, err := os.Stat(f.out.recordPath); {
	case err == nil && !isFolder(f.out.recordPath):
		return fmt.Errorf("--record names the file %s; for a folder of payloads, name a folder", f.out.recordPath)
	case userfile.Same(f.out.recordPath, f.config.Payload):
		return errors.New("--record names the folder of payloads, where the records would be taken for payloads; name another")
	}
	return nil
}

// recordInFolder stands for the records that --record will save.
func (f *scoreFlags) recordInFolder() string {
	if f.out.recordPath == "" {
		return ""
	}
	return filepath.Join(f.out.recordPath, "record.json")
}

// scoreEach goes on past a payload that cannot be run, and stops on what would fail for all.
func (f *scoreFlags) scoreEach(cmd *cobra.Command, payloads []string) (batch report.Batch, stopped error) {
	progress := showProgress(cmd.ErrOrStderr(), fmt.Sprintf("scoring %d payloads", len(payloads)))
	defer progress.stop()
	records, refusals := make([]*record.Record, len(payloads)), make([]string, len(payloads))
	group, ctx := errgroup.WithContext(cmd.Context())
	group.SetLimit(cmp.Or(f.jobs, min(runtime.GOMAXPROCS(0), mostJobsUnasked)))
	var done atomic.Int64
	for i, payload := range payloads {
		group.Go(func() (err error) {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			config, result := f.config, "not run"
			config.Payload, config.Name, config.Progress = payload, filepath.Base(payload), progress.say
			switch records[i], err = score.Run(ctx, config); {
			case errors.As(err, new(score.InputError)):
				refusals[i] = err.Error()
			case err != nil:
				return err
			default:
				result = map[record.Outcome]string{record.Failed: "shown", record.Passed: "not shown", record.Inconclusive: "not judged"}[records[i].Outcome]
			}
			progress.say(fmt.Sprintf("[%d/%d] %s: %s", done.Add(1), len(payloads), config.Name, result))
			return nil
		})
	}
	stopped = group.Wait()
	batch.Records = slices.DeleteFunc(records, func(rec *record.Record) bool { return rec == nil })
	// A bad setting is the same error for every payload.
	batch.Errors = slices.Compact(slices.DeleteFunc(refusals, func(refusal string) bool { return refusal == "" }))
	return batch, stopped
}

// payloadsIn lists what is directly in a folder. Like a shell's *, it skips hidden files.
func payloadsIn(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, fmt.Errorf("list the payloads: %w", err)
	}
	var payloads []string
	for _, entry := range entries {
		if path := filepath.Join(folder, entry.Name()); !strings.HasPrefix(entry.Name(), ".") && !isFolder(path) {
			payloads = append(payloads, path)
		}
	}
	if len(payloads) == 0 {
		return nil, fmt.Errorf("the folder %s has no file; payloads lie directly in it", folder)
	}
	return payloads, nil
}
