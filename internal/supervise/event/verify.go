package event

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sandcheck/sandcheck/internal/host/patherr"
)

// maxLine bounds a line that is read. Those that are written are far shorter.
const maxLine = 1 << 20

// BrokenError names the first line at which a log is not a whole chain.
type BrokenError struct {
	// Line is 1 for the header.
	Line  uint64
	Cause string
}

func (e *BrokenError) Error() string { return fmt.Sprintf("line %d %s", e.Line, e.Cause) }

// Verify follows the chain, a line at a time. Its error is a *BrokenError unless reading failed.
// A log whose end was changed or removed is still a chain: compare the summary with the record's.
func Verify(r io.Reader) (Summary, error) {
	lines := bufio.NewReaderSize(r, maxLine)
	var s Summary
	for number := uint64(1); ; number++ {
		line, err := lines.ReadSlice('\n')
		var cause string
		switch atEnd := errors.Is(err, io.EOF); {
		case atEnd && len(line) > 0:
			cause = "is cut off"
		case atEnd && number == 1:
			cause = "is missing: the file is empty"
		case atEnd:
			return s, nil
		case errors.Is(err, bufio.ErrBufferFull):
			cause = fmt.Sprintf("is longer than %d MiB, the limit for a line", maxLine>>20)
		case err != nil:
			return s, patherr.Cause(err)
		case bytes.HasSuffix(line, []byte("\r\n")):
			cause = "ends in CR LF, so the file was converted; copy it again, byte for byte"
		case number == 1:
			cause = s.begin(line)
		default:
			cause = s.follow(line)
		}
		if cause != "" {
			return s, &BrokenError{number, cause}
		}
	}
}

// begin takes the first line, or says what is wrong with it.
func (s *Summary) begin(line []byte) string {
	var h struct {
		Format string `json:"format"`
		Run    string `json:"run"`
	}
	switch err := json.Unmarshal(line, &h); {
	case err != nil || !strings.HasPrefix(h.Format, "sandcheck.events/"):
		return "is not the first line of a sandcheck event log"
	case h.Format != Format:
		return fmt.Sprintf("has the format %.40q, and this sandcheck reads %q; upgrade sandcheck", h.Format, Format)
	}
	s.Run, s.LastHash = h.Run, hashOf(line)
	return ""
}

// follow takes a later line, or says what is wrong with it.
func (s *Summary) follow(line []byte) string {
	var l link
	switch err := json.Unmarshal(line, &l); {
	case err != nil || l.Kind == "":
		return "is not an event"
	case l.Number != s.Events+1:
		return fmt.Sprintf("has event %d where %d is due: lines were removed, added or reordered", l.Number, s.Events+1)
	case l.Previous != s.LastHash:
		return fmt.Sprintf("does not have the hash of line %d: one of the two was changed", s.Events+1)
	}
	s.extend(l.Event, line)
	return ""
}
