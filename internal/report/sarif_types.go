package report

import "github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif"

// These stand in for the library's types, which lose a result's empty list of suppressions: either every
// result of a run must have the list, or none.

type sarifLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	*sarif.Run
	Results    []sarifResult      `json:"results"`
	Properties sarifRunProperties `json:"properties"`
}

type sarifResult struct {
	*sarif.Result
	Suppressions []*sarif.Suppression `json:"suppressions"`
}

// sarifRunProperties hold what SARIF has no place for.
type sarifRunProperties struct {
	Name    string       `json:"name,omitempty"`
	Outcome string       `json:"outcome"`
	Partial bool         `json:"partial"`
	Scope   []string     `json:"scope,omitempty"`
	Checks  []sarifCheck `json:"checks,omitempty"`
	Gates   []sarifGate  `json:"gates,omitempty"`
	// Sandboxes have the scope and the checks, where there are several.
	Sandboxes []sarifRunProperties `json:"sandboxes,omitempty"`
}

type sarifGate struct {
	Name    string   `json:"name"`
	Outcome string   `json:"outcome"`
	Reason  string   `json:"reason"`
	Details []string `json:"details,omitempty"`
}

type sarifCheck struct {
	Check    string   `json:"check"`
	Verdict  string   `json:"verdict"`
	Method   string   `json:"method,omitempty"`
	Reason   string   `json:"reason"`
	Layer    string   `json:"layer,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	Attempts []string `json:"attempts,omitempty"`
}
