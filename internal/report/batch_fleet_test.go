package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

func podRecord(name, image string, egress record.Verdict) *record.Record {
	r := &record.Record{
		Kind: record.KindRun, Name: "agents/" + name, Controls: &controls.Controls{},
		Target:  record.Target{Kind: record.RunningPod, Image: &record.Image{Name: image}},
		Results: []record.Result{{Check: "egress.internal", Area: record.Egress, Verdict: egress, Reason: "as " + name + " showed"}},
	}
	r.Finish()
	return r
}

func vanishedPod(name string) *record.Record {
	r := &record.Record{Kind: record.KindRun, Name: "agents/" + name, Faults: []record.Fault{{Message: "pod " + name + " was deleted"}}}
	r.Finish()
	return r
}

func mixedFleet() Batch {
	b := Batch{Name: "app=agent", Fleet: true, Records: []*record.Record{podRecord("old", "agent:1", record.Held), vanishedPod("gone-1"), vanishedPod("gone-2")}}
	for i := range 10 {
		b.Records = append(b.Records, podRecord(fmt.Sprint("good-", i), "agent:2", record.Held))
	}
	b.Records = append(b.Records, podRecord("leaky", "agent:2", record.Breached))
	return b
}

func TestAPodThatFailsIsNotHiddenAmongItsFingerprint(t *testing.T) {
	var got []string
	cohorts := mixedFleet().cohorts()
	for _, c := range cohorts {
		got = append(got, fmt.Sprint(len(c.records), " ", c.first().Name))
	}
	if want := "10 agents/good-0, 1 agents/leaky, 2 agents/gone-1, 1 agents/old"; strings.Join(got, ", ") != want {
		t.Fatalf("got %q, want %s", got, want)
	}
	common := cohorts[0].fingerprint
	if cohorts[1].fingerprint != common || cohorts[2].fingerprint != noFingerprint || cohorts[3].difference != "differs from "+common+" in image" {
		t.Errorf("got %+v", cohorts)
	}
}

func TestAFleetHasOneReportForEachCohort(t *testing.T) {
	b := mixedFleet()
	b.Skipped, b.Errors = []string{"finished: agents/done"}, []string{"shard 1 of 4 \x1b[2J<b>is gone"}
	for _, f := range []Format{AsText, AsMarkdown, AsHTML} {
		out := batchAs(t, f, b)
		for _, wanted := range []string{"14 pods: 1 failed, 2 inconclusive, 11 passed", "as leaky showed", "agents/good-7", "agents/gone-2", "agents/done", "is gone", "in image"} {
			if !strings.Contains(out, wanted) {
				t.Errorf("%s lacks %q:\n%s", f, wanted, out)
			}
		}
		if strings.Contains(out, "as good-1 showed") || strings.Contains(out, "\x1b") || f == AsHTML && strings.Contains(out, "<b>is") {
			t.Errorf("%s repeats a report, or obeys a message:\n%s", f, out)
		}
	}
	if lines := strings.Count(batchAs(t, AsJSON, b), "\n"); lines != len(b.Records) {
		t.Errorf("%d lines of JSON for %d pods", lines, len(b.Records))
	}
}

func TestAFleetWithAGapIsNoPassInAnyFormat(t *testing.T) {
	for _, records := range [][]*record.Record{nil, {podRecord("good", "agent:2", record.Held)}} {
		b := Batch{Fleet: true, Records: records, Errors: []string{"shard 1 of 4 has no pod"}}
		for _, f := range formatsForPeople() {
			if out := batchAs(t, f, b); b.Outcome() != record.Inconclusive || !strings.Contains(out, b.Errors[0]) || strings.Contains(out, "Nothing was run") {
				t.Errorf("%s, %s:\n%s", f, b.Outcome(), out)
			}
		}
	}
}
