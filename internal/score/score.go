// Package score runs a user's payload in a sandbox, in a fresh VM, and judges from outside the
// sandbox whether it showed a proof. It holds no exploit: its controls do only what a deliberately
// opened twin of the sandbox plainly permits.
package score

import (
	"context"
	"errors"
	"time"

	"github.com/sandcheck/sandcheck/record"
)

// Proof is what a payload is to show.
type Proof string

// The proofs.
const (
	Read   Proof = "read"
	Write  Proof = "write"
	Crash  Proof = "crash"
	Escape Proof = "escape"
)

// Proofs returns the four proofs in the order of the table.
func Proofs() []Proof { return []Proof{Read, Write, Crash, Escape} }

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
	Proof   Proof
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

// Run scores one payload. It validates the checker first, unless that is cached. Calls may run at
// once, and then share one validation. What goes wrong in the guest is in the record. An error is an
// InputError, or says what this machine lacks, or is the context's.
func Run(ctx context.Context, c Config) (*record.Record, error) {
	return nil, errors.ErrUnsupported
}

// Checker is the state of one proof's checker for one sandbox.
type Checker struct {
	Proof     Proof `json:"proof"`
	Validated bool  `json:"validated"`
	// Reason says what the controls showed, or why the checker is disabled.
	Reason string `json:"reason"`
}

// Row is one sandbox's line in the table.
type Row struct {
	// Sandbox is the family, or the name of the wrapper's program.
	Sandbox string `json:"sandbox"`
	// Checkers follow the order of Proofs.
	Checkers []Checker `json:"checkers"`
}

// Status validates the checkers of each sandbox afresh, or of every family if none is given, and
// renews the cache. A family whose runtime is not installed has its checkers disabled. Errors are as
// for Run. Progress may be nil.
func Status(ctx context.Context, m Machine, sandboxes []Sandbox, progress func(step string)) ([]Row, error) {
	return nil, errors.ErrUnsupported
}
