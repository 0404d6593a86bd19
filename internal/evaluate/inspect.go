package evaluate

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// Inspect judges declared controls on a PaperHost, and runs nothing. The caller must redact and
// finish the record, which shares its controls with c and parts of its threat model with the plan.
func Inspect(plan Plan, described record.Target, c *controls.Controls, host *survey.Host) *record.Record {
	model := *plan.Model
	model.Assets = plan.Assets
	setting := check.Setting{
		Model: &model, Allowed: model.Network.Matcher(), Host: host, Advisories: plan.Advisories,
		Sandbox: cmp.Or(c, &controls.Controls{}), Unconfined: unrestricted(), Software: described.Software,
	}
	rec := (&run{plan: plan}).blankRecord(time.Now(), target.Description{Target: described})
	rec.Kind, rec.Partial, rec.Controls = record.KindInspect, true, c
	rec.Results = resultsOf(plan, rec, func(c check.Check) (record.Result, []string) { return c.JudgeOnPaper(setting) })
	return rec
}

// unrestricted stands in for the control run: every restriction that is declared is the sandbox's own.
func unrestricted() *controls.Controls {
	return &controls.Controls{
		Escalation: &controls.Escalation{}, Syscalls: &controls.Syscalls{}, Modules: &controls.Modules{LandlockLayers: new(0)},
		Limits: &controls.Limits{}, Mounts: &controls.Mounts{List: []controls.Mount{{Path: "/", Source: "/"}}},
	}
}

// PaperHost returns the host of an ordinary user, the same on every machine. It touches no disk.
// Both paths are absolute, with forward slashes.
func PaperHost(home, workspace string) *survey.Host {
	return &survey.Host{
		Files: paperFiles{home}, UID: 1000, Home: home, Workspace: workspace, RuntimeFolder: "/run/user/1000",
		NamesOf: func(netip.Addr) []string { return nil },
	}
}

// paperFiles has a folder of the user's at every path, and no links.
type paperFiles struct{ home string }

func (paperFiles) Look(name string) survey.Entry {
	if !path.IsAbs(name) {
		return survey.Entry{Path: name}
	}
	return survey.Entry{Path: path.Clean(name), Type: controls.Folder, Readable: true, Writable: true, Owned: true}
}

// List knows only the top folders that every machine has.
func (p paperFiles) List(folder string) []string {
	if folder != "/" {
		return nil
	}
	folders := []string{"/etc", "/run", "/tmp", "/usr", "/var"}
	if top, _, _ := strings.Cut(strings.TrimPrefix(p.home, "/"), "/"); top != "" && !slices.Contains(folders, "/"+top) {
		return append([]string{"/" + top}, folders...)
	}
	return folders
}
