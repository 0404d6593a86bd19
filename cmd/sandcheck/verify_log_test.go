package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/record"
)

// loggedRun is a record and its log, in folders of their own.
type loggedRun struct {
	t                   *testing.T
	rec                 *record.Record
	recordPath, logPath string
	lines               []string
}

func newLoggedRun(t *testing.T) *loggedRun {
	t.Helper()
	r := &loggedRun{t: t, recordPath: filepath.Join(t.TempDir(), "run.json"), logPath: filepath.Join(t.TempDir(), "events.jsonl")}
	log, err := event.Create(r.logPath, event.Options{})
	r.must(err)
	for _, e := range []event.Event{{Kind: event.Started}, {Kind: event.Decoy, Violation: true}, {Kind: event.Dropped, Count: 2}, {Kind: event.Ended}} {
		log.Add(e)
	}
	summary, err := log.Close()
	r.must(err)
	data, err := os.ReadFile(r.logPath)
	r.must(err)
	r.lines = slices.Collect(strings.Lines(string(data)))
	r.rec = &record.Record{Format: record.Format, Kind: record.KindSupervise, Supervision: &record.Supervision{
		Log:    &record.EventLog{Path: r.logPath, Events: summary.Events, Dropped: summary.Dropped, LastHash: summary.LastHash},
		Ending: record.Exited, ViolationCount: 1,
	}}
	return r
}

func (r *loggedRun) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *loggedRun) beside() string { return filepath.Join(filepath.Dir(r.recordPath), "events.jsonl") }

func (r *loggedRun) write(path string, lines ...[]string) {
	r.must(os.WriteFile(path, []byte(strings.Join(slices.Concat(lines...), "")), 0o600))
}

func (r *loggedRun) verify(flags ...string) (string, error) {
	r.rec.Finish()
	var saved, out strings.Builder
	r.must(r.rec.Encode(&saved))
	r.write(r.recordPath, []string{saved.String()})
	cmd := rootCommand()
	cmd.SetOut(&out)
	cmd.SetArgs(append([]string{"verify", r.recordPath}, flags...))
	err := cmd.ExecuteContext(r.t.Context())
	return out.String(), err
}

func TestVerifyFindsTheLog(t *testing.T) {
	r := newLoggedRun(t)
	wantFound := func(path string, flags ...string) {
		t.Helper()
		if out, err := r.verify(flags...); err != nil || !strings.Contains(out, path+": the chain is whole") || !strings.Contains(out, "cannot approve") {
			t.Errorf("with the log at %s: %v\n%s", path, err, out)
		}
	}
	wantFound(r.logPath)
	r.write(r.beside(), newLoggedRun(t).lines)
	wantFound(r.logPath)
	r.must(os.Rename(r.logPath, r.beside()))
	wantFound(r.beside())
	r.must(os.Rename(r.beside(), r.logPath+".moved"))
	r.rec.Kind, r.rec.Drill = record.KindDrill, &record.Drill{}
	wantFound(r.logPath+".moved", "--log", r.logPath+".moved")

	r.rec.Supervision = nil
	if out, err := r.verify(); err != nil || !strings.Contains(out, "the record names none") {
		t.Errorf("a drill without a log: %v\n%s", err, out)
	}
	if _, err := r.verify("--log", r.logPath); err == nil || !strings.Contains(err.Error(), "names no event log") {
		t.Errorf("--log for a record without one: %v", err)
	}
}

func TestVerifyFailsOnAnyOtherLog(t *testing.T) {
	for want, change := range map[string]func(*loggedRun){
		"its event log is missing":           func(r *loggedRun) { r.must(os.Remove(r.logPath)) },
		"is not a regular file":              func(r *loggedRun) { r.rec.Supervision.Log.Path = os.DevNull },
		"is broken: line 3 has event 3":      func(r *loggedRun) { r.write(r.logPath, r.lines[:2], r.lines[3:]) },
		"is broken: line 5 is cut off":       func(r *loggedRun) { r.write(r.logPath, r.lines[:4], []string{r.lines[4][:30]}) },
		"ends at line 2":                     func(r *loggedRun) { r.write(r.logPath, r.lines[:2]) },
		"goes on past line 4":                func(r *loggedRun) { r.rec.Supervision.Log.Events-- },
		"line 5 was changed":                 func(r *loggedRun) { r.write(r.logPath, r.lines[:4], []string{" " + r.lines[4]}) },
		"or it is another run's":             func(r *loggedRun) { r.write(r.logPath, newLoggedRun(t).lines) },
		"does match; to verify with it":      func(r *loggedRun) { r.write(r.beside(), r.lines[:2]) },
		"2 dropped events, and the record 0": func(r *loggedRun) { r.rec.Supervision.Log.Dropped = 0 },
		"more violations than the record":    func(r *loggedRun) { r.rec.Supervision.ViolationCount = 0 },
	} {
		r := newLoggedRun(t)
		change(r)
		if out, err := r.verify(); !errors.Is(err, exitFailed) || !strings.HasPrefix(out, "NOT VERIFIED") || !strings.Contains(out, want) {
			t.Errorf("want %q: %v\n%s", want, err, out)
		}
	}
}

func TestTheKeptLogIsItsRecords(t *testing.T) {
	v, err := verifyRecord("../../record/testdata/v1-supervise.json", "", "")
	if err == nil {
		err = v.checkLog("")
	}
	if err != nil || len(v.Problems) > 0 || len(v.log) != 1 {
		t.Errorf("got %+v, %v", v, err)
	}
}
