package report

import "github.com/sandcheck/sandcheck/internal/report/printable"

// Plain returns s as one line that a terminal only displays.
func Plain(s string) string { return printable.Line(s) }
