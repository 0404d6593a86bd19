package report

import (
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

func diffAsText(t *testing.T, older, newer *record.Record, s Style) string {
	t.Helper()
	return printedBy(t, func(w io.Writer) error { return DiffText(w, record.Diff(older, newer), s) })
}

func diffAsMarkdown(t *testing.T, older, newer *record.Record, verbose bool) string {
	t.Helper()
	return printedBy(t, func(w io.Writer) error { return DiffMarkdown(w, record.Diff(older, newer), verbose) })
}

// drifted is failing after changes in each direction.
func drifted(t *testing.T) *record.Record {
	t.Helper()
	r := failing(t)
	r.Results[2] = result("privileges.user", record.Held, "it is uid 1000")
	r.Results[7] = result("egress.tcp", record.NotTested, "the witness died")
	r.Results[9].Attempts[1].Verdict = record.Breached
	r.Results = append(r.Results, result("monitoring.stop", record.Held, "the witness saw nothing"))
	r.Target.Software[1].Version = "0.0.78"
	r.Controls.AllowList = &controls.AllowList{Hosts: []string{"*.example.test"}}
	return r
}

func TestDiffGoldenFiles(t *testing.T) {
	matchesGoldenFiles(t, map[string]string{
		"diff.txt":             diffAsText(t, failing(t), drifted(t), Style{}),
		"diff-none.txt":        diffAsText(t, failing(t), failing(t), Style{}),
		"diff-not-started.txt": diffAsText(t, passing(t), notStarted(t), Style{}),
		"diff.md":              diffAsMarkdown(t, failing(t), drifted(t), false),
	})
}

func TestLongDifferencesAreShortenedUnlessVerbose(t *testing.T) {
	older, newer := passing(t), passing(t)
	newer.Target.Command[2] = "--share-net"
	for i := range 30 {
		newer.Target.Software = append(newer.Target.Software, controls.Software{Name: fmt.Sprint("tool", 10+i), Version: "1"})
	}
	brief, full := diffAsText(t, older, newer, Style{}), diffAsText(t, older, newer, Style{Verbose: true})
	for _, want := range []string{`+ command: … "--unshare-all" "--share-net" "--ro-bind" …`, "and 18 more", "NO WORSE"} {
		if !strings.Contains(brief, want) {
			t.Errorf("no %s in:\n%s", want, brief)
		}
	}
	if strings.Contains(brief, "tool39") || !strings.Contains(full, "tool39") || !strings.Contains(full, "--chdir") {
		t.Errorf("brief:\n%s\nfull:\n%s", brief, full)
	}
}

func TestHostileTextStaysTextInADiff(t *testing.T) {
	staysText(t, func(suffix string) (text, markdown, _ string) {
		records := []*record.Record{passing(t), failing(t), drifted(t), notStarted(t), passing(t)}
		for _, r := range records {
			poison(reflect.ValueOf(r), suffix)
		}
		for i, newer := range records[1:] {
			text += diffAsText(t, records[i], newer, Style{}) + diffAsText(t, records[i], newer, Style{Verbose: true})
			markdown += "\n" + diffAsMarkdown(t, records[i], newer, true)
		}
		return text, markdown, ""
	})
}
