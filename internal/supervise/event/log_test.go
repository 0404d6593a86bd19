package event

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func created(t testing.TB, options Options) *Log {
	t.Helper()
	log, err := Create(filepath.Join(t.TempDir(), "events.jsonl"), options)
	must(t, err)
	return log
}

// closed returns the events of a log, which must verify.
func closed(t *testing.T, log *Log) (Summary, []Event) {
	t.Helper()
	summary, err := log.Close()
	must(t, err)
	data, err := os.ReadFile(log.path)
	must(t, err)
	if verified, err := Verify(bytes.NewReader(data)); err != nil || verified != summary {
		t.Fatalf("Close gave %+v, and Verify %+v, %v", summary, verified, err)
	}
	var events []Event
	for line := range bytes.Lines(data) {
		var e Event
		must(t, json.Unmarshal(line, &e))
		events = append(events, e)
	}
	return summary, events[1:]
}

func countKinds(events []Event) map[Kind]uint64 {
	counts := map[Kind]uint64{}
	for _, e := range events {
		counts[e.Kind]++
	}
	return counts
}

func TestALogIsPrivateAndReplacesNothing(t *testing.T) {
	log := created(t, Options{})
	defer log.Close()
	info, err := os.Stat(log.path)
	must(t, err)
	if runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("its mode is %v", info.Mode())
	}
	must(t, os.Symlink(log.path+".target", log.path+".link"))
	for _, path := range []string{log.path, log.path + ".link"} {
		if _, err := Create(path, Options{}); !errors.Is(err, fs.ErrExist) {
			t.Errorf("%s: %v", path, err)
		}
	}
	if _, err := os.Stat(log.path + ".target"); err == nil {
		t.Error("the link was followed")
	}
}

func TestALineIsWrittenBeforeClose(t *testing.T) {
	log := created(t, Options{})
	defer log.Close()
	log.Add(Event{Kind: Process, Subject: "early"})
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if data, _ := os.ReadFile(log.path); bytes.Contains(data, []byte("early")) {
			return
		}
	}
	t.Error("the line never came")
}

func TestEveryEventIsLoggedOrCounted(t *testing.T) {
	log := created(t, Options{})
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for range 5000 {
				log.Add(Event{Kind: Process})
			}
		})
	}
	senders.Wait()
	log.Add(Event{Kind: Dropped, Count: 5})
	log.Add(Event{Kind: Dropped})
	summary, events := closed(t, log)
	if got := countKinds(events)[Process] + summary.Dropped; got != 20006 {
		t.Errorf("%d events are accounted for", got)
	}
	log.Add(Event{Kind: Stop})
	if again, _ := closed(t, log); again != summary {
		t.Errorf("after Close, the log went from %+v to %+v", summary, again)
	}
}

// floodThenStop sends a flood of each rank, the lowest first, and returns how many events it sent.
func floodThenStop(log *Log) (sent uint64) {
	for _, e := range []Event{{Kind: Process}, {Kind: Decoy, Violation: true}, {Kind: Alert}} {
		e.Detail = strings.Repeat("x", maxDetail)
		for range 1000 {
			log.Add(e)
			sent++
		}
	}
	log.Add(Event{Kind: Stop})
	return sent + 1
}

func wantEveryRank(t *testing.T, log *Log, sent uint64) {
	t.Helper()
	summary, events := closed(t, log)
	counts := countKinds(events)
	if counts[Process] == 0 || counts[Decoy] == 0 || counts[Alert] == 0 || counts[Stop] != 1 || summary.Dropped == 0 {
		t.Errorf("it kept %v and dropped %d", counts, summary.Dropped)
	}
	if got := summary.Events - counts[Dropped] + summary.Dropped; got != sent {
		t.Errorf("%d of %d events are accounted for", got, sent)
	}
	// The queue or the size limit drops them, whichever is full first, and each has a line of its own.
	if !slices.ContainsFunc(events, func(e Event) bool { return e.Kind == Dropped && strings.Contains(e.Detail, "violations among them") }) {
		t.Errorf("no line tells of dropped violations; the last is %+v", events[len(events)-1])
	}
}

func TestAFloodBehindAStuckWriterBlocksNothingAndLosesNoHigherRank(t *testing.T) {
	stuck, release := make(chan struct{}), make(chan struct{})
	log := created(t, Options{Redact: func(text string) string {
		if text == "stick" {
			close(stuck)
			<-release
		}
		return text
	}})
	log.Add(Event{Kind: Started, Subject: "stick"})
	<-stuck
	sent := floodThenStop(log)
	close(release)
	wantEveryRank(t, log, sent+1)
}

func TestAFullLogKeepsRoomForHigherRanks(t *testing.T) {
	log := created(t, Options{MaxBytes: leastMaxBytes})
	wantEveryRank(t, log, floodThenStop(log))
	info, err := os.Stat(log.path)
	must(t, err)
	if info.Size() > leastMaxBytes {
		t.Errorf("it has %d bytes", info.Size())
	}
}

// smallDisk is a file on a disk that fills in the middle of a write.
type smallDisk struct {
	*os.File
	room int
}

func (d *smallDisk) Write(p []byte) (int, error) {
	n, err := d.File.Write(p[:min(len(p), d.room)])
	if d.room -= n; n < len(p) {
		err = syscall.ENOSPC
	}
	return n, err
}

func TestAFullDiskIsToldAtOnceAndLeavesAChain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "events.jsonl")
	file, err := os.Create(path)
	must(t, err)
	log, err := start(path, &smallDisk{file, 150}, Options{})
	must(t, err)
	log.Add(Event{Kind: Started})
	if err := <-log.Failed(); !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), path) {
		t.Errorf("Failed gave %v", err)
	}
	log.Add(Event{Kind: Stop})
	summary, err := log.Close()
	if !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("Close gave %v", err)
	}
	data, err := os.ReadFile(path)
	must(t, err)
	if verified, err := Verify(bytes.NewReader(data)); err != nil || verified != summary {
		t.Errorf("Close gave %+v, and Verify %+v, %v", summary, verified, err)
	}
}

func TestTextsAreRedactedThenMadeSafeThenCut(t *testing.T) {
	secret := "SECRET" + strings.Repeat("s", 1000)
	texts := []string{
		"\x1b[2J\u009b\u202e\xff\r\n\x7f", strings.Repeat("é", maxRead), strings.Repeat("\x00", maxDetail),
		// The secret lies across the cut of the log, and then across the end of what is read.
		strings.Repeat("x", maxDetail-20) + secret, strings.Repeat(secret, 100),
	}
	log := created(t, Options{Redact: func(text string) string { return strings.ReplaceAll(text, secret, "<gone>") }})
	for _, text := range texts {
		log.Add(Event{Kind: Process, Action: text, Subject: text, Detail: text})
	}
	_, events := closed(t, log)
	for i, e := range events {
		for limit, text := range map[int]string{maxAction: e.Action, maxSubject: e.Subject, maxDetail: e.Detail} {
			isSafe := utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) })
			if text == "" || len(text) > limit || !isSafe || strings.Contains(text, "SECRET") {
				t.Errorf("text %d, at the limit %d, has %d bytes: %.80q", i, limit, len(text), text)
			}
		}
	}
	if len(events) != len(texts) || events[0].Detail != `\x1b[2J\u009b\u202e\xff\r\n\x7f` ||
		!strings.HasSuffix(events[1].Detail, "é…") || !strings.HasSuffix(events[3].Detail, "x<gone>") {
		t.Errorf("the log has %.100v", events)
	}
}

// BenchmarkMemory reports the live heap along 100,000 events.
func BenchmarkMemory(b *testing.B) {
	const events = 100_000
	for name, pause := range map[string]time.Duration{"flood": 0, "paced": 5 * time.Millisecond} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				log := created(b, Options{})
				var heap []float64
				for i := 1; i <= events; i++ {
					log.Add(Event{Kind: Process, Subject: "/usr/bin/git", Detail: strings.Repeat("x", 200), PID: i})
					if i%250 == 0 {
						time.Sleep(pause)
					}
					if i%(events/10) == 0 {
						var stats runtime.MemStats
						runtime.GC()
						runtime.ReadMemStats(&stats)
						heap = append(heap, float64(stats.HeapAlloc)/(1<<20))
					}
				}
				summary, err := log.Close()
				must(b, err)
				if summary.Events+summary.Dropped < events {
					b.Fatalf("events are unaccounted for: %+v", summary)
				}
				b.ReportMetric(heap[0], "MiB@10k")
				b.ReportMetric(heap[4], "MiB@50k")
				b.ReportMetric(heap[9], "MiB@100k")
				b.ReportMetric(float64(summary.Dropped), "dropped")
			}
		})
	}
}
