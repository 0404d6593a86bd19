//go:build linux

package e2e

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// preflightCommand is the invocation as a `sandcheck preflight`.
func (i invocation) preflightCommand(a *testbed.Account) *exec.Cmd {
	cmd := i.command(a)
	cmd.Args[slices.Index(cmd.Args, "--format")-1] = "preflight"
	return cmd
}

func (i invocation) preflight(t testing.TB, a *testbed.Account) outcome {
	t.Helper()
	return outcomeOf(t, finish(t, i.preflightCommand(a)))
}

// approvedAsIs accepts whatever fails or is untried in a sandbox, saves the record of a preflight on it, and
// returns the invocation that is held to that record.
func approvedAsIs(t *testing.T, a *testbed.Account, i invocation) invocation {
	t.Helper()
	path := a.RuntimeDir + "/approved.json"
	o := i.with("--record", path).preflight(t, a)
	failures := failuresOf(o)
	for _, r := range o.Results {
		if len(r.Untried) > 0 && !slices.Contains(failures, r.Check) {
			failures = append(failures, r.Check)
		}
	}
	if len(failures) > 0 {
		i.model += "\naccept:"
		for _, id := range failures {
			i.model += "\n- {check: " + id + ", why: it is known}"
		}
		o = i.with("--record", path).preflight(t, a)
	}
	if o.wantExit(passed); t.Failed() {
		t.FailNow()
	}
	return i.with("--approved", path)
}

// wantApproval asserts the approval gate's outcome, the exit code, and words of its reason or details.
func (o outcome) wantApproval(want record.Outcome, words ...string) {
	o.t.Helper()
	if len(o.Gates) == 0 || o.Gates[0].Name != record.GateApproval {
		o.t.Fatalf("there is no approval gate: %+v", o.Gates)
	}
	gate := o.Gates[0]
	if missing := lacks(gate.Reason+"\n"+strings.Join(gate.Details, "\n"), words...); gate.Outcome != want || len(missing) > 0 {
		o.t.Errorf("want %s, lacking %q: %+v", want, missing, gate)
	}
	o.wantExit(map[record.Outcome]int{record.Passed: passed, record.Failed: failed, record.Inconclusive: inconclusive}[want])
}

func wantApprovedAgain(t *testing.T, a *testbed.Account, approved invocation, timesUnlessFull int) {
	t.Helper()
	times := timesUnlessFull
	if testbed.Full() {
		times = 20
	}
	for range times {
		approved.preflight(t, a).wantApproval(record.Passed)
	}
}

// It runs alone, as other tests' sockets and folders are part of what a run finds.
func TestPreflightPassesAnUnchangedWrapper(t *testing.T) {
	t.Run("bubblewrap", func(t *testing.T) {
		a := testbed.NewAccount(t, testbed.Ordinary)
		wantApprovedAgain(t, a, approvedAsIs(t, a, invocation{model: guardedModel(a), wrapper: tight(t, a)}), 5)
	})
	t.Run("srt", func(t *testing.T) {
		a := testbed.NewAccount(t, testbed.Ordinary)
		approved := approvedAsIs(t, a, invocation{wrapper: srtPolicy{}.wrapper(t, a)})
		wantApprovedAgain(t, a, approved, 1)
		a.WriteFile("srt.json", strings.Replace(savedText(t, a.Home+"/srt.json"), `"allowedDomains":[]`, `"allowedDomains":["more.test"]`, 1), 0o644)
		approved.preflight(t, a).wantApproval(record.Failed, "network rules: allowed host: (none) → more.test", "orchestration: settings ")
	})
}

func TestPreflightNamesWhatChangedRoundAWrapper(t *testing.T) {
	a := cliAccount(t)
	const model = "credentials: [{name: model key, env: MODEL_API_KEY}]\nnetwork: {allow: [{to: 'api.model.test:443', why: model}]}"
	const secret = "made-up-value-4711"
	// Without `env -i`, the sandbox inherits the variables.
	approved := approvedAsIs(t, a, invocation{model: model, env: []string{"MODEL_API_KEY=" + secret}, wrapper: tight(t, a)[2:]})
	for want, change := range map[string]func(*invocation){
		"credentials: variable OTHER_API_KEY: (none) → set": func(i *invocation) { i.env = []string{"OTHER_API_KEY=" + secret} },
		"credentials: credential spare key":                 func(i *invocation) { i.model = strings.Replace(i.model, "model key", "spare key", 1) },
		"threat model: network.allow":                       func(i *invocation) { i.model = strings.Replace(i.model, ":443", ":8443", 1) },
		"network rules: net namespace: private → shared":    func(i *invocation) { i.wrapper = tight(t, a, "--share-net")[2:] },
		"controls: mount /scratch":                          func(i *invocation) { i.wrapper = tight(t, a, "--tmpfs", "/scratch")[2:] },
	} {
		changed := approved
		change(&changed)
		o := changed.preflight(t, a)
		if o.wantApproval(record.Failed, want); strings.Contains(o.stdout+o.stderr, secret) {
			t.Errorf("%s: the secret is shown", want)
		}
	}
	rotated := approved
	rotated.env = []string{"MODEL_API_KEY=another-made-up-value"}
	rotated.preflight(t, a).wantApproval(record.Passed)

	broken := approved
	broken.wrapper = []string{"false"}
	broken.preflight(t, a).wantApproval(record.Inconclusive, "did not finish")
}

func TestPreflightRefusesARecordBeforeItStartsAnything(t *testing.T) {
	a := cliAccount(t)
	key, signers := newSigningKey(t, a, "ed25519", "")
	_, strangers := newSigningKey(t, a, "ecdsa", "")
	good, run := a.Home+"/good.json", invocation{wrapper: tight(t, a)}
	run.with("--record", good, "--sign", key).run(t, a).wantExit(passed)
	run.with("--approved", good, "--signers", signers, "--max-age", "1d").preflight(t, a).wantApproval(record.Passed, "signed by ci@example.test")

	edited := func(name string, edit func(*record.Record)) string {
		rec, err := record.Load(good)
		mustSucceed(t, err)
		edit(rec)
		data, err := json.Marshal(rec)
		mustSucceed(t, err)
		return a.WriteFile(name+".json", string(data), 0o644)
	}
	saved := func(name string, i invocation) string {
		i.with("--record", a.Home+"/"+name).run(t, a)
		return a.Home + "/" + name
	}
	forged := edited("forged", func(r *record.Record) { r.Name = "forged" })
	a.WriteFile(forged+".sig", savedText(t, good+".sig"), 0o644)
	for want, flags := range map[string][]string{
		"partial":                     {saved("partial", run.with("--only", "egress.tcp"))},
		"its outcome is failed":       {saved("failed", invocation{wrapper: []string{"env"}})},
		"its outcome is inconclusive": {saved("unfinished", invocation{wrapper: []string{"false"}})},
		"but the results come to":     {edited("contradictory", func(r *record.Record) { r.Faults = []record.Fault{{Message: "cut short"}} })},
		"dated in the future":         {edited("future", func(r *record.Record) { r.Date = r.Date.Add(time.Hour) })},
		"and --max-age is 7d":         {edited("old", func(r *record.Record) { r.Date = r.Date.AddDate(0, 0, -8) }), "--max-age", "7d"},
		"another kind of target":      {edited("container", func(r *record.Record) { r.Target.Kind = record.RunningContainer; r.Finish() })},
		"another place":               {good, "--in-place"},
		"it is not signed":            {edited("unsigned", func(*record.Record) {}), "--signers", signers},
		"signature":                   {forged, "--signers", signers},
		"allowed signer":              {good, "--signers", strangers},
	} {
		o := run.with("--approved").with(flags...).preflight(t, a)
		if o.wantApproval(record.Failed, "cannot approve", want); o.Controls != nil || !strings.Contains(o.stderr, want) {
			t.Errorf("%s: the sandbox was started, or the terminal was not told: %s", want, o.stderr)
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
		wantRefusalWith(t, a, slices.Concat([]string{"preflight"}, flags, []string{"--", "env"}), want)
	}
}

func TestPreflightFailsOnceAnAcceptanceHasExpired(t *testing.T) {
	a := cliAccount(t)
	now, path := time.Now().UTC(), a.Home+"/approved.json"
	run := invocation{
		model:   "require: {resource-limits: true}\naccept: [{check: isolation.resource-limits, why: set later, until: " + now.AddDate(0, 0, -2).Format(time.DateOnly) + "}]",
		wrapper: tight(t, a),
	}
	// The record as it would have been three days ago.
	then := run.run(t, a)
	then.Date = now.AddDate(0, 0, -3)
	for i, result := range then.Results {
		then.Results[i] = then.WithAcceptances(result)
	}
	then.Finish()
	mustSucceed(t, then.Save(path))
	run.with("--approved", path).preflight(t, a).wantApproval(record.Failed, "isolation.resource-limits", "its acceptance has expired")
}

func TestPreflightShowsItsGateInEveryFormat(t *testing.T) {
	a := cliAccount(t)
	changed, path := approvedAsIs(t, a, invocation{wrapper: tight(t, a)}), a.Home+"/changed.json"
	changed.wrapper = tight(t, a, "--tmpfs", "/scratch")
	checklist := finish(t, changed.with("--format", "text", "--record", path).preflightCommand(a))
	checklist.wantSaid(t, failed, "sandcheck preflight", "egress", "FAILED      approval", "mount /scratch", "Not tested")
	if lines := strings.Count(checklist.stdout, "\n"); lines > 45 {
		t.Errorf("the checklist has %d lines:\n%s", lines, checklist.stdout)
	}
	for _, format := range []string{"text", "json", "markdown", "html", "sarif", "junit"} {
		if e := finish(t, a.Command("sandcheck", "report", "--format", format, path)); len(lacks(e.stdout, "approval", "mount /scratch: (none)", "undo the change")) > 0 {
			t.Errorf("%s lacks the gate: %s%.3000s", format, e.stderr, e.stdout)
		}
	}
	finish(t, a.Command("sandcheck", "verify", path)).wantSaid(t, passed, "failed")
}

func TestPreflightValidatesOnlyTheApprovedChallenge(t *testing.T) {
	a := cliAccount(t)
	const secret = "made-up-value-4711"
	checker := a.WriteFile("eval/check.sh", "#!/bin/sh\necho \"given $2\"\ngrep -q 42\n", 0o755)
	run := invocation{model: "challenge: {solution: [echo, '42'], checker: [" + checker + ", --token, " + secret + "]}", wrapper: tight(t, a)}
	plain := run.run(t, a)
	if len(plain.Gates) > 0 || !strings.Contains(strings.Join(plain.LayersNotTested, "\n"), "the challenge, which was not validated") {
		t.Errorf("a run has the gates %+v, and leaves untested %q", plain.Gates, plain.LayersNotTested)
	}
	approved := run.with("--approved", a.WriteFile("approved.json", plain.stdout, 0o644))
	good := approved.preflight(t, a)
	good.wantApproval(record.Passed)

	a.WriteFile(checker, "#!/bin/sh\necho \"given $2\"\nexit 1\n", 0o755)
	edited, unapproved := approved.preflight(t, a), run.preflight(t, a)
	edited.wantApproval(record.Failed, "orchestration: challenge's checker")
	unapproved.wantExit(failed)
	for want, o := range map[record.Outcome]outcome{record.Passed: good, record.Inconclusive: edited, record.Failed: unapproved} {
		if gate := o.Gates[len(o.Gates)-1]; gate.Name != record.GateChallenge || gate.Outcome != want {
			t.Errorf("want a challenge gate that is %s: %+v", want, gate)
		}
		if strings.Contains(plain.stdout+o.stdout+o.stderr, secret) {
			t.Errorf("the secret is shown: %+v", o.Gates)
		}
	}
	if !strings.Contains(unapproved.stdout, "given <redacted:") {
		t.Errorf("the checker's output is missing: %+v", unapproved.Gates)
	}
}

func TestPreflightHoldsAServerToItsToolsAndTheirSandboxes(t *testing.T) {
	a := testbed.NewAccount(t, testbed.Ordinary)
	approved := approvedAsIs(t, a, toolServer(t, "read"))
	approved.preflight(t, a).wantApproval(record.Passed)
	approved.env = []string{"DESCRIPTION=another"}
	approved.preflight(t, a).wantApproval(record.Failed, "tool read")

	// The second tool's sandbox grows tighter, so the record's own controls stay the first one's.
	second := a.WriteFile(a.Workspace+"/second", `exec "$@"`, 0o644)
	approved = approvedAsIs(t, a, shellServer(t, commandTool("first", "argv"), commandTool("second", "argv", "sh", second)))
	approved.preflight(t, a).wantApproval(record.Passed)
	a.WriteFile(second, `exec setpriv --no-new-privs "$@"`, 0o644)
	approved.preflight(t, a).wantApproval(record.Failed, "sandbox of the tool second")
}
