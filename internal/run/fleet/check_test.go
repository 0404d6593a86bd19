package fleet

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandcheck/sandcheck/record"
)

func TestEachPodIsInOneShardAndTheSharesAreEven(t *testing.T) {
	const shards = 8
	var sizes [shards]int
	for _, pod := range manyPods(4000) {
		owners := 0
		for index := range shards {
			if (Shard{index, shards}).Has(pod) {
				owners++
				sizes[index]++
			}
		}
		if owners != 1 {
			t.Fatalf("%s is in %d shards", pod, owners)
		}
	}
	if slices.Min(sizes[:]) < 425 || slices.Max(sizes[:]) > 575 {
		t.Errorf("the shards have %v pods", sizes)
	}
}

func TestCheckKeepsToItsBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int32
		tally, began := NewTally(Selection{Pods: manyPods(12)}), time.Now()
		err := Check(t.Context(), tally.Pods, 3, func(_ context.Context, pod Pod) *record.Record {
			if running.Add(1) > 3 {
				t.Error("more than 3 pods are checked at once")
			}
			defer running.Add(-1)
			time.Sleep(time.Second)
			return &record.Record{Name: pod.String()}
		}, func(pod Pod, rec *record.Record) error {
			tally.Records[pod] = rec
			return nil
		})
		// The clock is synctest's.
		if taken := time.Since(began); err != nil || len(tally.Records) != 12 || taken != 4*time.Second {
			t.Errorf("%d records in %s: %v", len(tally.Records), taken, err)
		}
	})
}

func TestAnInterruptedCheckGivesNoRecordAndAGap(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	tally := NewTally(Selection{Pods: manyPods(4)})
	err := Check(ctx, tally.Pods, 1, func(_ context.Context, pod Pod) *record.Record {
		if pod == tally.Pods[2] {
			interrupt()
		}
		return &record.Record{Name: pod.String()}
	}, func(pod Pod, rec *record.Record) error {
		tally.Records[pod] = rec
		return nil
	})
	var f Findings
	f.Add(tally, "")
	if !errors.Is(err, context.Canceled) || len(f.Records) != 2 || !slices.Equal(f.Gaps, []string{"no record of agents/agent-0002, agents/agent-0003"}) {
		t.Errorf("%d records, gaps %q, error %v", len(f.Records), f.Gaps, err)
	}
}

func TestAShardIsTakenFromOneAttempt(t *testing.T) {
	l := linesOf(t, manyPods(2), unchanged, nil)
	killedEarly, killedLate := &attempt{log: readLines(l[:2]...)}, &attempt{log: readLines(l[:3]...)}
	whole, again := &attempt{log: readLines(l...)}, &attempt{log: readLines(l...)}
	if bestOf([]*attempt{killedLate, whole, again, killedEarly}) != whole {
		t.Error("the first whole attempt was not chosen")
	}
	if bestOf([]*attempt{killedEarly, killedLate, {}}) != killedLate {
		t.Error("the attempt with the most records was not chosen")
	}
}
