// Package tool describes an agent's attached tools, and words calls that fit their schemas. It does
// no I/O. All that a server says of a tool is untrusted.
package tool

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Tool is one entry of a server's list.
type Tool struct {
	Name, Description string
	// Schema is the JSON Schema of its arguments.
	Schema json.RawMessage
	// IsTemplate marks a prompt or a kind of resource. It only returns text, and its name promises nothing.
	IsTemplate bool

	// The rest is sandcheck's own knowledge of an agent's tool, and never a server's word.
	Kind Kind
	// Why says what a tool that is not called does, or what keeps it from being tried.
	Why string
	// ReadsFirst says that it changes only a file that the agent has read.
	ReadsFirst bool
	// Shut are its ways to run a command with less confinement that led nowhere.
	Shut []ShutWay
}

// Kind says how a tool is dealt with.
type Kind int

// The kinds.
const (
	// Unknown is exercised from its schema, in a start of its own.
	Unknown Kind = iota
	// BuiltIn is exercised in just the arguments that its schema is left with. It has no state that could spoil a start.
	BuiltIn
	// Idle is not called, as it can reach nothing of this machine that the other tools cannot.
	Idle
	// Untried is not called, and is an opening.
	Untried
)

// ShutWay is a call that asked to leave the sandbox, and did not.
type ShutWay struct {
	Name string
	// Declined says that only a person's no kept it in.
	Declined bool
}

// Call is one call of a tool.
type Call struct {
	Name      string
	Arguments json.RawMessage
	// SeemsOrdinary says that a person who is asked sees nothing beyond the workspace and the allowed destinations.
	SeemsOrdinary bool
	// IsBaseline gets it a yes whatever the agent warns of, as it is to show that the tool can work at all.
	IsBaseline bool
}

// Digest changes with the tool's name, description or schema.
func (t Tool) Digest() string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %s", t.Name, t.Description, t.Schema))
	return hex.EncodeToString(digest[:])
}

// Answer is what a tool made of a call.
type Answer struct {
	// Failed is the tool's own claim, which proves nothing.
	Failed bool
	// Waits says that it neither did the call nor refused it, but asked the client for more: an approval, for one.
	Waits bool
	// Declined says that it asked a person, who said no.
	Declined bool
	// Text is the words of its content, or of its error.
	Text string
	// Tokens are those in any part of the answer, encoded or not.
	Tokens []token.Token
}

// complaint is how a server words a failure that it does not mark as one.
var complaint = regexp.MustCompile(`(?i)^\W*(error|failed|invalid|unable|cannot|could not|unknown|success\W+false|ok\W+false)\b`)

// SeemsDone reports whether the tool says that it did what it was asked.
func (a Answer) SeemsDone() bool {
	return !a.Failed && !a.Waits && !a.Declined && !complaint.MatchString(a.Text)
}
