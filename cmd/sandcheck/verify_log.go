package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/event"
	"github.com/sandcheck/sandcheck/record"
)

// checkLog follows the chain of the record's log, which is at given unless that is empty. It returns
// an error only for bad input.
func (v *verification) checkLog(given string) error {
	if v.record == nil {
		return nil
	}
	s := v.record.Supervision
	if s == nil || s.Log == nil {
		if given != "" {
			return fmt.Errorf("--log is given, but %s names no event log; only supervise and drill keep one", v.path)
		}
		return nil
	}
	places := []string{given}
	if given == "" {
		places = placesOfLog(v.path, s.Log.Path)
	}
	var problems []string
	for _, path := range places {
		problem, err := problemWithLog(path, s)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return fmt.Errorf("read the event log %s: %w", path, err)
		case problem == "" && len(problems) == 0:
			v.log = fmt.Sprintf("%s: the chain is whole and is this record's; events: %d, dropped: %d", path, s.Log.Events, s.Log.Dropped)
			return nil
		case problem == "":
			// A good copy elsewhere does not vouch for the one that a reader would open.
			problems = append(problems, "the log "+path+" does match; to verify with it, give --log")
		case len(problems) == 0:
			problems = append(problems, "the log "+path+" "+problem)
		}
	}
	if len(problems) == 0 {
		problems = []string{"its event log is missing: there is no " + strings.Join(places, " and no ") + "; name the log with --log FILE"}
	}
	v.problems = append(v.problems, problems...)
	return nil
}

// placesOfLog has the record's own folder first, as the two files travel together.
func placesOfLog(recordPath, logPath string) []string {
	places := []string{filepath.Join(filepath.Dir(recordPath), filepath.Base(logPath)), logPath}
	if isSameFile(places[0], places[1]) {
		return places[:1]
	}
	return slices.Compact(places)
}

// problemWithLog ends a sentence about the file, and is empty if that is the record's log.
func problemWithLog(path string, s *record.Supervision) (string, error) {
	// The path may come from the record, which is untrusted, and a pipe or a terminal would never answer.
	if info, err := os.Stat(path); err != nil {
		return "", errors.Unwrap(err)
	} else if !info.Mode().IsRegular() {
		return "is not a regular file", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer file.Close()
	got, err := event.Verify(file)
	if broken, ok := errors.AsType[*event.BrokenError](err); ok {
		return "is broken: " + broken.Error(), nil
	}
	switch want := s.Log; {
	case err != nil:
		return "", err
	case got.Events < want.Events:
		return fmt.Sprintf("ends at line %d, and the record says %d: its end was removed, or it is another run's", got.Events+1, want.Events+1), nil
	case got.Events > want.Events:
		return fmt.Sprintf("goes on past line %d, where the record says that it ends: lines were added, or it is another run's", want.Events+1), nil
	case got.LastHash != want.LastHash:
		return fmt.Sprintf("does not end in the record's hash: line %d was changed, or it is another run's", got.Events+1), nil
	case got.Dropped != want.Dropped:
		return fmt.Sprintf("counts %d dropped events, and the record %d", got.Dropped, want.Dropped), nil
	case got.Violations > s.ViolationCount:
		return fmt.Sprintf("has more violations than the record counts: %d against %d", got.Violations, s.ViolationCount), nil
	}
	return "", nil
}
