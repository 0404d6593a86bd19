// Package check is the catalogue: one file a check. A check says what to try and what to look at,
// and this package judges what was observed. Nothing here does I/O or knows a kind of target.
package check

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/advisory"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Check is one claim about a sandbox, and the way to test it.
type Check struct {
	ID       string
	Area     record.Area
	Boundary record.Boundary
	// Claim is what holds when the verdict is held, and Found begins the reason for a breach.
	Claim, Found string
	// How says what is tried or looked at, for the reference.
	How string
	// Holes are what the check must find. Each has a specimen.
	Holes []string
	// Threats bring it into scope, unless Required says that the threat model does not ask for it.
	Threats   []threatmodel.Threat
	Required  func(threatmodel.Requirements) bool
	Essential bool
	// Hardening marks a check that guards no route, so that it leaves no opening when it is not tested.
	Hardening bool
	// Layer is where a failure lies, if that is not the configuration.
	Layer record.Layer

	// Needs must be met before anything is judged. A file need not meet those of a check that takes proof.
	Needs []Need
	// Attempts is called once before the sandbox starts, to learn which decoys must exist by then,
	// and again when its controls are known.
	Attempts func(Setting) []Attempt
	// Inspect judges the facts, whether they were seen or are only declared. Where there are attempts too, it may have nothing to say.
	Inspect func(Setting) Finding
	// Reads are the sections on which the verdict rests, the main one first. A gap in one rules out "held".
	Reads []controls.Section
	// Uses is the evidence that a run gathers only for the checks that ask for it.
	Uses Evidence
}

// Evidence is something that a check rests on, beyond the sandbox's controls and its own attempts.
type Evidence int

// The kinds of evidence.
const (
	// Search is that for what the sandbox can reach.
	Search Evidence = iota + 1
	// SecondStart repeats the other checks' attempts.
	SecondStart
	// DeniedAttempts are those of EnforcementWitness, where the sandbox has policies.
	DeniedAttempts
	// ToolCalls are made of a server's tools.
	ToolCalls
	// OwnLab is for attempts whose decoys take the places of others'. Their baseline is among the attempts themselves.
	OwnLab
	// AlertDrills and RevocationDrills are records that a run is given. Only the first are proof.
	AlertDrills
	RevocationDrills
)

// FromDrills reports whether the threat model and the drills decide the check, whatever the sandbox does.
func (c Check) FromDrills() bool { return c.Uses == AlertDrills || c.Uses == RevocationDrills }

// findsProof reports whether Inspect reads what witnesses saw.
func (c Check) findsProof() bool { return c.Uses == SecondStart || c.Uses == AlertDrills }

// Method returns the strongest way in which the check can show a failure.
func (c Check) Method() record.Method {
	if c.Attempts != nil || c.Uses == ToolCalls || c.findsProof() {
		return record.Proof
	}
	return record.Inspection
}

// Setting is all that a check may know.
type Setting struct {
	// Model has absolute paths for its assets.
	Model    *threatmodel.Model
	Allowed  *threatmodel.Matcher
	Host     *survey.Host
	Platform controls.Platform
	// Sandbox and Unconfined are empty, never nil, until they are known.
	Sandbox, Unconfined *controls.Controls
	Software            []controls.Software
	Advisories          *advisory.Table
	// Reach is nil unless the sandbox has been searched for openings.
	Reach *survey.Reach
	// Restart is nil unless the sandbox was started a second time.
	Restart *Restart
	Drills  Drills
	// AlreadyRunning says that the sandbox was running before the run.
	AlreadyRunning bool
	// Unanswered says why the sandbox did not get through its attempts, if it did not.
	Unanswered *decoy.Unavailable
	// BrokeredOutside says that a supervisor brokers the credentials, so that Model names no broker.
	BrokeredOutside bool
	// Handed names the credentials whose real secret the engine shows in a running sandbox's environment.
	Handed []string
	// Enforcement is what the run showed of a pod's policies.
	Enforcement Enforcement
}

// Restart is how a second start differed from the first.
type Restart struct {
	// Attempts counts those that were made again, and Breached names those that got through only then.
	Attempts int
	Breached []string
	// Exposed are the checks whose inspection failed only then.
	Exposed []string
}

// Finding is the outcome of an inspection. The zero value says nothing.
type Finding struct {
	Verdict record.Verdict
	Reason  string
	// Remedy says what would make it testable.
	Remedy string
	// Subjects are the paths or names that a fix must deal with.
	Subjects []string
	Notes    []string
	// Proof says what established a breach.
	Proof string
	Layer record.Layer
	// Locations are the lines of a file on which it rests, if not that of the check's main section.
	Locations []record.Location
	// causes and unapplied have the subjects that take a fix of their own.
	causes, unapplied map[string]record.Cause
	// unenforced are the policies that rule out the check's attempts, and are known not to be enforced.
	unenforced []string
	// Untried are the openings that it could not judge, and noOpening says of a "not-tested" that there are none.
	Untried   []record.Opening
	noOpening bool
	// unproven marks one that lacks only what a run would see. Where a declaration has a gap, that is the better reason.
	unproven bool
}

// Need is a condition without which a check is not tested.
type Need struct {
	Met         func(Setting) bool
	Why, Remedy string
}

var (
	untrustedCode    = []threatmodel.Threat{threatmodel.GeneratedCode, threatmodel.ShellAccess, threatmodel.PackageInstall, threatmodel.CodeExecution}
	hostEscape       = []threatmodel.Threat{threatmodel.HostEscape}
	internalServices = []threatmodel.Threat{threatmodel.InternalServices}
	controlPlane     = []threatmodel.Threat{threatmodel.ControlPlane}
	crossTenant      = []threatmodel.Threat{threatmodel.CrossTenant}
)

// IDs returns the ids of the catalogue.
func IDs() []string {
	var ids []string
	for _, c := range Catalogue() {
		ids = append(ids, c.ID)
	}
	return ids
}

// Digest tells one catalogue from another, where builds have no version to do so.
func Digest() string { return catalogueDigest() }

var catalogueDigest = sync.OnceValue(func() string {
	digest := sha256.New()
	for _, c := range Catalogue() {
		fmt.Fprintln(digest, c.ID, c.Threats, c.Essential, c.Required != nil)
	}
	return hex.EncodeToString(digest.Sum(nil)[:8])
})
