package supervise

import (
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/internal/report/version"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func (c *Config) home() string { return environ.Get(c.Environment, "HOME") }

// locate makes a path of the threat model's absolute.
func (c *Config) locate(path string) string { return threatmodel.Locate(path, c.Base, c.home()) }

func (c *Config) assets() []threatmodel.Asset { return c.Model.AssetsAt(c.locate) }

func (r *run) blankRecord() (*record.Record, error) {
	rec := &record.Record{
		Format: record.Format, Kind: record.KindSupervise, Name: r.Name, Date: time.Now().UTC().Truncate(time.Second),
		Options: record.Options{ModelFile: r.ModelFile}, Tool: record.Tool{Version: version.String()},
		Target: record.Target{
			Folder: r.Folder, Workspace: r.locate(r.Model.Workspace), Home: r.home(),
			Host: record.Host{OS: runtime.GOOS, Arch: runtime.GOARCH, UID: os.Geteuid()},
		},
		Results: []record.Result{}, Supervision: &record.Supervision{},
	}
	if r.Preflight != nil {
		rec.Target.Settings, rec.Gates = r.Preflight.Target.Settings, r.Preflight.Gates
	}
	var err error
	rec.ThreatModel, err = redact.CopyOf(r.Model)
	return rec, err
}

// redactorOf knows the secrets of one command line, of the environment, and of any further variables.
func (c *Config) redactorOf(command []string, further ...string) *redact.Redactor {
	return redact.New(slices.Concat(further, c.Environment), redact.VariablesOf(c.Model), command)
}

func (r *run) redact(text string) string { return r.redactor.Text(r.vetted.Redact(text)) }

func (r *run) fail(err error) {
	if err != nil {
		r.addFault(err.Error())
	}
}

func (r *run) addFault(message string) {
	if fault := (record.Fault{Message: r.redact(message)}); !slices.Contains(r.rec.Faults, fault) {
		r.rec.Faults = append(r.rec.Faults, fault)
	}
}

func (r *run) finishRecord() *record.Record {
	rec := r.rec
	for _, words := range append(redact.CommandsOf(&rec.ThreatModel), &rec.Target.Command) {
		*words, _ = r.redactorOf(*words).Command()
	}
	redact.Strings(r.redactor, rec)
	rec.Target.Redacted = redact.Names(rec.Target.Command...)
	rec.Finish()
	return rec
}
