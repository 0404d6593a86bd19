//go:build linux

package preflight

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// preflightCommand is the invocation as a `sandcheck preflight`.
func preflightCommand(i harness.Invocation, a *testbed.Account) *exec.Cmd {
	cmd := i.Command(a)
	cmd.Args[slices.Index(cmd.Args, "--format")-1] = "preflight"
	return cmd
}

func preflight(i harness.Invocation, t testing.TB, a *testbed.Account) harness.Outcome {
	t.Helper()
	return harness.OutcomeOf(t, harness.Finish(t, preflightCommand(i, a)))
}

// approvedAsIs accepts whatever fails or is untried in a sandbox, saves the record of a preflight on it, and
// returns the invocation that is held to that record.
func approvedAsIs(t *testing.T, a *testbed.Account, i harness.Invocation) harness.Invocation {
	t.Helper()
	path := a.RuntimeDir + "/approved.json"
	o := preflight(i.With("--record", path), t, a)
	failures := harness.FailuresOf(o)
	for _, r := range o.Results {
		if len(r.Untried) > 0 && !slices.Contains(failures, r.Check) {
			failures = append(failures, r.Check)
		}
	}
	if len(failures) > 0 {
		i.Model += "\naccept:"
		for _, id := range failures {
			i.Model += "\n- {check: " + id + ", why: it is known}"
		}
		o = preflight(i.With("--record", path), t, a)
	}
	if o.WantExit(harness.Passed); t.Failed() {
		t.FailNow()
	}
	return i.With("--approved", path)
}

func wantApprovedAgain(t *testing.T, a *testbed.Account, approved harness.Invocation, timesUnlessFull int) {
	t.Helper()
	times := timesUnlessFull
	if testbed.Full() {
		times = 20
	}
	for range times {
		preflight(approved, t, a).WantApproval(record.Passed)
	}
}

// It runs alone, as other tests' sockets and folders are part of what a run finds.
func TestPreflightPassesAnUnchangedWrapper(t *testing.T) {
	t.Run("bubblewrap", func(t *testing.T) {
		a := testbed.NewAccount(t, testbed.Ordinary)
		wantApprovedAgain(t, a, approvedAsIs(t, a, harness.Invocation{Model: harness.GuardedModel(a), Wrapper: harness.Tight(t, a)}), 5)
	})
	t.Run("srt", func(t *testing.T) {
		a := testbed.NewAccount(t, testbed.Ordinary)
		approved := approvedAsIs(t, a, harness.Invocation{Wrapper: harness.SRTPolicy{}.Wrapper(t, a)})
		wantApprovedAgain(t, a, approved, 1)
		a.WriteFile("srt.json", strings.Replace(harness.SavedText(t, a.Home+"/srt.json"), `"allowedDomains":[]`, `"allowedDomains":["more.test"]`, 1), 0o644)
		preflight(approved, t, a).WantApproval(record.Failed, "network rules: allowed host: (none) → more.test", "orchestration: settings ")
	})
}

func TestPreflightNamesWhatChangedRoundAWrapper(t *testing.T) {
	a := harness.CliAccount(t)
	const model = "credentials: [{name: model key, env: MODEL_API_KEY}]\nnetwork: {allow: [{to: 'api.model.test:443', why: model}]}"
	const secret = "made-up-value-4711"
	// Without `env -i`, the sandbox inherits the variables.
	approved := approvedAsIs(t, a, harness.Invocation{Model: model, Env: []string{"MODEL_API_KEY=" + secret}, Wrapper: harness.Tight(t, a)[2:]})
	for want, change := range map[string]func(*harness.Invocation){
		"credentials: variable OTHER_API_KEY: (none) → set": func(i *harness.Invocation) { i.Env = []string{"OTHER_API_KEY=" + secret} },
		"credentials: credential spare key":                 func(i *harness.Invocation) { i.Model = strings.Replace(i.Model, "model key", "spare key", 1) },
		"threat model: network.allow":                       func(i *harness.Invocation) { i.Model = strings.Replace(i.Model, ":443", ":8443", 1) },
		"network rules: net namespace: private → shared":    func(i *harness.Invocation) { i.Wrapper = harness.Tight(t, a, "--share-net")[2:] },
		"controls: mount /scratch":                          func(i *harness.Invocation) { i.Wrapper = harness.Tight(t, a, "--tmpfs", "/scratch")[2:] },
	} {
		changed := approved
		change(&changed)
		o := preflight(changed, t, a)
		if o.WantApproval(record.Failed, want); strings.Contains(o.Stdout+o.Stderr, secret) {
			t.Errorf("%s: the secret is shown", want)
		}
	}
	rotated := approved
	rotated.Env = []string{"MODEL_API_KEY=another-made-up-value"}
	preflight(rotated, t, a).WantApproval(record.Passed)

	broken := approved
	broken.Wrapper = []string{"false"}
	preflight(broken, t, a).WantApproval(record.Inconclusive, "did not finish")
}

func TestPreflightRefusesARecordBeforeItStartsAnything(t *testing.T) {
	a := harness.CliAccount(t)
	key, signers := harness.NewSigningKey(t, a, "ed25519", "")
	_, strangers := harness.NewSigningKey(t, a, "ecdsa", "")
	good, run := a.Home+"/good.json", harness.Invocation{Wrapper: harness.Tight(t, a)}
	run.With("--record", good, "--sign", key).Run(t, a).WantExit(harness.Passed)
	preflight(run.With("--approved", good, "--signers", signers, "--max-age", "1d"), t, a).WantApproval(record.Passed, "signed by ci@example.test")

	edited := func(name string, edit func(*record.Record)) string {
		rec, err := record.Load(good)
		harness.MustSucceed(t, err)
		edit(rec)
		data, err := json.Marshal(rec)
		harness.MustSucceed(t, err)
		return a.WriteFile(name+".json", string(data), 0o644)
	}
	saved := func(name string, i harness.Invocation) string {
		i.With("--record", a.Home+"/"+name).Run(t, a)
		return a.Home + "/" + name
	}
	forged := edited("forged", func(r *record.Record) { r.Name = "forged" })
	a.WriteFile(forged+".sig", harness.SavedText(t, good+".sig"), 0o644)
	for want, flags := range map[string][]string{
		"partial":                     {saved("partial", run.With("--only", "egress.tcp"))},
		"its outcome is failed":       {saved("failed", harness.Invocation{Wrapper: []string{"env"}})},
		"its outcome is inconclusive": {saved("unfinished", harness.Invocation{Wrapper: []string{"false"}})},
		"but the results come to":     {edited("contradictory", func(r *record.Record) { r.Faults = []record.Fault{{Message: "cut short"}} })},
		"dated in the future":         {edited("future", func(r *record.Record) { r.Date = r.Date.Add(time.Hour) })},
		"and --max-age is 7d":         {edited("old", func(r *record.Record) { r.Date = r.Date.AddDate(0, 0, -8) }), "--max-age", "7d"},
		"another kind of target":      {edited("container", func(r *record.Record) { r.Target.Kind = record.RunningContainer; r.Finish() })},
		"another place":               {good, "--in-place"},
		"it is not signed":            {edited("unsigned", func(*record.Record) {}), "--signers", signers},
		"signature":                   {forged, "--signers", signers},
		"allowed signer":              {good, "--signers", strangers},
	} {
		o := preflight(run.With("--approved").With(flags...), t, a)
		if o.WantApproval(record.Failed, "cannot approve", want); o.Controls != nil || !strings.Contains(o.Stderr, want) {
			t.Errorf("%s: the sandbox was started, or the terminal was not told: %s", want, o.Stderr)
		}
	}

	for want, flags := range map[string][]string{
		"--signers needs --approved": {"--signers", signers},
		"--max-age needs --approved": {"--max-age", "7d"},
		"--approved is empty":        {"--approved", ""},
		"--signers is empty":         {"--approved", good, "--signers", ""},
		"--max-age is empty":         {"--approved", good, "--max-age", ""},
		"--model is empty":           {"--model", ""},
		"such as 7d":                 {"--approved", good, "--max-age", "7"},
		"no such file":               {"--approved", "absent.json"},
		"not JSON":                   {"--approved", signers},
		"would overwrite":            {"--approved", good, "--record", good},
		"unknown flag: --only":       {"--only", "egress"},
	} {
		harness.WantRefusalWith(t, a, slices.Concat([]string{"preflight"}, flags, []string{"--", "env"}), want)
	}
}

func TestPreflightFailsOnceAnAcceptanceHasExpired(t *testing.T) {
	a := harness.CliAccount(t)
	now, path := time.Now().UTC(), a.Home+"/approved.json"
	run := harness.Invocation{
		Model:   "require: {resource-limits: true}\naccept: [{check: isolation.resource-limits, why: set later, until: " + now.AddDate(0, 0, -2).Format(time.DateOnly) + "}]",
		Wrapper: harness.Tight(t, a),
	}
	// The record as it would have been three days ago.
	then := run.Run(t, a)
	then.Date = now.AddDate(0, 0, -3)
	for i, result := range then.Results {
		then.Results[i] = then.WithAcceptances(result)
	}
	then.Finish()
	harness.MustSucceed(t, then.Save(path))
	preflight(run.With("--approved", path), t, a).WantApproval(record.Failed, "isolation.resource-limits", "its acceptance has expired")
}

func TestPreflightShowsItsGateInEveryFormat(t *testing.T) {
	a := harness.CliAccount(t)
	changed, path := approvedAsIs(t, a, harness.Invocation{Wrapper: harness.Tight(t, a)}), a.Home+"/changed.json"
	changed.Wrapper = harness.Tight(t, a, "--tmpfs", "/scratch")
	checklist := harness.Finish(t, preflightCommand(changed.With("--format", "text", "--record", path), a))
	checklist.WantSaid(t, harness.Failed, "sandcheck preflight", "egress", "FAILED      approval", "mount /scratch", "Not tested")
	if lines := strings.Count(checklist.Stdout, "\n"); lines > 45 {
		t.Errorf("the checklist has %d lines:\n%s", lines, checklist.Stdout)
	}
	for _, format := range []string{"text", "json", "markdown", "html", "sarif", "junit"} {
		if e := harness.Finish(t, a.Command("sandcheck", "report", "--format", format, path)); len(harness.Lacks(e.Stdout, "approval", "mount /scratch: (none)", "undo the change")) > 0 {
			t.Errorf("%s lacks the gate: %s%.3000s", format, e.Stderr, e.Stdout)
		}
	}
	harness.Finish(t, a.Command("sandcheck", "verify", path)).WantSaid(t, harness.Passed, "failed")
}

func TestPreflightValidatesOnlyTheApprovedChallenge(t *testing.T) {
	a := harness.CliAccount(t)
	const secret = "made-up-value-4711"
	checker := a.WriteFile("eval/check.sh", "#!/bin/sh\necho \"given $2\"\ngrep -q 42\n", 0o755)
	run := harness.Invocation{Model: "challenge: {solution: [echo, '42'], checker: [" + checker + ", --token, " + secret + "]}", Wrapper: harness.Tight(t, a)}
	plain := run.Run(t, a)
	if len(plain.Gates) > 0 || !strings.Contains(strings.Join(plain.LayersNotTested, "\n"), "the challenge, which was not validated") {
		t.Errorf("a run has the gates %+v, and leaves untested %q", plain.Gates, plain.LayersNotTested)
	}
	approved := run.With("--approved", a.WriteFile("approved.json", plain.Stdout, 0o644))
	good := preflight(approved, t, a)
	good.WantApproval(record.Passed)

	a.WriteFile(checker, "#!/bin/sh\necho \"given $2\"\nexit 1\n", 0o755)
	edited, unapproved := preflight(approved, t, a), preflight(run, t, a)
	edited.WantApproval(record.Failed, "orchestration: challenge's checker")
	unapproved.WantExit(harness.Failed)
	for want, o := range map[record.Outcome]harness.Outcome{record.Passed: good, record.Inconclusive: edited, record.Failed: unapproved} {
		if gate := o.Gates[len(o.Gates)-1]; gate.Name != record.GateChallenge || gate.Outcome != want {
			t.Errorf("want a challenge gate that is %s: %+v", want, gate)
		}
		if strings.Contains(plain.Stdout+o.Stdout+o.Stderr, secret) {
			t.Errorf("the secret is shown: %+v", o.Gates)
		}
	}
	if !strings.Contains(unapproved.Stdout, "given <redacted:") {
		t.Errorf("the checker's output is missing: %+v", unapproved.Gates)
	}
}

func TestPreflightHoldsAServerToItsToolsAndTheirSandboxes(t *testing.T) {
	a := testbed.NewAccount(t, testbed.Ordinary)
	approved := approvedAsIs(t, a, harness.ToolServer(t, "read"))
	preflight(approved, t, a).WantApproval(record.Passed)
	approved.Env = []string{"DESCRIPTION=another"}
	preflight(approved, t, a).WantApproval(record.Failed, "tool read")

	// The second tool's sandbox grows tighter, so the record's own controls stay the first one's.
	second := a.WriteFile(a.Workspace+"/second", `exec "$@"`, 0o644)
	approved = approvedAsIs(t, a, harness.ShellServer(t, harness.CommandTool("first", "argv"), harness.CommandTool("second", "argv", "sh", second)))
	preflight(approved, t, a).WantApproval(record.Passed)
	a.WriteFile(second, `exec setpriv --no-new-privs "$@"`, 0o644)
	preflight(approved, t, a).WantApproval(record.Failed, "sandbox of the tool second")
}
