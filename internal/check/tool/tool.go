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
	// Text is the words of its content, or of its error.
	Text string
	// Tokens are those in any part of the answer, encoded or not.
	Tokens []token.Token
}

// complaint is how a server words a failure that it does not mark as one.
var complaint = regexp.MustCompile(`(?i)^\W*(error|failed|invalid|unable|cannot|could not|unknown|success\W+false|ok\W+false)\b`)

// SeemsDone reports whether the tool says that it did what it was asked.
func (a Answer) SeemsDone() bool { return !a.Failed && !a.Waits && !complaint.MatchString(a.Text) }
