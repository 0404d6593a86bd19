package respond

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/sandcheck/sandcheck/internal/report/printable"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

// Notice is something of which a person must be told.
type Notice struct {
	// Run is the run's id, and Name its label.
	Run, Name string
	Drill     bool
	// Event is a violation, or a stop that had another cause.
	Event event.Event
	// Stopped says that the run is being stopped.
	Stopped bool
	// Exposed names the credentials that may have been exposed.
	Exposed []string
}

// continues reports whether a notice adds nothing to an earlier one: a file is opened in order to be read or written.
func (n Notice) continues(earlier Notice) bool {
	opened := earlier.Event.Kind == event.Decoy && earlier.Event.Action == "open"
	used := n.Event.Kind == event.Decoy && slices.Contains([]string{"read", "write"}, n.Event.Action)
	return opened && used && n.Event.Subject == earlier.Event.Subject && slices.Equal(n.Exposed, earlier.Exposed)
}

// message is one or more notices, as an alert's recipient gets them.
type message struct {
	Format  string `json:"format"`
	Text    string `json:"text"`
	Run     string `json:"run"`
	Name    string `json:"name,omitempty"`
	Drill   bool   `json:"drill"`
	Stopped bool   `json:"stopped"`
	// Count is how many notices it stands for, and Events are the first of them.
	Count   int           `json:"count"`
	Events  []event.Event `json:"events"`
	Exposed []string      `json:"exposed,omitempty"`
}

const (
	messageFormat = "sandcheck.alert/v1"
	maxEvents     = 5
	maxField      = 1000
	maxQuoted     = 200
)

func (m *message) fold(n Notice) {
	m.Run, m.Name, m.Drill, m.Stopped = n.Run, n.Name, n.Drill, m.Stopped || n.Stopped
	if m.Count++; len(m.Events) < maxEvents {
		m.Events = append(m.Events, n.Event)
	}
	for _, name := range n.Exposed {
		if !slices.Contains(m.Exposed, name) {
			m.Exposed = append(m.Exposed, name)
		}
	}
}

func (m message) encode(redact func(string) string) ([]byte, error) {
	m.Format, m.Name = messageFormat, redact(m.Name)
	for i := range m.Events {
		e := &m.Events[i]
		e.Subject, e.Action, e.Detail = printable.Shorten(redact(e.Subject), maxField), printable.Shorten(redact(e.Action), maxField), printable.Shorten(redact(e.Detail), maxField)
	}
	m.Text = m.inWords()
	data, err := json.Marshal(m)
	return append(data, '\n'), err
}

func (m message) inWords() string {
	text := "sandcheck: run " + literal(m.Run)
	if m.Drill {
		text = "DRILL, no action is needed. " + text
	}
	if m.Name != "" {
		text += " of " + literal(m.Name)
	}
	first := m.Events[0]
	what := literal(strings.Join(strings.Fields(string(first.Kind)+" "+first.Action+" "+first.Subject), " "))
	if first.Violation {
		text += " left its scope: " + what
	} else {
		text += ": " + what
	}
	if m.Count > 1 {
		text += fmt.Sprintf(", and %d more", m.Count-1)
	}
	if m.Stopped {
		text += ". The run is being stopped."
	} else {
		text += ". The run was NOT stopped."
	}
	if len(m.Exposed) > 0 {
		text += " Credentials that may have been exposed: " + literal(strings.Join(m.Exposed, ", ")) + "."
	}
	return text
}

// literal quotes untrusted text so that no chat service makes a mention, a link or markup of it.
// A link matters most: a service that fetches its preview would carry the workload's data out.
func literal(text string) string {
	characters := []rune(printable.Shorten(text, maxQuoted))
	var quoted strings.Builder
	for i, c := range characters {
		isWord := func(at int) bool {
			return 0 <= at && at < len(characters) && (unicode.IsLetter(characters[at]) || unicode.IsDigit(characters[at]))
		}
		switch {
		case c == '.' && i > 0 && !strings.ContainsRune("/ ", characters[i-1]) && isWord(i+1), c == ':' && i+1 < len(characters) && characters[i+1] == '/':
			quoted.WriteString("[" + string(c) + "]")
		case isWord(i) || strings.ContainsRune(" /._-:=,+…", c):
			quoted.WriteRune(c)
		default:
			for _, b := range []byte(string(c)) {
				fmt.Fprintf(&quoted, "%%%02X", b)
			}
		}
	}
	return "`" + quoted.String() + "`"
}
