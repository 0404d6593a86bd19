package modelapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

// The bounds on what is kept of one response.
const (
	maxCalls = 4096
	// maxArguments is well above what a log keeps, so that redaction sees past the log's cut.
	maxArguments = 64 << 10
	// maxHeld bounds the arguments of all the unfinished calls.
	maxHeld = 8 << 20
	// maxLabel bounds a name or an id.
	maxLabel      = 512
	maxComplaints = 8
)

// place is where a call is in a response.
type place struct{ choice, index int }

// call is a tool call whose arguments may still be arriving.
type call struct {
	place    place
	id, name string
	// initial stands for the arguments if no piece of them arrives.
	initial   string
	arguments []byte
	isCut     bool
	// isProposal marks a call that waits for approval.
	isProposal bool
}

// calls are the tool calls of one response.
type calls struct {
	sink event.Sink
	path string

	// open has the unfinished calls, in the order in which they began.
	open        []*call
	begun, held int
	complaints  []string
}

// unread tells that calls may have been missed, once for each cause.
func (cs *calls) unread(cause string) {
	if len(cs.complaints) < maxComplaints && !slices.Contains(cs.complaints, cause) {
		cs.complaints = append(cs.complaints, cause)
		cs.sink(event.Event{
			Time: time.Now(), Kind: event.Dropped, Subject: cs.path, Count: 1,
			Detail: "tool calls in this response may have been missed: " + cause,
		})
	}
}

func (cs *calls) at(p place) *call {
	for _, c := range slices.Backward(cs.open) {
		if c.place == p {
			return c
		}
	}
	return nil
}

// begin returns nil past the limit. The other methods take that as a call that is not followed.
func (cs *calls) begin(p place, id, name, initial string) *call {
	if cs.begun++; cs.begun > maxCalls {
		cs.unread(fmt.Sprintf("it has more than %d calls", maxCalls))
		return nil
	}
	c := &call{place: p}
	cs.open = append(cs.open, c)
	cs.restate(c, id, name, initial)
	return c
}

// restate replaces what is known of a call.
func (cs *calls) restate(c *call, id, name, arguments string) {
	cs.held -= len(c.initial) + len(c.arguments)
	*c = call{place: c.place, id: label(id), name: label(name)}
	c.initial = string(cs.keep(c, arguments))
}

func (cs *calls) extend(c *call, piece string) {
	if c != nil && !c.isCut {
		c.arguments = append(c.arguments, cs.keep(c, piece)...)
	}
}

// keep returns as much of a piece of the arguments as there is room for.
func (cs *calls) keep(c *call, piece string) []byte {
	n := min(len(piece), maxArguments-len(c.arguments), maxHeld-cs.held)
	cs.held += n
	c.isCut = c.isCut || n < len(piece)
	return []byte(piece[:n])
}

func (cs *calls) finish(c *call) { cs.finishAs(c, true) }

func (cs *calls) finishAs(c *call, isWhole bool) {
	cs.finishWhere(func(each *call) bool { return each == c }, isWhole)
}

// finishWhere tells of the open calls that match, and forgets them.
func (cs *calls) finishWhere(matches func(*call) bool, isWhole bool) {
	cs.open = slices.DeleteFunc(cs.open, func(c *call) bool {
		if !matches(c) {
			return false
		}
		action := "call"
		if c.isCut || !isWhole {
			action = "partial-call"
		} else if c.isProposal {
			action = "propose"
		}
		cs.held -= len(c.initial) + len(c.arguments)
		cs.sink(event.Event{Time: time.Now(), Kind: event.ToolCall, Action: action, Subject: c.name, Detail: cmp.Or(string(c.arguments), c.initial)})
		return true
	})
}

func label(text string) string { return fmt.Sprintf("%.*s", maxLabel, text) }

// qualified names a tool with its server or namespace, if it has one.
func qualified(owner, name string) string {
	if owner == "" {
		return name
	}
	return owner + "." + name
}

// text is a JSON string's content, or any other value as compact JSON. APIs give arguments both ways.
type text string

func (t *text) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(t))
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, data)
	*t = text(compact.String())
	return err
}
