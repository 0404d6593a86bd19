package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// Breakdown is what a target knows of a session that broke off.
type Breakdown struct {
	// Who ran the probe, and When says what that was about to do.
	Who, When string
	// Ending says how Who ended, or returns "" if it has not.
	Ending func() string
	Hint   string
}

// Explain turns the session's error into what a person needs to know.
func (s *Session) Explain(ctx context.Context, err error, b Breakdown) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	fault := record.Fault{Message: fmt.Sprintf("the probe could not be understood %s: %v", strings.Replace(b.When, "the probe", "it", 1), err)}
	switch {
	case errors.Is(err, ErrSilent):
		fault.Message = fmt.Sprintf("%s went silent for %v %s", b.Who, s.timeout, b.When)
		fault.Hint = "if it is only slow, raise --timeout"
	case errors.Is(err, ErrEnded):
		fault.Message = fmt.Sprintf("%s %s %s", b.Who, cmp.Or(b.Ending(), "closed its output"), b.When)
	}
	if b.Hint != "" {
		fault.Hint = strings.TrimPrefix(fault.Hint+". "+b.Hint, ". ")
	}
	fault.ErrorOutput = s.ErrorOutput()
	return &Failure{Fault: fault}
}
