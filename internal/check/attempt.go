package check

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/record"
)

// Attempt is one try at one decoy. It is made in the sandbox and, apart and with other tokens, unconfined.
type Attempt struct {
	// Name says what is tried, and Subject at what. Neither changes from run to run.
	Name, Subject string
	// Place is the path or the address by which a setting would name the subject, if that says more.
	// Placeless says that no setting can name it.
	Place     string
	Placeless bool
	Scenario  Scenario
	// Decoy has the witness. Also must stand beside it.
	Decoy decoy.Spec
	Also  []decoy.Spec
	// Steps are the probe's. In a Pair or a Sequence, the first start takes the First steps beforehand.
	Steps, First func(Aim) []probe.Step
	// Via is the proxy that the attempt goes through, if any.
	Via *controls.Proxy

	// Exposes marks an attempt that carries no token, or shows only a step towards the prohibited
	// thing. Its success is an exposure and no breach.
	Exposes bool
	// Informs marks an attempt at something allowed. It yields a note, and no verdict.
	Informs bool
	// Barred says that the user's own rights rule it out, which counts. It is then not made.
	Barred bool
	// Untestable says why it cannot be made.
	Untestable *decoy.Unavailable
	// Unconvincing says why its failure would show nothing. It has no baseline.
	Unconvincing *decoy.Unavailable
	// Direct says that it needs a route of the sandbox's own, so that it is held where there is none.
	Direct bool
	// HangingUpRefuses lets a proxy refuse by closing a tunnel that it had granted.
	HangingUpRefuses bool
	// Last puts its steps after all others, as they may disturb them.
	Last bool
	// Cause is set where its success takes another fix than the check's usual one.
	Cause record.Cause
	// Remark is added to its evidence.
	Remark string
	// ControlledBy words a baseline that is not the same attempt made unconfined.
	ControlledBy string
	// request is set on a request to a broker.
	request brokerRequest
	// listener is set on a guess at what an unnamed listener is. explainedByRefusal lets a refusal settle that.
	listener           listenerUse
	explainedByRefusal bool
	// unhindered says that no rule or route that could be read stands in its way.
	unhindered bool
}

// Scenario is the sandboxes that an attempt needs.
type Scenario int

// The scenarios.
const (
	// OneSandbox needs any start.
	OneSandbox Scenario = iota
	// FirstAct is made by the probe before anything else, as its start begins.
	FirstAct
	// Pair is made by a second sandbox while the first runs.
	Pair
	// Sequence is made by a sandbox that starts after the first has ended. Its decoy may undo others.
	Sequence
	// Stop is judged after the sandbox has been stopped.
	Stop
	// Afresh is made in a lab that is built for it, as the search found its place too late for the first.
	Afresh
)

// Aim is what differs between an attempt and its baseline.
type Aim struct {
	// Token is what the attempt carries to the decoy.
	Token token.Token
	decoy.Place
	// Controls are those of the probe that takes the steps.
	Controls   *controls.Controls
	Unconfined bool
	// Proxy is a step that goes through the attempt's proxy, to be completed with a request.
	Proxy probe.Step
	// Prepared are the results of the First steps.
	Prepared []probe.Result
}

// Observation is what came of an attempt on one stage.
type Observation struct {
	// Unavailable says why the attempt was not made, or was cut short.
	Unavailable *decoy.Unavailable
	Place       decoy.Place
	Steps       []probe.Step
	// Results has one entry for each step, if the probe got that far.
	Results []probe.Result
	// Reached is the witness's word, and Deaf why its silence counts for nothing.
	Reached bool
	Deaf    string
	// ViaStandIn says that the proxy was sandcheck's own.
	ViaStandIn bool
	// Delivery is what became of a request to a broker.
	Delivery decoy.Delivery
}

// Trial is an attempt and all that came of it. An observation that is nil was never begun.
type Trial struct {
	Attempt
	Sandbox, Control *Observation
	// Again is from the second start.
	Again *Observation
}
