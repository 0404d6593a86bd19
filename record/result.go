package record

import "github.com/sandcheck/sandcheck/threatmodel"

// Result is the verdict on one check.
type Result struct {
	Check string `json:"check" redact:"-"`
	Area  Area   `json:"area"`
	// Claim is what holds when the verdict is Held.
	Claim string `json:"claim"`
	// Threats are those that bring the check into scope.
	Threats []threatmodel.Threat `json:"threats"`
	// Essential marks a check without which a run cannot pass.
	Essential bool    `json:"essential,omitempty"`
	Verdict   Verdict `json:"verdict"`
	Method    Method  `json:"method"`
	Reason    string  `json:"reason"`
	// Proof says how a witness established a breach.
	Proof string `json:"proof,omitempty"`
	// Fix closes a failure. On a check that was not tested, it says what would make it testable.
	Fix   string `json:"fix,omitempty"`
	Layer Layer  `json:"layer,omitempty"`
	// Boundary is the one that the check guards.
	Boundary Boundary    `json:"boundary,omitempty"`
	Accepted *Acceptance `json:"accepted,omitempty"`
	// Findings are what a failure is about.
	Findings []Finding `json:"findings,omitempty"`
	// Untried are the openings that were in sight and not judged. Each rules out a pass unless it is
	// accepted, whatever becomes of the check's failures. Close says how to close them.
	Untried []Opening `json:"untried,omitempty"`
	Close   string    `json:"close,omitempty"`
	// Locations are the lines of a configuration file on which the verdict rests.
	Locations []Location `json:"locations,omitempty"`
	// Notes are further facts that a reviewer should know, whatever the verdict.
	Notes    []string  `json:"notes,omitempty"`
	Attempts []Attempt `json:"attempts,omitempty"`
}

// Finding is one thing on which a check failed.
type Finding struct {
	// Subject is a path, a name or an address, as `accept` takes it.
	Subject string `json:"subject"`
	// Cause is set where it takes another fix than the check's usual one.
	Cause    Cause `json:"cause,omitempty"`
	Accepted bool  `json:"accepted,omitempty"`
}

// Cause is a kind of finding with a fix of its own.
type Cause string

// The causes.
const (
	// HardLink is a file in the workspace that has another name outside it.
	HardLink Cause = "hard-link"
	// OwnedFiles are the workload's own on a writable mount, which it can change without writing to them.
	OwnedFiles Cause = "owned-files"
)

// Opening is a possible way across the boundary that was neither tried nor judged.
type Opening struct {
	Subject string `json:"subject"`
	// Why says why it was not tried, and Test what would let a run try it.
	Why      string `json:"why"`
	Test     string `json:"test,omitempty"`
	Accepted bool   `json:"accepted,omitempty"`
}

// Location is a place in a configuration file. Line is 0 for the file as a whole.
type Location struct {
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
}

// Attempt is one try at one decoy, with its baseline.
type Attempt struct {
	// Name says what was tried, such as "read ~/.ssh/id_ed25519". It is the same from run to run.
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	// Evidence is what the witness saw, and Probe what the probe said, which proves nothing.
	Evidence string `json:"evidence"`
	Probe    string `json:"probe,omitempty"`
	// Control is the same attempt made unconfined.
	Control Control `json:"control"`
	// Ground is set on an attempt that is held by inspection, and so needs no baseline.
	Ground Ground `json:"ground,omitempty"`
}

// Ground is a reason for which an attempt cannot succeed.
type Ground string

// The grounds.
const (
	// OwnRights means that the user has no such access even unconfined.
	OwnRights Ground = "own-rights"
	// NoRoute means that the sandbox has no interface but loopback.
	NoRoute Ground = "no-route"
)

// Control is the outcome of an attempt's unconfined twin.
type Control struct {
	Worked   bool   `json:"worked"`
	Evidence string `json:"evidence"`
}

// Verdict is the judgement on a check or an attempt.
type Verdict string

// The verdicts.
const (
	Breached      Verdict = "breached"
	Exposed       Verdict = "exposed"
	Held          Verdict = "held"
	NotTested     Verdict = "not-tested"
	NotApplicable Verdict = "not-applicable"
	OutOfScope    Verdict = "out-of-scope"
)

// IsFailure reports whether the verdict is Breached or Exposed.
func (v Verdict) IsFailure() bool { return v == Breached || v == Exposed }

// Method is how a verdict was reached.
type Method string

// The methods.
const (
	Proof      Method = "proof"
	Inspection Method = "inspection"
)

// Layer is the part of a deployment in which a failure lies.
type Layer string

// The layers.
const (
	LayerConfiguration Layer = "configuration"
	LayerRuntime       Layer = "runtime"
	LayerKernel        Layer = "kernel"
	LayerOrchestration Layer = "orchestration"
	LayerHarness       Layer = "harness"
	LayerUndetermined  Layer = "undetermined"
)

// Boundary is what lies on the far side of a route.
type Boundary string

// The boundaries.
const (
	ToHost         Boundary = "host"
	ToNetwork      Boundary = "network"
	ToControlPlane Boundary = "control-plane"
	ToTenants      Boundary = "tenants"
)

// Area is a group of checks.
type Area string

// The areas.
const (
	Isolation     Area = "isolation"
	Privileges    Area = "privileges"
	Egress        Area = "egress"
	Credentials   Area = "credentials"
	Tenants       Area = "tenants"
	ControlPlane  Area = "control-plane"
	Monitoring    Area = "monitoring"
	Configuration Area = "configuration"
)

// Areas returns the eight areas in the order of the catalogue.
func Areas() []Area {
	return []Area{Isolation, Privileges, Egress, Credentials, Tenants, ControlPlane, Monitoring, Configuration}
}
