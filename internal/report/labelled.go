package report

import (
	"fmt"
	"strings"
)

// Labelled shows untrusted text, which can neither start a line nor pose as a label.
type Labelled struct{ strings.Builder }

// Heading writes a line with no label.
func (l *Labelled) Heading(text string) { l.WriteString(Plain(text) + "\n") }

// Add writes lines, of which the first has the label.
func (l *Labelled) Add(label string, lines ...string) {
	for _, line := range lines {
		fmt.Fprintf(l, "  %-11s  %s\n", label, Plain(line))
		label = ""
	}
}
