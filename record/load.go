package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandcheck/sandcheck/internal/host/userfile"
)

// maxSize bounds a record's file.
const maxSize = 64 << 20

const howToMake = "sandcheck writes one with --record or --format json"

// Load reads a record from a file. See Decode.
func Load(path string) (r *Record, err error) {
	data, err := userfile.Read(path, maxSize>>20)
	if err == nil {
		r, err = Decode(data)
	}
	if err != nil {
		return nil, fmt.Errorf("read the record %s: %w", path, err)
	}
	return r, nil
}

// Decode parses a record of up to 64 MiB, in UTF-8 or, with a byte order mark, UTF-16. It ignores
// fields that it does not know. It does not check that the outcome follows from the results.
func Decode(data []byte) (*Record, error) {
	data, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	return parse(data)
}

func decodeText(data []byte) ([]byte, error) {
	if len(data) > maxSize {
		return nil, fmt.Errorf("it is larger than %d MiB, the limit for a record", maxSize>>20)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("decode its text: %w", err)
	}
	return data, nil
}

func parse(data []byte) (*Record, error) {
	var r Record
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, diagnose(err, data)
	}
	if err := cmp.Or(checkFormat(r.Format), r.validate()); err != nil {
		return nil, err
	}
	return &r, nil
}

// diagnose finds the first thing to say about data that did not decode.
func diagnose(cause error, data []byte) error {
	// The format comes first: a newer one may have changed any other field.
	var head struct {
		Format string `json:"format"`
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	err := decoder.Decode(&head)
	if _, foreign := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !foreign {
		return explain(err, data)
	}
	if err := checkFormat(head.Format); err != nil {
		return err
	}
	if rest := bytes.TrimSpace(data[decoder.InputOffset():]); len(rest) > 0 {
		return fmt.Errorf("more data follows the record, which ends on line %d; keep one record in a file",
			lineAt(data, decoder.InputOffset()))
	}
	return explain(cause, data)
}

func explain(err error, data []byte) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not JSON: line %d: %w; %s", lineAt(data, syntax.Offset), err, howToMake)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("line %d: the field %.80q cannot be a JSON %.40s", lineAt(data, wrong.Offset), wrong.Field, wrong.Value)
	}
	switch {
	case errors.Is(err, io.EOF):
		return errors.New("it is empty; " + howToMake)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("it is cut off at line %d; copy it again, or repeat the run", lineAt(data, int64(len(data))))
	}
	return fmt.Errorf("a field has a bad value: %.200q", err.Error())
}

func lineAt(data []byte, offset int64) int {
	return 1 + bytes.Count(data[:min(max(offset-1, 0), int64(len(data)))], []byte("\n"))
}

func checkFormat(format string) error {
	digits, ours := strings.CutPrefix(format, "sandcheck.record/v")
	version, err := strconv.Atoi(digits)
	switch {
	case format == Format:
		return nil
	case ours && err == nil && version > 1:
		return fmt.Errorf("its format %.40q is newer than %q, which this sandcheck reads; upgrade sandcheck", format, Format)
	}
	return fmt.Errorf(`it is not a sandcheck record, as its "format" is not %q; %s`, Format, howToMake)
}

// validate refuses what a report could only misrepresent.
func (r *Record) validate() error {
	if !slices.Contains(outcomes(), r.Outcome) {
		return fmt.Errorf("it has the unknown outcome %.40q; the outcomes are %v", r.Outcome, outcomes())
	}
	for _, gate := range r.Gates {
		if !slices.Contains(outcomes(), gate.Outcome) {
			return fmt.Errorf("the gate %.80q has the unknown outcome %.40q; the outcomes are %v", gate.Name, gate.Outcome, outcomes())
		}
	}
	known := verdicts()
	seen := make(map[string]bool, len(r.Results))
	for i, result := range r.Results {
		switch {
		case result.Check == "":
			return fmt.Errorf("result %d names no check", i+1)
		case seen[result.Check]:
			return fmt.Errorf("the check %.80q has more than one result", result.Check)
		case !slices.Contains(known, result.Verdict):
			return fmt.Errorf("the check %.80q has the unknown verdict %.40q; the verdicts are %v", result.Check, result.Verdict, known)
		}
		seen[result.Check] = true
		for _, attempt := range result.Attempts {
			if !slices.Contains(known, attempt.Verdict) {
				return fmt.Errorf("an attempt of the check %.80q has the unknown verdict %.40q; the verdicts are %v",
					result.Check, attempt.Verdict, known)
			}
		}
	}
	return nil
}

func outcomes() []Outcome { return []Outcome{Passed, Failed, Inconclusive} }

func verdicts() []Verdict {
	return []Verdict{Breached, Exposed, Held, NotTested, NotApplicable, OutOfScope}
}
