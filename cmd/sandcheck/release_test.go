package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func TestKeptRecordsStillVerify(t *testing.T) {
	for _, path := range []string{keptFailure, keptFault} {
		v, err := verifyRecord(path, "", "")
		if err != nil || len(v.Problems) > 0 {
			t.Errorf("%s: %v %+v", path, err, v)
		}
	}
}

// released starts the names of what the first released build stored. Its threat model accepts egress.metadata,
// which was not tested. That build applied an acceptance to failures alone.
const released = "../../record/testdata/v1-released-"

func TestWhatTheReleasedBuildStoredVerifiesWithItsOutcome(t *testing.T) {
	for line, want := range map[string][]string{
		"signed.json --signers " + released + "signers": {"VERIFIED", "ci@example.test", "outcome      passed"},
		"strict.json":    {"CONSISTENT", "outcome      inconclusive"},
		"supervise.json": {"CONSISTENT", "outcome      failed", "supervise.jsonl"},
	} {
		a := answerTo(t, "", strings.Fields("verify "+released+line)...)
		for _, text := range want {
			if a.code != exitPassed || !strings.Contains(a.out, text) {
				t.Errorf("%s: want %q in %+v", line, text, a)
			}
		}
	}
}

func TestTheReleasedBuildsThreatModelMeansWhatItDid(t *testing.T) {
	then, thenErr := record.Load(released + "signed.json")
	now, err := threatmodel.Load(released+"model.yaml", check.IDs())
	if err := errors.Join(thenErr, err); err != nil {
		t.Fatal(err)
	}
	again := *then
	again.ThreatModel = *now
	if again.Finish(); again.Fingerprint != then.Fingerprint {
		t.Errorf("it has changed: %+v", record.Diff(then, &again).Parts)
	}
}
