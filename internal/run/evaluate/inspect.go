package evaluate

import (
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// Inspect judges declared controls on a survey.StaticHost, and runs nothing. The caller must redact and
// finish the record, which shares its controls with c and parts of its threat model with the plan.
func Inspect(plan Plan, described record.Target, c *controls.Controls, host *survey.Host) *record.Record {
	r := &run{plan: plan, setting: settingFor(plan, host)}
	r.setting.Software = described.Software
	setting := r.setting.Declaring(c, host)
	rec := r.blankRecord(time.Now(), target.Description{Target: described})
	rec.Kind, rec.Partial, rec.Controls = record.KindInspect, true, c
	rec.Results = r.results(rec, func(c check.Check) (record.Result, []check.Subject) { return c.Judge(setting, nil) })
	return rec
}
