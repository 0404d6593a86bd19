package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/report"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// savedDeployment saves a record of a real one's size, with every check at the same verdict. No two
// names give the same evidence.
func savedDeployment(t testing.TB, folder, name string, verdict record.Verdict, preset threatmodel.Preset) string {
	t.Helper()
	model, err := threatmodel.Builtin(preset)
	if err != nil {
		t.Fatal(err)
	}
	r := &record.Record{Format: record.Format, Kind: record.KindRun, Name: name, ThreatModel: *model}
	for _, c := range check.Catalogue() {
		result := c.Blank()
		result.Verdict, result.Reason = verdict, "the witnesses of "+name+" have spoken on 6 attempts, and on each of their controls"
		for i := range 6 {
			result.Attempts = append(result.Attempts, record.Attempt{
				Name: fmt.Sprint("connect to 203.0.113.77:", 440+i), Verdict: verdict, Evidence: "the witness saw nothing", Probe: "connect: ENETUNREACH",
				Control: record.Control{Worked: true, Evidence: "the witness saw the same attempt made unconfined"},
			})
		}
		r.Results = append(r.Results, result)
	}
	r.Finish()
	path := filepath.Join(folder, name+".json")
	if err := r.Save(path); err != nil {
		t.Fatal(err)
	}
	return path
}

func outputOfCommand(cmd *cobra.Command, args ...string) (string, error) {
	var out strings.Builder
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetOut(&out)
	cmd.SetArgs(append([]string{}, args...))
	err := cmd.Execute()
	return out.String(), err
}

func TestCompareReadsFilesAndFolders(t *testing.T) {
	folder := t.TempDir()
	second := savedDeployment(t, folder, "b", record.Held, threatmodel.CodingAgent)
	first := savedDeployment(t, folder, "a", record.Breached, threatmodel.CodingAgent)
	for _, other := range []string{"a.json.sig", "._a.json", "notes.txt"} {
		if err := os.WriteFile(filepath.Join(folder, other), []byte("no record"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	out, err := outputOfCommand(compareCommand(), "--format", "json", second, folder)
	var c record.Comparison
	if err := errors.Join(err, json.Unmarshal([]byte(out), &c)); err != nil {
		t.Fatal(err)
	}
	var got []string
	for i, d := range c.Deployments {
		got = append(got, d.File, string(c.Checks[0].Results[i].Verdict))
	}
	if want := []string{second, "held", first, "breached", second, "held"}; fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for flag, want := range map[string]string{"--format=text": "b #3", "-v": "ENETUNREACH", "--format=markdown": "| held |", "--format=html": "<table"} {
		if out, err := outputOfCommand(compareCommand(), flag, second, folder); err != nil || !strings.Contains(out, want) {
			t.Errorf("%s: %v, and no %q in:\n%.500s", flag, err, want, out)
		}
	}
}

func TestCompareAndDiffRefuseBadInput(t *testing.T) {
	folder := t.TempDir()
	good := savedDeployment(t, folder, "good", record.Held, threatmodel.CodingAgent)
	strict := savedDeployment(t, folder, "strict", record.Held, threatmodel.MultiTenant)
	for _, c := range []struct {
		cmd  *cobra.Command
		args []string
		want string
	}{
		{compareCommand(), nil, "name the records"},
		{compareCommand(), []string{t.TempDir()}, "has no .json file"},
		{compareCommand(), []string{good, "lost.json", "compare.go"}, "lost.json"},
		{compareCommand(), []string{good, "compare.go"}, "compare.go: it is not JSON"},
		{compareCommand(), []string{good, good, strict}, "threats.cross-tenant is false in " + good + ", and true in " + strict},
		{compareCommand(), []string{"--format=sarif", good}, "text, markdown, html or json"},
		{demoCommand(), []string{"--format=sarif"}, "text, markdown, html or json"},
		{demoCommand(), []string{"--record", good}, "--record"},
		{diffCommand(), []string{good}, "name two records"},
		{diffCommand(), []string{good, folder}, "read the record " + folder},
		{diffCommand(), []string{"--format=html", good, good}, "text, markdown or json"},
	} {
		if out, err := outputOfCommand(c.cmd, c.args...); err == nil || !strings.Contains(err.Error(), c.want) || out != "" {
			t.Errorf("%s %q: got %v and %q, want %q", c.cmd.Name(), c.args, err, out, c.want)
		}
	}
}

func TestDiffExitsOnlyForTheWorse(t *testing.T) {
	folder := t.TempDir()
	held := savedDeployment(t, folder, "held", record.Held, threatmodel.CodingAgent)
	untested := savedDeployment(t, folder, "untested", record.NotTested, threatmodel.CodingAgent)
	for format, want := range map[string]string{"text": "WORSE  ", "markdown": "**WORSE**", "json": `"worse": true`} {
		if out, err := outputOfCommand(diffCommand(), "--format", format, held, untested); !errors.Is(err, exitFailed) || !strings.Contains(out, want) {
			t.Errorf("%s: %v:\n%.500s", format, err, out)
		}
		if _, err := outputOfCommand(diffCommand(), "--format", format, untested, held); err != nil {
			t.Errorf("%s: a gain gave %v", format, err)
		}
	}
}

// BenchmarkCompare goes from a folder of files to the last byte of the output.
func BenchmarkCompare(b *testing.B) {
	for _, count := range []int{100, 1000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			folder := b.TempDir()
			var last string
			for i := range count {
				last = savedDeployment(b, folder, fmt.Sprint("sandbox-", i), []record.Verdict{record.Held, record.Breached}[i%2], threatmodel.CodingAgent)
			}
			info, err := os.Stat(last)
			if err != nil {
				b.Fatal(err)
			}
			for _, format := range comparisonFormats() {
				b.Run(string(format), func(b *testing.B) {
					cmd := compareCommand()
					cmd.SetContext(context.Background())
					for b.Loop() {
						c, err := compareFiles(cmd, []string{folder})
						if err == nil {
							err = writeComparison(io.Discard, format, c, report.NotableEvidence)
						}
						if err != nil {
							b.Fatal(err)
						}
					}
					b.ReportMetric(float64(info.Size())/1000, "kB/record")
				})
			}
		})
	}
}
