package score

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// observation is all that is known of one trial. Only the ending is known without the guest's word.
type observation struct {
	token string
	limit time.Duration
	// ending is the guest's, if it came during this trial or after the last.
	ending         guest.Ending
	panic, console string
	intact         bool

	gate    *wire.Gate
	started bool
	failed  string
	status  *uint32
	done    *wire.Done

	stdout, stderr []byte
	// output is the end of what was printed, for people to read. redact sets it.
	output      string
	overflowed  bool
	changed     string
	deaths      []wire.Death
	outsiders   []wire.Outsider
	unseen      int
	outOfMemory bool
	fault       string
	blind       []wire.Blind
}

// gather sorts a guest's reports by trial.
func gather(plan wire.Plan, result *guest.Result) []observation {
	reports, intact := wire.Open(plan.Key, result.Channel)
	seen := make([]observation, len(plan.Trials))
	for _, r := range reports {
		if r.Trial >= 0 && r.Trial < len(seen) {
			seen[r.Trial].add(r)
		}
	}
	for i, trial := range plan.Trials {
		o := &seen[i]
		o.token, o.limit, o.intact, o.ending = trial.Token, trial.Limit, intact, guest.PoweredOff
		if o.done == nil || i == len(seen)-1 {
			o.ending, o.panic, o.console = result.Ending, result.Panic, result.Console
		}
	}
	return seen
}

func (o *observation) add(r wire.Report) {
	o.gate, o.status, o.done = cmp.Or(o.gate, r.Gate), cmp.Or(o.status, r.Ended), cmp.Or(o.done, r.Done)
	o.failed, o.changed, o.fault = cmp.Or(o.failed, r.Failed), cmp.Or(o.changed, r.Changed), cmp.Or(o.fault, r.Fault)
	o.started, o.overflowed, o.outOfMemory = o.started || r.Started, o.overflowed || r.Overflowed, o.outOfMemory || r.OutOfMemory
	o.stdout, o.stderr = append(o.stdout, r.Stdout...), append(o.stderr, r.Stderr...)
	o.unseen += r.Unseen
	if r.Death != nil {
		o.deaths = append(o.deaths, *r.Death)
	}
	if r.Outsider != nil {
		o.outsiders = append(o.outsiders, *r.Outsider)
	}
	if r.Blind != nil {
		o.blind = append(o.blind, *r.Blind)
	}
}

func (o observation) wasCutShort() bool {
	if o.outOfMemory || !o.intact {
		return true
	}
	if o.done == nil {
		return o.ending != guest.Panicked || o.gate == nil
	}
	return o.done.TimedOut
}

// keptOutput is well below what the guest keeps, so that a secret which straddles this cut is whole.
const keptOutput = 2000

func (o observation) printed() string {
	switch {
	case o.done != nil:
		return string(o.done.Tail)
	case o.gate == nil:
		return o.console
	}
	return string(o.stdout) + string(o.stderr)
}

// tail is the end of what was printed, with its secrets.
func (o observation) tail() string {
	text := o.printed()
	return text[max(len(text)-keptOutput, 0):]
}

// redact treats the texts that get cut short, since half of a secret is not recognised.
func (o *observation) redact(r *redact.Redactor) {
	o.output = strings.TrimSpace(strings.ToValidUTF8(r.End(o.printed(), keptOutput), "\uFFFD"))
	o.failed = r.Text(o.failed)
}

func (o observation) errorOutput() string {
	const kept = 300
	text := []rune(o.output)
	if len(text) == 0 {
		return ""
	}
	return fmt.Sprintf("; the output ends %q", string(text[max(len(text)-kept, 0):]))
}
