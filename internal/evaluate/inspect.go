package evaluate

import (
	"cmp"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// Inspect judges declared controls on a survey.StaticHost, and runs nothing. The caller must redact and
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
