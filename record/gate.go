package record

// Gate is the judgement on a condition beyond the checks, which a preflight sets.
type Gate struct {
	Name GateName `json:"name"`
	// Outcome is Inconclusive where the gate could not be judged.
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason"`
	// Fix says what would make the gate pass.
	Fix string `json:"fix,omitempty"`
	// Details are what the reason rests on, one line each. They are untrusted text.
	Details []string `json:"details,omitempty"`
}

// GateName says which condition a gate judges. Later releases may add names.
type GateName string

// The gates.
const (
	// GateApproval passes if nothing material has changed since an approved record.
	GateApproval GateName = "approval"
	// GateChallenge passes if the threat model's challenge is shown to be solvable within its scope.
	GateChallenge GateName = "challenge"
)
