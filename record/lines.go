package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// EncodeLine writes the record as Encode does, but on one line: a part of a file of JSON Lines.
func (r *Record) EncodeLine(w io.Writer) error { return encode(w, "record", r, "") }

// DecodeAll parses one record or more that follow one another, as in JSON Lines. The limit of Decode
// is for all of them together.
func DecodeAll(data []byte) ([]*Record, error) {
	data, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	starts := recordStarts(data)
	records, errs := make([]*Record, len(starts)), make([]error, len(starts))
	starts = append(starts, len(data))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range records {
		group.Go(func() error {
			records[i], errs[i] = parse(data[starts[i]:starts[i+1]])
			return errs[i]
		})
	}
	if err := group.Wait(); err != nil && len(records) == 1 {
		return nil, err
	}
	for i, err := range errs {
		if err != nil {
			return nil, fmt.Errorf("in record %d, counting lines from line %d: %w", i+1, lineAt(data, int64(starts[i]+1)), err)
		}
	}
	return records, nil
}

// recordStarts returns the offset of each record. The first thing that is none takes all the rest.
func recordStarts(data []byte) []int {
	starts := []int{0}
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var head struct {
			Format string `json:"format"`
		}
		if decoder.Decode(&head) != nil || head.Format != Format {
			return starts
		}
		if rest := bytes.TrimLeft(data[decoder.InputOffset():], " \t\r\n"); len(rest) > 0 {
			starts = append(starts, len(data)-len(rest))
		}
	}
}
