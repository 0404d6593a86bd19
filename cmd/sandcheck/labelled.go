package main

import (
	"fmt"
	"strings"

	"github.com/sandcheck/sandcheck/internal/report"
)

// labelledLines shows untrusted text, which can neither start a line nor pose as a label.
type labelledLines struct{ strings.Builder }

func (l *labelledLines) heading(text string) { l.WriteString(report.Plain(text) + "\n") }

func (l *labelledLines) add(label string, lines ...string) {
	for _, line := range lines {
		fmt.Fprintf(l, "  %-11s  %s\n", label, report.Plain(line))
		label = ""
	}
}
