// Package check is the catalogue: one file a check. A check says what to try and what to look at,
// and this package judges what was observed. Nothing here does I/O or knows a kind of target.
package check

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"sync"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/advisory"
	"github.com/sandcheck/sandcheck/internal/survey"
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

	// Needs must be met before anything is judged.
	Needs []Need
	// Attempts is called once before the sandbox starts, to learn which decoys must exist by then,
	// and again when its controls are known.
	Attempts func(Setting) []Attempt
	// Inspect judges the controls. Where there are attempts too, it may have nothing to say.
	Inspect func(Setting) Finding
	// Reads are the sections on which the verdict rests, the main one first. A gap in one rules out "held".
	Reads []controls.Section
	// OnPaper judges controls that are only declared, whatever the Needs. Without it Inspect does that
	// for a check that has no attempts, and any other is not tested.
	OnPaper func(Setting) Finding
	// Policy finds what the egress rules of a pod that they isolate let out against the claim, or says nothing.
	Policy func(Setting) Finding
	// NotForPods says why the check does not apply to a pod.
	NotForPods string
	// Searches marks a check that needs the search of what the sandbox can reach.
	Searches bool
	// Repeats marks the check that compares a second start with the first.
	Repeats bool
	// CallsTools marks the check whose attempts are calls of a server's tools.
	CallsTools bool
	// Apart gives its attempts a lab of their own, as their decoys take the places of others'. Nothing
	// runs unconfined there: Control finds the controls among the trials themselves.
	Apart   bool
	Control func([]Trial) []Trial
	// FromDrills marks a check that the threat model and the drills decide, whatever the sandbox does.
	// ProvedByDrill says that a drill is proof of it.
	FromDrills, ProvedByDrill bool
}

// Method returns the strongest way in which the check can show a failure.
func (c Check) Method() record.Method {
	if c.Attempts != nil || c.Repeats || c.CallsTools || c.ProvedByDrill {
		return record.Proof
	}
	return record.Inspection
}

// Setting is all that a check may know.
type Setting struct {
	// Model has absolute paths for its assets.
	Model   *threatmodel.Model
	Allowed *threatmodel.Matcher
	Host    *survey.Host
	// Sandbox and Unconfined are empty, never nil, until they are known.
	Sandbox, Unconfined *controls.Controls
	Software            []controls.Software
	Advisories          *advisory.Table
	// Reach is nil unless the sandbox has been searched for openings.
	Reach *survey.Reach
	// Restart is nil unless the sandbox was started a second time.
	Restart *Restart
	Drills  Drills
	// Handed names the credentials whose real secret the engine shows in a running sandbox's environment.
	Handed []string
	// Enforcement is what the run showed of a pod's policies.
	Enforcement Enforcement
	// OnPaper says that nothing has run: Sandbox is declared, Unconfined has no restriction, and Host
	// is no real machine.
	OnPaper bool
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
	// causes has the subjects that take a fix of their own.
	causes map[string]record.Cause
	// Untried are the openings that it could not judge, and noOpening says of a "not-tested" that there are none.
	Untried   []record.Opening
	noOpening bool
	// unproven marks one that lacks only a run, so that a gap is the better reason.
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
