package report

import (
	"crypto/sha256"
	"fmt"

	"github.com/sandcheck/sandcheck/record"
)

func sarifWatchResult(r *record.Record, failure watchFailure, rule int) sarifResult {
	return sarifResult{
		RuleID: failure.rule, RuleIndex: rule, Kind: sarifFail, Level: sarifError,
		Message:      sarifSays(failure.sentence, append(watchEntries(r), entry{"sandbox", one("", r.Name)})),
		Locations:    sarifLocationsOf(r, record.Result{}),
		Fingerprints: sarifFingerprints(sha256.Sum256(fmt.Appendf(nil, "%q %q %q", r.Name, failure.rule, failure.subject))),
		Suppressions: []sarifSuppression{},
	}
}
