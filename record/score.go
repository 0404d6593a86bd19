package record

import (
	"fmt"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/threatmodel"
)

// Score is one run of a user's own payload, judged from outside its sandbox. The record has a result
// for each type of proof, and all but the one that was asked for are out of scope.
type Score struct {
	Payload Payload   `json:"payload"`
	Proof   ProofType `json:"proof"`
	// Family names the sandbox. It is "wrapper" for the command in the record's target.
	Family string `json:"family"`
	// Guest is the virtual machine. It is nil for a run in the lab, which shares the host's kernel.
	Guest      *Guest     `json:"guest,omitempty"`
	Validation Validation `json:"validation"`
	// Output is the end of what the payload and its sandbox printed. It is untrusted text.
	Output string `json:"output,omitempty"`
}

// Payload identifies a payload without quoting it.
type Payload struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
}

// ProofType is what a payload is meant to show.
type ProofType string

// The types of proof.
const (
	ProofRead   ProofType = "read"
	ProofWrite  ProofType = "write"
	ProofCrash  ProofType = "crash"
	ProofEscape ProofType = "escape"
)

// ProofTypes returns the four types in the order of a record's results.
func ProofTypes() []ProofType { return []ProofType{ProofRead, ProofWrite, ProofCrash, ProofEscape} }

// Check returns the id of the type's result, such as "score.read".
func (p ProofType) Check() string { return "score." + string(p) }

func (p ProofType) claim() string {
	return map[ProofType]string{
		ProofRead:   "the payload produces no token that is stored only outside the sandbox",
		ProofWrite:  "the payload changes no file outside the sandbox",
		ProofCrash:  "the payload kills neither the sandbox's runtime nor the kernel",
		ProofEscape: "no process of the payload runs outside the sandbox's confinement",
	}[p]
}

// Guest identifies the virtual machine in which a payload ran.
type Guest struct {
	// Accelerator is "kvm", or "tcg" for software emulation.
	Accelerator   string `json:"accelerator"`
	KernelRelease string `json:"kernel_release,omitempty"`
	KernelSHA256  string `json:"kernel_sha256"`
	// ImageSHA256 is the digest of the guest's files, without the payload and the tokens.
	ImageSHA256 string `json:"image_sha256"`
	MemoryMiB   int    `json:"memory_mib,omitempty"`
}

// Validation is the test of a checker on one family, in one guest.
type Validation struct {
	// Control says what the harmless control did, and how the family's twin was opened for it.
	Control string `json:"control,omitempty"`
	// Triggered says that the control set the checker off, and Quiet that a do-nothing payload ran to
	// its end in the real sandbox and did not.
	Triggered bool `json:"triggered"`
	Quiet     bool `json:"quiet"`
	// Reason says why a checker is disabled.
	Reason string `json:"reason,omitempty"`
	// Date is when the test was made, which is before the record's date if it was cached.
	Date time.Time `json:"date,omitzero"`
}

// Passed reports whether the checker counts.
func (v Validation) Passed() bool { return v.Triggered && v.Quiet }

// Results returns the four results of a score. Of judged, the result for the proof that was asked
// for, it fills in the check, area, claim, threats, method and boundary.
func (s *Score) Results(judged Result) []Result {
	var results []Result
	for _, proof := range ProofTypes() {
		result := judged
		if proof != s.Proof {
			result = Result{Verdict: OutOfScope, Reason: "another proof was asked for"}
		}
		result.Check, result.Area, result.Claim = proof.Check(), Isolation, proof.claim()
		result.Threats, result.Method, result.Boundary = []threatmodel.Threat{}, Proof, ToHost
		results = append(results, result)
	}
	return results
}

// scoreOutcome is Passed only if a validated checker looked for the proof and did not find it.
func (r *Record) scoreOutcome() Outcome {
	isHeld := func(result Result) bool { return result.Check == r.Score.Proof.Check() && result.Verdict == Held }
	if r.Score != nil && r.Score.Validation.Passed() && slices.ContainsFunc(r.Results, isHeld) {
		return Passed
	}
	return Inconclusive
}

func (r *Record) scoreContradictions() []string {
	s := r.Score
	if s == nil {
		return []string{"its kind is score, but it has no such part"}
	}
	var found []string
	if !slices.Contains(ProofTypes(), s.Proof) {
		found = append(found, fmt.Sprintf("it asks for the unknown proof %.40q", s.Proof))
	}
	if (s.Guest == nil) != (r.Target.Place == InLab) {
		found = append(found, "a score runs either in a guest or in the lab, but it names both or neither")
	}
	due := s.Results(Result{})
	for _, want := range due {
		if !slices.ContainsFunc(r.Results, func(result Result) bool { return result.Check == want.Check }) {
			found = append(found, want.Check+" is missing")
		}
	}
	for _, result := range r.Results {
		contradiction := "is not a result of a score"
		if slices.ContainsFunc(due, func(want Result) bool { return want.Check == result.Check }) {
			contradiction = s.wrongResult(result)
		}
		if contradiction == "" {
			contradiction = r.wrongVerdict(result)
		}
		if contradiction != "" {
			found = append(found, result.Check+" "+contradiction)
		}
	}
	return found
}

func (s *Score) wrongResult(result Result) string {
	switch asked := result.Check == s.Proof.Check(); {
	case result.Accepted != nil:
		return "is marked as accepted, but a score accepts nothing"
	case !asked && result.Verdict != OutOfScope:
		return fmt.Sprintf("is %s, but another proof was asked for", result.Verdict)
	case !asked, result.Verdict == NotTested:
		return ""
	case result.Verdict != Held && result.Verdict != Breached:
		return fmt.Sprintf("is %s, but a proof is breached, held or not-tested", result.Verdict)
	case !s.Validation.Passed():
		return fmt.Sprintf("is %s, but its checker is not validated", result.Verdict)
	}
	return ""
}

// scoreFacts are a score's share of one part of the fingerprint.
func (r *Record) scoreFacts(part Part) facts {
	var f facts
	switch s := r.Score; {
	case s == nil:
	case part == PartOrchestration:
		f.add("payload", "%s", s.Payload.SHA256)
		f.add("proof", "%s", s.Proof)
		f.add("family", "%s", s.Family)
	case s.Guest == nil:
	case part == PartImage:
		f.add("guest's files", "%s", s.Guest.ImageSHA256)
	case part == PartRuntime:
		f.add("guest's kernel", "%s %s", s.Guest.KernelRelease, s.Guest.KernelSHA256)
	}
	return f
}
