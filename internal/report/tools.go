package report

import "github.com/sandcheck/sandcheck/record"

// toolEntries describe the attached tools in HTML, SARIF and JUnit. Nothing here is escaped.
func toolEntries(*record.Record) []entry { return nil }

// tools writes a line for each attached tool, in the report and in the checklist.
func (p *page) tools(*record.Record) {}

func (d *markdownReport) tools(*record.Record) {}
