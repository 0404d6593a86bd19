package fleet

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/record"
)

func manyPods(count int) []Pod {
	var pods []Pod
	for i := range count {
		pods = append(pods, Pod{"agents", fmt.Sprintf("agent-%04d", i)})
	}
	return pods
}

func recordOf(t testing.TB, pod Pod) *record.Record {
	t.Helper()
	rec, err := record.Load("../../../record/testdata/v1-run.json")
	if err != nil {
		t.Fatal(err)
	}
	rec.Name = pod.String()
	return rec
}

// linesOf returns a whole log: the opening, a line for each pod, and the ending.
func linesOf(t *testing.T, pods []Pod, change func(*record.Record), trouble error) []string {
	t.Helper()
	var out bytes.Buffer
	log, err := BeginLog(&out, Whole(), Selection{Pods: pods})
	for _, pod := range pods {
		rec := recordOf(t, pod)
		change(rec)
		err = errors.Join(err, log.Add(pod, rec))
	}
	if err := errors.Join(err, log.End(trouble)); err != nil {
		t.Fatal(err)
	}
	return slices.Collect(strings.Lines(out.String()))
}

func unchanged(*record.Record) {}

func readLines(lines ...string) *shardLog {
	return readLog(strings.NewReader(strings.Join(lines, "")), Whole())
}

func TestAWholeLogGivesItsRecordsUnchanged(t *testing.T) {
	pods := manyPods(3)
	lines := linesOf(t, pods, unchanged, errors.New("a helper is left"))
	log := readLines(slices.Insert(lines, 2, "a warning\n")...)
	if log.flaw != nil || log.words != "a warning" || log.trouble != "a helper is left" {
		t.Fatalf("flaw %v, words %q, trouble %q", log.flaw, log.words, log.trouble)
	}
	for _, pod := range pods {
		var got, want bytes.Buffer
		if err := errors.Join(log.Records[pod].Encode(&got), recordOf(t, pod).Encode(&want)); err != nil || got.String() != want.String() {
			t.Errorf("the record of %s changed on its way: %v", pod, err)
		}
	}
}

func TestNoPartOfALogPassesForTheWhole(t *testing.T) {
	whole := strings.TrimSpace(strings.Join(linesOf(t, manyPods(2), unchanged, nil), ""))
	cuts := []int{1, len(whole) - 1}
	for at := range whole {
		if at%997 == 0 || whole[at] == '\n' {
			cuts = append(cuts, at+1, max(at, 1))
		}
	}
	for _, at := range cuts {
		if at < len(whole) && (readLines(whole[:at]).flaw == nil || readLines(whole[at:]).flaw == nil) {
			t.Errorf("a log that is cut at byte %d of %d counts as whole", at, len(whole))
		}
	}
}

func TestFlawsOfALog(t *testing.T) {
	pods := manyPods(2)
	l := linesOf(t, pods, unchanged, nil)
	changed := func(change func(*record.Record)) []string { return linesOf(t, pods, change, nil) }
	for name, c := range map[string]struct {
		lines   []string
		flaw    string
		records int
	}{
		"empty":             {nil, "lists no pods", 0},
		"no ending":         {l[:3], "is cut off", 2},
		"half a line":       {[]string{l[0], l[1], l[2][:100]}, "within a line", 1},
		"rotated":           {l[2:], "raise --shards", 0},
		"a line lost":       {[]string{l[0], l[2], l[3]}, "lines are missing", 1},
		"a record twice":    {[]string{l[0], l[1], l[1], l[2], l[3]}, "a record too many", 1},
		"an unlisted pod":   {[]string{l[0], linesOf(t, manyPods(3), unchanged, nil)[3]}, "a record too many", 0},
		"two openings":      {[]string{l[0], l[1], l[0]}, "begins twice", 1},
		"two logs":          {slices.Concat(l, l), "after its end", 2},
		"a pod twice":       {linesOf(t, []Pod{pods[0], pods[0]}, unchanged, nil), "not its share", 0},
		"another shard":     {[]string{strings.Replace(l[0], `"count":1`, `"count":2`, 1)}, "that of shard 0 of 2", 0},
		"a newer line":      {[]string{l[0], linePrefix + "{}\n"}, "unknown kind", 0},
		"an endless line":   {[]string{l[0], strings.Repeat("x", longestLine+1)}, "could not be read to the end", 0},
		"another's record":  {changed(func(r *record.Record) { r.Name = "agents/other" }), `of the run "agents/other"`, 0},
		"a false outcome":   {changed(func(r *record.Record) { r.Outcome, r.Faults = record.Passed, []record.Fault{{}} }), "the outcome is passed", 0},
		"a swelling record": {linesOf(t, pods[:1], func(r *record.Record) { r.Deviations = []string{strings.Repeat("x", largestRecord)} }, nil), "limit of 16 MiB", 0},
	} {
		if log := readLines(c.lines...); log.flaw == nil || !strings.Contains(log.flaw.Error(), c.flaw) || len(log.Records) != c.records {
			t.Errorf("%s: got %d records and %v, want %d and %q", name, len(log.Records), log.flaw, c.records, c.flaw)
		}
	}
}

func TestAShardCannotSpeakForAnothersPods(t *testing.T) {
	var out bytes.Buffer
	shard := Shard{0, 2}
	if _, err := BeginLog(&out, shard, Selection{Pods: manyPods(20)}); err != nil {
		t.Fatal(err)
	}
	if flaw := readLog(&out, shard).flaw; flaw == nil || !strings.Contains(flaw.Error(), "not its share") {
		t.Errorf("got %v", flaw)
	}
}

func TestAFullShardFitsInANodesLog(t *testing.T) {
	if size := len(linesOf(t, manyPods(1), unchanged, nil)[1]) * MostPodsInAShard; size > 10<<20*3/4 {
		t.Errorf("a full shard's log takes %d bytes, too near to 10 MiB", size)
	}
	if _, err := BeginLog(&bytes.Buffer{}, Whole(), Selection{Pods: manyPods(MostPodsInAShard + 1)}); err == nil || !strings.Contains(err.Error(), "raise --shards") {
		t.Errorf("got %v", err)
	}
}
