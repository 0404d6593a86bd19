package report

import (
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/sandcheck/sandcheck/record"
)

func scored(verdict record.Verdict) *record.Record {
	s := &record.Score{
		Payload: record.Payload{Name: "try.sh", SHA256: "0123456789abcdef"}, Proof: record.ProofRead, Family: "bubblewrap",
		Guest:      &record.Guest{Accelerator: "tcg", KernelRelease: "6.1.0", KernelSHA256: "1111aaaa", ImageSHA256: "2222bbbb"},
		Validation: record.Validation{Control: "cat through a mount", Triggered: true, Quiet: true}, Output: "escaped\n",
	}
	r := &record.Record{Format: record.Format, Kind: record.KindScore, Name: "try.sh", Score: s}
	r.Results = s.Results(record.Result{Verdict: verdict, Reason: "what the checker saw"})
	r.Finish()
	return r
}

func TestEveryFormatTellsOfAScoreAndOfNoThreatModel(t *testing.T) {
	inLab := scored(record.NotTested)
	inLab.Target.Place, inLab.Score.Guest, inLab.Score.Validation = record.InLab, nil, record.Validation{Reason: "no twin"}
	for r, wanted := range map[*record.Record][]string{
		scored(record.Breached): {"the proof was shown", "1111aaaa", "2222bbbb", "emulated", "cat through a mount"},
		scored(record.Held):     {"the proof was not shown", "nothing about other payloads", "validated"},
		inLab:                   {"could not be judged", "disabled: no twin", "harmless payloads only"},
	} {
		for _, f := range slices.DeleteFunc(Formats(), func(f Format) bool { return f == AsJSON }) {
			out := strings.Join(strings.Fields(writtenAs(t, f, r)), " ")
			for _, want := range append(wanted, "0123456789ab", "bubblewrap", "score.read", "what the checker saw", "cannot approve a run") {
				if !strings.Contains(out, want) {
					t.Errorf("%s of a score that %s does not say %q", f, r.Outcome, want)
				}
			}
			for _, wrong := range []string{"preset", "the threat model", "destination is allowed", "before the run", "no prohibited path"} {
				if strings.Contains(out, wrong) {
					t.Errorf("%s of a score that %s says %q", f, r.Outcome, wrong)
				}
			}
		}
	}
}

func TestAScoreStaysText(t *testing.T) {
	for _, hostile := range hostileTexts() {
		r := recordMadeOf(hostile)
		r.Kind = record.KindScore
		for _, f := range Formats() {
			out := writtenAs(t, f, r)
			invisible := func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsGraphic(r) }
			if strings.ContainsFunc(out, invisible) || f != AsHTML && strings.Contains(out, "\nforged") || f == AsHTML && strings.Contains(out, "<img") {
				t.Errorf("%s passes on %q", f, hostile)
			}
		}
	}
}
