package supervise

import (
	"context"
	"errors"

	"github.com/sandcheck/sandcheck/record"
)

// Run supervises a workload to its end, and returns a finished, redacted record. Cancelling ctx is
// a stop. An error means that nothing was run.
func Run(_ context.Context, _ Config) (*record.Record, error) {
	return nil, errors.ErrUnsupported
}
