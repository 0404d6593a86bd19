package report

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/record"
)

// Batch is what one command found out about any number of sandboxes.
type Batch struct {
	// Name says what was asked for, and stays the same when a sandbox comes or goes.
	Name    string
	Records []*record.Record
	// Errors are about the inputs that gave no record. A report must not look whole without them.
	Errors []string
	// Fleet marks the records of pods, which people are shown grouped by fingerprint.
	Fleet bool
	// Skipped say what was matched and rightly left out.
	Skipped []string
}

// Outcome is the worst of the records'. With an error it is no pass.
func (b Batch) Outcome() record.Outcome {
	switch {
	case b.count(record.Failed) > 0:
		return record.Failed
	case b.count(record.Passed) < len(b.Records), len(b.Records) == 0, len(b.Errors) > 0:
		return record.Inconclusive
	}
	return record.Passed
}

// WriteBatch writes one document on all the records, or a line for each in JSON.
func (f Format) WriteBatch(w io.Writer, b Batch, s Style) error {
	switch {
	case f == AsJSON:
		return writeLines(w, b.Records)
	case f == AsSARIF:
		return writeSARIF(w, b)
	case b.isSingle():
		return f.Write(w, b.Records[0], s)
	case f == AsText:
		return batchText(w, b, s)
	case f == AsMarkdown:
		return batchMarkdown(w, b, s)
	case f == AsHTML:
		return batchHTML(w, b)
	case f == AsJUnit:
		return writeJUnit(w, b)
	}
	return f.Check()
}

func batchOf(r *record.Record) Batch { return Batch{Name: r.Name, Records: []*record.Record{r}} }

func (b Batch) isSingle() bool { return len(b.Records) == 1 && len(b.Errors) == 0 && !b.Fleet }

func (b Batch) isPartial() bool {
	return slices.ContainsFunc(b.Records, func(r *record.Record) bool { return r.Partial })
}

func (b Batch) count(outcome record.Outcome) (count int) {
	for _, r := range b.Records {
		if r.Conclude() == outcome {
			count++
		}
	}
	return count
}

func (b Batch) title() string {
	if b.isSingle() {
		return reportTitle(b.Records[0])
	}
	return "sandcheck" + prefixed(": ", b.Name)
}

func (b Batch) outcomeTitle() string {
	return strings.ToUpper(string(b.Outcome())) + textIf(b.isPartial(), " (partial)")
}

// tally reads like "3 sandboxes: 1 failed, 2 passed".
func (b Batch) tally() string {
	outcomes := mapped([]record.Outcome{record.Failed, record.Inconclusive, record.Passed}, func(outcome record.Outcome) string {
		count := b.count(outcome)
		return textIf(count > 0, fmt.Sprintf("%d %s", count, outcome))
	})
	if b.Fleet {
		return counted(len(b.Records), "pod", "pods") + prefixed(": ", joined(", ", outcomes...)) + textIf(len(b.Errors) > 0, "; something is missing")
	}
	one, many := "sandbox", "sandboxes"
	if len(b.Records) > 0 && b.Records[0].Kind == record.KindScore {
		one, many = "payload", "payloads"
	}
	return counted(len(b.Records), one, many) + prefixed(": ", joined(", ", outcomes...)) +
		textIf(len(b.Errors) > 0, "; "+counted(len(b.Errors), "input", "inputs")+" could not be read")
}

func (b Batch) statement() string {
	wasRun := slices.ContainsFunc(b.Records, func(r *record.Record) bool { return r.Kind != record.KindInspect })
	return joined(" ", textIf(!wasRun && !b.Fleet, nothingWasRun),
		"Each outcome speaks only for what was tested, in that configuration, on that date.",
		textIf(b.Fleet && len(b.Records) > 1, "Every pod was checked for itself, and those with the same fingerprint and verdicts are grouped."),
		textIf(b.isPartial(), "A partial record cannot approve a run."))
}

func counted[N int | uint64](count N, singular, plural string) string {
	return fmt.Sprintf("%d %s", count, cmp.Or(textIf(count == 1, singular), plural))
}

// sharedScope returns the entries that all the records have alike, which are then said only once.
func (b Batch) sharedScope() (shared []entry) {
	for i, r := range b.Records {
		if scope := fullScope(r); i == 0 {
			shared = scope
		} else {
			shared = without(shared, without(shared, scope))
		}
	}
	return shared
}

func without(entries, others []entry) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool {
		return len(e.values) == 0 ||
			slices.ContainsFunc(others, func(other entry) bool { return e.label == other.label && slices.Equal(e.values, other.values) })
	})
}

// onEveryCore maps records in parallel, and keeps their order.
func onEveryCore[T any](records []*record.Record, convert func(*record.Record) T) []T {
	converted, cores := make([]T, len(records)), runtime.GOMAXPROCS(0)
	var group sync.WaitGroup
	for first := range min(cores, len(records)) {
		group.Go(func() {
			for i := first; i < len(records); i += cores {
				converted[i] = convert(records[i])
			}
		})
	}
	group.Wait()
	return converted
}

// writeEach holds only some of the rendered records in memory at a time.
func writeEach(w io.Writer, records []*record.Record, render func(*record.Record) (string, error)) error {
	const atOnce = 128
	type rendered struct {
		text string
		err  error
	}
	for chunk := range slices.Chunk(records, atOnce) {
		for _, part := range onEveryCore(chunk, func(r *record.Record) (part rendered) {
			part.text, part.err = render(r)
			return part
		}) {
			if err := cmp.Or(part.err, writeWhole(w, part.text)); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeLines(w io.Writer, records []*record.Record) error {
	return writeEach(w, records, func(r *record.Record) (string, error) {
		var line strings.Builder
		err := r.EncodeLine(&line)
		return line.String(), err
	})
}
