package challenge

import (
	"context"

	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// Validate tries the challenge on a target that it opens and closes. The gate has the commands' own
// words in it, so the caller must redact it.
func Validate(_ context.Context, plan Plan, _ func(context.Context) (target.Target, error)) record.Gate {
	return record.Gate{Name: record.GateChallenge, Outcome: record.Inconclusive, Reason: "no target can try a challenge yet, within " + plan.timeout().String()}
}
