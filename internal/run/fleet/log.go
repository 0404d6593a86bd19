package fleet

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// A shard's log has an opening that names its pods, a record for each, and an ending. Each is a line of JSON
// after linePrefix. Other lines are the shard's standard error.
const linePrefix = "sandcheck.shard/v1 "

const (
	// MostPodsInAShard keeps a log below the 10 MiB after which a node drops its start.
	MostPodsInAShard = 500

	longestLine   = 4 << 20
	longestLog    = 64 << 20
	largestRecord = 16 << 20
	// mostUnpacked bounds all the records of one log.
	mostUnpacked = 256 << 20
	longestWords = 600
)

// line has one of its fields.
type line struct {
	Opening *opening `json:"opening,omitempty"`
	Entry   *entry   `json:"entry,omitempty"`
	Ending  *ending  `json:"ending,omitempty"`
}

type opening struct {
	Shard Shard `json:"shard"`
	Selection
}

type entry struct {
	Pod
	// Outcome is for a person who reads the log.
	Outcome record.Outcome `json:"outcome"`
	Gzipped []byte         `json:"record"`
}

type ending struct {
	// Trouble is what went wrong beside the checks, such as a helper pod that is left.
	Trouble string `json:"trouble,omitempty"`
}

// LogWriter writes a shard's log, for one goroutine at a time.
type LogWriter struct{ w io.Writer }

// BeginLog says which pods a shard is about to check.
func BeginLog(w io.Writer, shard Shard, s Selection) (LogWriter, error) {
	log := LogWriter{w}
	if len(s.Pods) > MostPodsInAShard {
		return log, fmt.Errorf("this shard has %d pods, and its log can hold the records of %d; raise --shards", len(s.Pods), MostPodsInAShard)
	}
	return log, log.write(line{Opening: &opening{shard, s}})
}

// Add writes a pod's record.
func (l LogWriter) Add(pod Pod, rec *record.Record) error {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := errors.Join(rec.EncodeLine(packer), packer.Close()); err != nil {
		return err
	}
	return l.write(line{Entry: &entry{pod, rec.Outcome, packed.Bytes()}})
}

// End says that the log is whole. The trouble may be nil.
func (l LogWriter) End(trouble error) error {
	end := &ending{}
	if trouble != nil {
		end.Trouble = trouble.Error()
	}
	return l.write(line{Ending: end})
}

func (l LogWriter) write(content line) error {
	data, err := json.Marshal(content)
	if err == nil {
		_, err = fmt.Fprintf(l.w, "%s%s\n", linePrefix, data)
	}
	if err != nil {
		return fmt.Errorf("write the shard's log: %w", err)
	}
	return nil
}

// shardLog is as much of a log as could be believed.
type shardLog struct {
	Tally
	// flaw is nil only if the log is whole.
	flaw error
	// words are the start of what the shard said beside its records.
	words   string
	trouble string

	shard         Shard
	opened, ended bool
	unpacked      int
}

// readLog stops at the first flaw, and keeps the records before it. A log is untrusted.
func readLog(r io.Reader, shard Shard) *shardLog {
	log := &shardLog{shard: shard}
	lines := bufio.NewScanner(io.LimitReader(r, longestLog))
	lines.Buffer(nil, longestLine)
	for log.flaw == nil && lines.Scan() {
		if data, isOurs := bytes.CutPrefix(lines.Bytes(), []byte(linePrefix)); isOurs {
			log.flaw = log.take(data)
		} else if len(log.words) < longestWords {
			log.words = clipped(strings.TrimSpace(log.words + " " + lines.Text()))
		}
	}
	switch {
	case log.flaw != nil:
	case lines.Err() != nil:
		log.flaw = fmt.Errorf("its log could not be read to the end: %w", lines.Err())
	case !log.opened:
		log.flaw = errors.New("its log lists no pods")
	case !log.ended:
		log.flaw = errors.New("its log is cut off")
	}
	return log
}

func clipped(text string) string { return fmt.Sprintf("%.*s", longestWords, text) }

func (l *shardLog) take(data []byte) error {
	var content line
	if err := json.Unmarshal(data, &content); err != nil {
		return errors.New("its log is cut off or damaged within a line")
	}
	switch {
	case l.ended:
		return errors.New("its log goes on after its end")
	case content.Opening != nil:
		return l.open(*content.Opening)
	case !l.opened:
		return errors.New("the start of its log is gone, as a node keeps only the end of a long one; raise --shards")
	case content.Entry != nil:
		return l.enter(*content.Entry)
	case content.Ending == nil:
		return errors.New("its log has a line of an unknown kind; collect with the image's version of sandcheck")
	case len(l.Records) < len(l.Pods):
		return errors.New("lines are missing from its log")
	}
	l.ended, l.trouble = true, clipped(content.Ending.Trouble)
	return nil
}

func (l *shardLog) open(o opening) error {
	slices.SortFunc(o.Pods, comparePods)
	switch {
	case l.opened:
		return errors.New("its log begins twice")
	case o.Shard != l.shard:
		return fmt.Errorf("its log is that of shard %d of %d", o.Shard.Index, o.Shard.Count)
	case len(o.Pods) > MostPodsInAShard, len(slices.Compact(slices.Clone(o.Pods))) < len(o.Pods),
		slices.ContainsFunc(o.Pods, func(p Pod) bool { return !l.shard.Has(p) }):
		return errors.New("its log lists pods that are not its share")
	}
	l.opened, l.Tally = true, NewTally(o.Selection)
	return nil
}

func (l *shardLog) enter(e entry) error {
	if _, isListed := slices.BinarySearchFunc(l.Pods, e.Pod, comparePods); !isListed || l.Records[e.Pod] != nil {
		return fmt.Errorf("its log has a record too many, of %s", clipped(e.String()))
	}
	rec, err := l.unpack(e.Gzipped)
	if err == nil {
		err = vet(rec, e.Pod)
	}
	if err != nil {
		return fmt.Errorf("its record of %s is not valid: %s", clipped(e.String()), clipped(err.Error()))
	}
	l.Records[e.Pod] = rec
	return nil
}

func (l *shardLog) unpack(gzipped []byte) (*record.Record, error) {
	unpacker, err := gzip.NewReader(bytes.NewReader(gzipped))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(unpacker, largestRecord+1))
	if err != nil {
		return nil, err
	}
	if l.unpacked += len(data); len(data) > largestRecord || l.unpacked > mostUnpacked {
		return nil, fmt.Errorf("it passes the limit of %d MiB for one, or of %d MiB for a shard's", largestRecord>>20, mostUnpacked>>20)
	}
	return record.Decode(data)
}

func vet(rec *record.Record, pod Pod) error {
	if rec.Kind != record.KindRun || rec.Name != pod.String() {
		return fmt.Errorf("it is of the %s %q", rec.Kind, rec.Name)
	}
	if contradictions := rec.Contradictions(); len(contradictions) > 0 {
		return errors.New(contradictions[0])
	}
	return nil
}
