package supervise

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/host/userfile"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/record"
)

// VerifyLog follows the chain of a record's log, which is at given unless that is empty. It describes a log
// that is the record's, or else the problems. It returns an error only for bad input.
func VerifyLog(rec *record.Record, recordPath, given string) (description, problems []string, err error) {
	s := rec.Supervision
	if s == nil || s.Log == nil {
		if given != "" {
			return nil, nil, fmt.Errorf("--log is given, but %s names no event log; only supervise and drill keep one", recordPath)
		}
		return nil, nil, nil
	}
	places := []string{given}
	if given == "" {
		places = placesOfLog(recordPath, s.Log.Path)
	}
	var found []foundLog
	for _, path := range places {
		log, err := examineLog(path, s)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, nil, fmt.Errorf("read the event log %s: %w", path, err)
		}
		if found = append(found, log); log.problem == "" {
			break
		}
	}
	if len(found) == 0 {
		return nil, []string{"its event log is missing: there is no " + strings.Join(places, " and no ") + "; name the log with --log FILE"}, nil
	}
	first, last := found[0], found[len(found)-1]
	whole := fmt.Sprintf("%s: the chain is whole and is this record's; events: %d, dropped: %d", last.path, s.Log.Events, s.Log.Dropped)
	switch {
	case first.problem == "":
		return []string{whole}, nil, nil
	case last.problem != "":
		return nil, []string{"the log " + first.path + " " + first.problem}, nil
	case first.run != "" && first.run != last.run:
		// Logs in different folders often have one name.
		return []string{whole, first.path + ", beside the record, is another run's"}, nil, nil
	default:
		// A good copy elsewhere does not vouch for the one that a reader would open.
		return nil, []string{"the log " + first.path + " " + first.problem, "the log " + last.path + " does match; to verify with it, give --log"}, nil
	}
}

// placesOfLog has the record's own folder first, as the two files travel together.
func placesOfLog(recordPath, logPath string) []string {
	places := []string{filepath.Join(filepath.Dir(recordPath), filepath.Base(logPath)), logPath}
	if userfile.Same(places[0], places[1]) {
		return places[:1]
	}
	return slices.Compact(places)
}

// foundLog is a file that may be a record's log.
type foundLog struct {
	path string
	// run is empty unless the file is a whole chain.
	run string
	// problem ends a sentence about the file, and is empty if that is the record's log.
	problem string
}

func examineLog(path string, s *record.Supervision) (foundLog, error) {
	// The path may come from the record, which is untrusted, and a pipe or a terminal would never answer.
	if info, err := os.Stat(path); err != nil {
		return foundLog{}, errors.Unwrap(err)
	} else if !info.Mode().IsRegular() {
		return foundLog{path: path, problem: "is not a regular file"}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return foundLog{}, errors.Unwrap(err)
	}
	defer file.Close()
	summary, err := event.Verify(file)
	if broken, ok := errors.AsType[*event.BrokenError](err); ok {
		return foundLog{path: path, problem: "is broken: " + broken.Error()}, nil
	}
	return foundLog{path, summary.Run, differenceFromRecord(summary, s)}, err
}

func differenceFromRecord(got event.Summary, s *record.Supervision) string {
	switch want := s.Log; {
	case got.Events < want.Events:
		return fmt.Sprintf("ends at line %d, and the record says %d: its end was removed, or it is another run's", got.Events+1, want.Events+1)
	case got.Events > want.Events:
		return fmt.Sprintf("goes on past line %d, where the record says that it ends: lines were added, or it is another run's", want.Events+1)
	case got.LastHash != want.LastHash:
		return fmt.Sprintf("does not end in the record's hash: line %d was changed, or it is another run's", got.Events+1)
	case got.Dropped != want.Dropped:
		return fmt.Sprintf("counts %d dropped events, and the record %d", got.Dropped, want.Dropped)
	case got.Violations > s.ViolationCount:
		return fmt.Sprintf("has more violations than the record counts: %d against %d", got.Violations, s.ViolationCount)
	}
	return ""
}
