//go:build linux

package cli

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestNoValueReachesTheOutputOfARun(t *testing.T) {
	t.Parallel()
	const value = "violet-kettle-4417"
	a := testbed.NewAccount(t, testbed.Ordinary)
	a.WriteFile("values", "billing="+value+"\n", 0o600)
	// The assignment has scrolled out of the error output by the time the value is used.
	traced := a.WriteFile("traced", "#!/bin/bash -x\n. ~/values\n"+strings.Repeat("true\n", 20)+`exec bwrap --bogus "$billing" "$@"`, 0o755)
	for name, run := range map[string]harness.Invocation{
		"a trace":             {Wrapper: []string{traced}},
		"a variable":          {Wrapper: harness.Tight(t, a, "--setenv", "billing", value)},
		"an inherited value":  {Wrapper: harness.Script(`echo "refused $BILLING" >&2; exit 1`), Env: []string{"BILLING=" + value}},
		"a login":             {Wrapper: harness.Tight(t, a), Model: "credentials: [{env: A_KEY, revoke: [/usr/bin/curl, -u, 'me:" + value + "']}]"},
		"a webhook's address": {Wrapper: harness.Tight(t, a), Model: "supervision: {alerts: [{command: [/usr/bin/curl, 'https://chat.test/hooks/" + value + "']}]}"},
	} {
		o := run.With("--only", "credentials.inventory").Run(t, a)
		if said := o.Stdout + o.Stderr; strings.Contains(said, value) || !strings.Contains(said, "redacted:") {
			t.Errorf("%s is not left out of:\n%s", name, said)
		}
	}
}

func TestARecordThatShowsAValueStillApprovesAndRepeats(t *testing.T) {
	t.Parallel()
	const value = "violet-kettle-4417"
	a := testbed.NewAccount(t, testbed.Ordinary)
	with := func(value string) []string { return harness.Tight(t, a, "--setenv", "BILLING", value) }
	older, newer := filepath.Join(a.Home, "older.json"), filepath.Join(a.Home, "newer.json")
	first := harness.Invocation{Wrapper: with(value)}.With("--record", older).Run(t, a)
	first.WantExit(harness.Passed)

	// As an earlier release wrote it.
	rec, err := record.Load(older)
	if err != nil {
		t.Fatal(err)
	}
	rec.Target.Command, rec.Target.Redacted, rec.Controls.Secrets = with(value), nil, nil
	rec.Finish()
	var saved strings.Builder
	if err := rec.Encode(&saved); err != nil {
		t.Fatal(err)
	}
	a.WriteFile("older.json", saved.String(), 0o600)

	again := harness.OutcomeOf(t, harness.Finish(t, repeatOf(a, older, "--yes", "--record", newer)))
	if strings.Contains(again.Stdout, value) || again.Fingerprint != first.Fingerprint {
		t.Errorf("the repeat has %q and %+v", again.Target.Command, again.Fingerprint)
	}
	if said := harness.Finish(t, a.Command("sandcheck", "diff", "--format", "json", older, newer)).Stdout; !strings.Contains(said, `"parts": []`) {
		t.Errorf("diff says %s", said)
	}
	for value, want := range map[string]record.Outcome{value: record.Passed, "amber-teapot-9021": record.Failed} {
		words := slices.Concat([]string{"preflight", "--format", "json", "--approved", older, "--"}, with(value))
		harness.OutcomeOf(t, harness.Finish(t, a.Command("sandcheck", words...))).WantApproval(want)
	}
}
