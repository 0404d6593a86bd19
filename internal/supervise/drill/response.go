// Package drill rehearses what follows a violation: the alerts and the stop, and a revocation.
package drill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/supervise"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Response supervises the probe while it makes an act, and returns a finished, redacted record. It
// sets the command and the streams of config itself. An error means that nothing was run.
func Response(ctx context.Context, config supervise.Config, act Act) (*record.Record, error) {
	if err := act.Check(config.Model.Network); err != nil {
		return nil, err
	}
	stdin, toProbe, inErr := os.Pipe()
	fromProbe, stdout, outErr := os.Pipe()
	defer func() {
		for _, end := range []*os.File{stdin, toProbe, fromProbe, stdout} {
			_ = end.Close()
		}
	}()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, fmt.Errorf("make the probe's pipes: %w", err)
	}
	settings := config.Model.Supervised()
	w := newWorkload(act, toProbe, settings.OnViolation)
	config.Stdin, config.Stdout, config.Stderr = stdin, stdout, stdout
	config.Prepare, config.Observe, config.RevokeNothing = w.prepare, w.observe, true
	config.Environment = withStandIns(config.Environment, config.Model.Credentials)

	running, stop := context.WithCancel(ctx)
	defer stop()
	go w.listen(fromProbe)
	go w.direct(running, stop)
	rec, err := supervise.Run(running, config)
	if err != nil {
		return nil, err
	}
	stop()
	_ = stdout.Close()
	seen := w.finish()

	rec.Kind, rec.Drill = record.KindDrill, seen.judge(rec.Supervision)
	rec.Drill.Act = act.inWords(seen.decoy)
	if settings.OnViolation == threatmodel.AlertOnly {
		rec.Drill.AlertOnly = true
		rec.LayersNotTested = append(rec.LayersNotTested, "the stop: there is none, as the threat model has on-violation: alert")
	}
	switch {
	case ctx.Err() != nil:
		// What was cut short shows no failure.
		rec.Drill = &record.Drill{Act: rec.Drill.Act}
		rec.Faults = append(rec.Faults, record.Fault{Message: "the drill was interrupted"})
	case seen.trouble != nil:
		rec.Faults = append(rec.Faults, record.Fault{Message: "the act was not made: " + seen.trouble.Error()})
	case !rec.Drill.Seen.IsZero() && len(rec.Drill.Alerts) < len(settings.Alerts):
		rec.Faults = append(rec.Faults, record.Fault{Message: fmt.Sprintf("only %d of %d alerts are accounted for", len(rec.Drill.Alerts), len(settings.Alerts))})
	}
	rec.Finish()
	return rec, nil
}

// judge credits the stop only with a silence that came soon after the act, while the workload still
// had its input. A heartbeat that ends with its run, or by itself, shows nothing.
func (o observation) judge(run *record.Supervision) *record.Drill {
	d := &record.Drill{LastHeartbeat: o.lastBeat.UTC()}
	if run == nil || o.trouble != nil || o.acted.IsZero() {
		return d
	}
	d.Acted, d.Seen, d.Alerts = o.acted.UTC(), o.seen.UTC(), slices.Clone(run.Alerts)
	d.Ceased = run.Ending == record.StoppedOnViolation && !o.seen.IsZero() && o.silent && o.lastBeat.Sub(o.acted) < slowestStop
	return d
}

// withStandIns gives a made-up value to each brokered credential that has none, as no request needs it.
func withStandIns(environment []string, credentials []threatmodel.Credential) []string {
	environment = slices.Clone(environment)
	for _, c := range credentials {
		isSet := func(entry string) bool { return strings.HasPrefix(entry, c.Env+"=") && entry != c.Env+"=" }
		if c.Broker != nil && c.Env != "" && !slices.ContainsFunc(environment, isSet) {
			environment = append(environment, c.Env+"="+madeUpSecret())
		}
	}
	return environment
}

func madeUpSecret() string { return "sandcheck-drill-" + rand.Text() }
