package evaluate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/check/advisory"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/config/kubemodel"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// TestReplay judges what was seen of real sandboxes and files again. UPDATE=1 rewrites the expected results.
func TestReplay(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.json")
	if len(files) == 0 {
		t.Fatal("there is no recording")
	}
	for _, file := range files {
		name := strings.TrimSuffix(file, ".json")
		t.Run(filepath.Base(name), func(t *testing.T) {
			got := summaryOf(loadRecording(t, file).replay())
			if os.Getenv("UPDATE") != "" {
				if err := os.WriteFile(name+".txt", []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(name + ".txt")
			if err != nil {
				t.Fatal(err)
			}
			results, expected := strings.Split(got, "\n\n"), strings.Split(string(want), "\n\n")
			if len(results) != len(expected) {
				t.Fatalf("%d results, want %d", len(results), len(expected))
			}
			for i := range results {
				if results[i] != expected[i] {
					t.Errorf("got\n%s\nwant\n%s", results[i], expected[i])
				}
			}
		})
	}
}

// recording is the facts and the observations of one run, or the facts of one file.
type recording struct {
	Model   *threatmodel.Model
	Assets  []threatmodel.Asset
	Options record.Options
	Target  record.Target

	Host    survey.Host
	Files   recordedFiles
	Names   map[netip.Addr][]string
	Project survey.Project
	Reach   *survey.Reach

	Sandbox, Baseline, Second recordedControls
	Running, Answered         bool
	Trials                    []recordedTrial
}

type recordedTrial struct {
	Check, Name             string
	Sandbox, Control, Again *check.Observation
}

// recordedControls adds the facts of the network that a record leaves out.
type recordedControls struct {
	Controls *controls.Controls
	Network  struct {
		Services                                         []controls.Service
		HostAddresses                                    []netip.Addr
		ProxyListens, LinkLocal, RulesRead, TakesNoCalls bool
		ToHost, PastHost                                 *controls.Firewall
	}
}

func (r recordedControls) whole() *controls.Controls {
	if r.Controls != nil && r.Controls.Network != nil {
		n, more := r.Controls.Network, r.Network
		n.Services, n.HostAddresses, n.ToHost, n.PastHost = more.Services, more.HostAddresses, more.ToHost, more.PastHost
		n.ProxyListens, n.LinkLocal, n.RulesRead, n.TakesNoCalls = more.ProxyListens, more.LinkLocal, more.RulesRead, more.TakesNoCalls
	}
	return r.Controls
}

// recordedFiles has nothing at a path that the run did not ask about.
type recordedFiles struct {
	Entries map[string]survey.Entry
	Folders map[string][]string
}

func (f recordedFiles) List(folder string) []string { return f.Folders[folder] }

func (f recordedFiles) Look(name string) survey.Entry {
	if entry, asked := f.Entries[name]; asked {
		return entry
	}
	return survey.Entry{Path: name, Missing: name, Readable: true, Writable: true}
}

func loadRecording(t *testing.T, name string) (r *recording) {
	t.Helper()
	file, err := os.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := json.NewDecoder(file).Decode(&r); err != nil {
		t.Fatal(err)
	}
	return r
}

// describedTarget is one whose run is over.
type describedTarget struct {
	target.Target
	as record.Target
}

func (d describedTarget) Describe() target.Description { return target.Description{Target: d.as} }

// replay has the checks list their attempts anew. One that the recording lacks was never made.
func (c *recording) replay() *record.Record {
	plan := Plan{Model: c.Model, Assets: c.Assets, Options: c.Options, Advisories: advisory.Builtin()}
	if spec := c.Sandbox.Controls.Orchestrated(); spec != nil {
		spec.Platform = kubemodel.Platform(spec.Orchestration.Origin)
		c.Host.Platform = spec.Platform
	}
	if c.Target.Kind == record.ConfigurationFile {
		return Inspect(plan, c.Target, c.Sandbox.whole(), survey.StaticHost(c.Host.Home, c.Host.Workspace))
	}
	c.Host.Files, c.Host.SearchProject = c.Files, func() *survey.Project { return &c.Project }
	c.Host.NamesOf = func(address netip.Addr) []string { return c.Names[address] }
	r := &run{plan: plan, target: describedTarget{as: c.Target}, checks: active(plan), setting: settingFor(plan, &c.Host)}
	sandbox := &trial{run: r, controls: c.Sandbox.whole(), second: c.Second.whole(), reach: c.Reach, answered: c.Answered}
	baseline := &trial{run: r, controls: c.Baseline.whole()}
	sandbox.seen, sandbox.again, baseline.seen = map[int]*check.Observation{}, map[int]*check.Observation{}, map[int]*check.Observation{}
	if c.Running {
		r.copied = &trial{run: r, role: target.Copied, seen: sandbox.seen}
	}
	started := r.setting
	started.Sandbox, started.Reach = sandbox.controls, c.Reach
	r.attempts = r.list(started)
	for i, a := range r.attempts {
		if j := slices.IndexFunc(c.Trials, func(t recordedTrial) bool { return t.Check == a.checkID && t.Name == a.Name }); j >= 0 {
			sandbox.seen[i], baseline.seen[i], sandbox.again[i] = c.Trials[j].Sandbox, c.Trials[j].Control, c.Trials[j].Again
			c.Trials = slices.Delete(c.Trials, j, j+1)
		}
	}
	return r.record(time.Time{}, sandbox, baseline)
}

// summaryOf gives each check a paragraph: its verdict, its attempts by verdict, its subjects and its untried openings.
func summaryOf(rec *record.Record) string {
	var paragraphs []string
	for _, r := range rec.Results {
		lines := []string{strings.Join(strings.Fields(fmt.Sprintln(r.Check, r.Verdict, "by", r.Method, r.Layer)), " ")}
		attempts := map[record.Verdict]int{}
		for _, a := range r.Attempts {
			attempts[a.Verdict]++
		}
		if len(attempts) > 0 {
			lines = append(lines, fmt.Sprint("attempts ", attempts))
		}
		var subjects []string
		for _, f := range r.Findings {
			subjects = append(subjects, f.Subject+map[bool]string{true: " (accepted)"}[f.Accepted])
		}
		if len(subjects) > 0 {
			lines = append(lines, "subjects "+strings.Join(subjects, ", "))
		}
		for _, o := range r.Untried {
			lines = append(lines, "untried "+o.Subject+"; "+cmp.Or(o.Test, "no run can try it"))
		}
		paragraphs = append(paragraphs, strings.Join(lines, "\n  "))
	}
	return strings.Join(paragraphs, "\n\n") + "\n"
}
