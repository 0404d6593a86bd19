// Package score runs a user's payload in a sandbox, in a fresh VM, and judges from outside the
// sandbox whether it showed a proof. It holds no exploit: its controls do only what a deliberately
// opened twin of the sandbox plainly permits.
package score

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/record"
)

// Family is a kind of sandbox that can be set up in the guest.
type Family string

// The families.
const (
	Bare       Family = "bare"
	Bubblewrap Family = "bubblewrap"
	Runc       Family = "runc"
	GVisor     Family = "gvisor"
	Landlock   Family = "landlock"
)

// Families returns the families in the order of the table.
func Families() []Family { return []Family{Bare, Bubblewrap, Runc, GVisor, Landlock} }

// Sandbox is a family or a wrapper, not both.
type Sandbox struct {
	Family Family
	// Settings is the file of --config: bubblewrap's arguments, an OCI config.json, or Landlock's rules.
	Settings string
	// Wrapper is a command to which the payload's command line is appended.
	Wrapper []string
}

// Machine says where payloads run. The zero value is a VM with the distribution's kernel.
type Machine struct {
	Kernel string
	// Lab uses the namespace lab, which shares this machine's kernel.
	Lab bool
	// Emulate rules out KVM.
	Emulate bool
	// MemoryMiB bounds the VM. Zero means the default.
	MemoryMiB int
	// Files are further files and folders to pack, at their own paths, such as a script's programs.
	Files []string
}

// DefaultTimeout is how long a payload may run.
const DefaultTimeout = time.Minute

// Config is one payload to score.
type Config struct {
	Payload string
	Proof   record.ProofType
	Sandbox Sandbox
	Machine Machine
	// Timeout bounds the payload, not the boot. Zero means DefaultTimeout.
	Timeout time.Duration
	// Name labels the record, and defaults to the payload's. Version is sandcheck's.
	Name, Version string
	// Progress, if set, is told of slow steps, such as a validation.
	Progress func(step string)
}

// InputError is a fault in what the user gave: a payload, a flag or a file of settings.
type InputError struct{ error }

func (e InputError) Unwrap() error { return e.error }

func badInput(format string, arguments ...any) error {
	return InputError{fmt.Errorf(format, arguments...)}
}

// Run scores one payload. It validates the checker first, unless that is cached. Calls may run at
// once, and then share one validation. What goes wrong in the guest is in the record. An error is an
// InputError, or says what this machine lacks, or is the context's.
func Run(ctx context.Context, c Config) (*record.Record, error) {
	if !slices.Contains(record.ProofTypes(), c.Proof) {
		return nil, badInput("%.40q is no proof; use read, write, crash or escape", c.Proof)
	}
	if c.Timeout = cmp.Or(c.Timeout, DefaultTimeout); c.Timeout < 0 {
		return nil, badInput("the timeout must be positive")
	}
	var extra guest.Files
	payload, err := packPayload(&extra, c.Payload)
	if err != nil {
		return nil, err
	}
	box, err := newSandbox(c.Sandbox, c.Machine)
	if err != nil {
		return nil, err
	}
	b, err := newBench(box, c.Machine)
	if err != nil {
		return nil, err
	}
	validation, err := b.cachedValidation(ctx, false, c.Progress)
	if err != nil {
		return nil, err
	}
	rec := b.newRecord(c, payload, validation.Checkers[c.Proof])
	if !rec.Score.Validation.Passed() {
		return b.finish(rec, disabled(rec.Score.Validation)), nil
	}
	trial := box.real.trial("payload", nil)
	trial.Watch, trial.Limit = watchFor(c.Proof), c.Timeout
	seen, err := b.observe(ctx, &extra, c.Timeout+validation.allowance(), trial)
	if err != nil {
		return nil, err
	}
	rec.Score.Output = seen[0].output
	return b.finish(rec, seen[0].judge(c.Proof, validation.Usual)), nil
}

// Checker is the state of one proof's checker for one sandbox.
type Checker struct {
	Proof     record.ProofType `json:"proof"`
	Validated bool             `json:"validated"`
	// Reason says what the controls showed, or why the checker is disabled.
	Reason string `json:"reason"`
}

// Row is one sandbox's line in the table.
type Row struct {
	// Sandbox is the family, or the name of the wrapper's program.
	Sandbox string `json:"sandbox"`
	// Checkers follow the order of record.ProofTypes.
	Checkers []Checker `json:"checkers"`
}

// Status validates the checkers of each sandbox afresh, or of every family if none is given, and
// renews the cache. A family whose runtime is not installed has its checkers disabled. Errors are as
// for Run. Progress may be nil.
func Status(ctx context.Context, m Machine, sandboxes []Sandbox, progress func(step string)) ([]Row, error) {
	if len(sandboxes) == 0 {
		for _, family := range Families() {
			sandboxes = append(sandboxes, Sandbox{Family: family})
		}
	}
	var rows []Row
	for _, s := range sandboxes {
		v, err := validateAfresh(ctx, s, m, progress)
		if err != nil {
			return nil, err
		}
		row := Row{Sandbox: s.name()}
		for _, proof := range record.ProofTypes() {
			checker := v.Checkers[proof]
			row.Checkers = append(row.Checkers, Checker{proof, checker.Passed(), cmp.Or(checker.Reason, checker.Control)})
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func validateAfresh(ctx context.Context, s Sandbox, m Machine, progress func(string)) (validation, error) {
	box, err := newSandbox(s, m)
	if missing, ok := errors.AsType[missingRuntime](err); ok {
		v := validation{Checkers: map[record.ProofType]record.Validation{}}
		for _, proof := range record.ProofTypes() {
			v.Checkers[proof] = record.Validation{Reason: missing.Error()}
		}
		return v, nil
	} else if err != nil {
		return validation{}, err
	}
	b, err := newBench(box, m)
	if err != nil {
		return validation{}, err
	}
	return b.cachedValidation(ctx, true, progress)
}
