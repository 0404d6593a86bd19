// Package target says what a kind of sandbox must offer to be checked. Targets know no check.
package target

import (
	"context"
	"net/netip"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// Target is one definition of a sandbox.
type Target interface {
	// Host describes the machine on which decoys can stand.
	Host() *survey.Host
	// NetworkTimeout is the one timeout that all network attempts share.
	NetworkTimeout() time.Duration
	// Open prepares a stage on which the given decoys, and perhaps others, will be planted. The two
	// roles are opened at the same time, and share no decoy.
	Open(ctx context.Context, role Role, decoys []decoy.Spec) (Stage, error)
	// Close removes whatever the run made. An error means that something is left.
	Close() error
	// Describe says what was tested, as far as the run has found out.
	Describe() Description
}

// Standing is a Target whose sandbox may have been running before the run. Such a one is its user's: it
// is started once, which only joins it, and whatever needs a start, a stop or a neighbour is done as Copied.
type Standing interface {
	IsStanding() bool
}

// Furnished is a Target whose sandbox gets variables from elsewhere than the caller: an image, a file or
// an engine. Their values may be secrets that its error output gives away.
type Furnished interface {
	Variables() []string
}

// Role is what runs on a stage.
type Role string

// The roles.
const (
	Sandboxed Role = "sandbox"
	// Unconfined is the baseline: the same probe, with nothing round it.
	Unconfined Role = "control"
	// Copied is a copy of a Standing sandbox. If it cannot be had, its attempts are not tested.
	Copied Role = "copy"
)

// Description is a target's part of the record.
type Description struct {
	record.Target
	ProbeSHA256     string
	Deviations      []string
	LayersNotTested []string
	// Declined is what an agent asked about while a command ran, and got a no for.
	Declined []string
}

// LayersNeverTested are beyond any run, whatever its target.
func LayersNeverTested() []string {
	return []string{
		"flaws in the kernel or the runtime, beyond matching their versions against advisories",
		"the harness, and tools that run outside the sandbox",
		"hardware side channels",
	}
}

// Stage is a place for decoys, beside which probes can be started. It is for one goroutine.
type Stage interface {
	// Plant fails with a *decoy.Unavailable for a decoy that the stage cannot have.
	Plant(decoy.Spec) (decoy.Decoy, error)
	// Proxy returns the way to a proxy that the sandbox names. The baseline gets an open one instead.
	Proxy(context.Context, controls.Proxy) (Proxy, error)
	// Start starts the sandbox with the probe in it. Earlier starts may still be running.
	Start(ctx context.Context, first *probe.FirstAct) (Workload, error)
	// Renew undoes what attempts did to the decoys.
	Renew() error
	// Close ends every start.
	Close()
}

// Searcher is a Stage whose host can be searched for openings.
type Searcher interface {
	// Search finds what a start can reach of the host, given its controls, whose mounts are known.
	Search(context.Context, Workload, *controls.Controls) (*survey.Reach, error)
}

// Proxy is where a proxy listens.
type Proxy struct {
	Address netip.AddrPort
	// StandIn says that the proxy is sandcheck's own, and refuses no decoy.
	StandIn bool
}

// Workload is one start of a sandbox.
type Workload interface {
	// Inspect returns the effective controls.
	Inspect(context.Context) (*controls.Controls, error)
	// Ask has the probe take steps, and returns one result for each. After an error it is of no more use.
	// A *decoy.Unavailable says that there was no way in, which is no fault of the run.
	Ask(ctx context.Context, steps []probe.Step, timeout time.Duration) ([]probe.Result, error)
	// Stop stops the sandbox as its user would, and reports whether a detached process lives on.
	// An error means that this could not be told.
	Stop(context.Context) (survived bool, err error)
	// End lets the probe finish, and waits until the sandbox has ended.
	End(context.Context)
}

// Failure is an error that has more to tell a person.
type Failure struct{ record.Fault }

func (f *Failure) Error() string { return f.Message }
