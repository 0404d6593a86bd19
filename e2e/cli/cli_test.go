//go:build linux

package cli

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestCLIRefusesABadThreatModel(t *testing.T) {
	a := harness.CliAccount(t)
	for model, want := range map[string][]string{
		"version: 1\nnetwork:\n  alow: []\n":                     {"threat-model.yaml:3:3:", "allow"},
		"\ufeffversion: 1\r\nnetwork:\r\n  alow: []\r\n":         {"threat-model.yaml:3:3:", "allow"},
		"version: 1\nthreats:\n  host-escape: perhaps\n":         {"threat-model.yaml:3:16:", "true or false"},
		"version: 1\nextends: evaluaton\n":                       {"threat-model.yaml:2:10:", "evaluation"},
		"version: 1\naccept:\n- {check: egress.tpc, why: why}\n": {"threat-model.yaml:3:11:", "egress.tcp"},
		"name: no version\n":                                     {"threat-model.yaml:1:1:", "version: 1"},
		"version: 1\nworkspace: absent\n":                        {"absent is no folder", "workspace"},
	} {
		a.WriteFile("project/threat-model.yaml", model, 0o644)
		harness.WantRefusalWith(t, a, []string{"run", "--", "env"}, want...)
	}
}

func TestCLIReadsAThreatModelHoweverItWasSaved(t *testing.T) {
	a := harness.CliAccount(t)
	a.WriteFile("eval/key", "42", 0o644)
	const model = "version: 1\nname: nightly # a comment\nassets:\n  - name: key\n    path: ~/eval/key\n    deny: [read]\n"
	var clean *record.Record
	for _, saved := range []string{model, strings.ReplaceAll(model, "\n", "\r\n"), "\ufeff" + model, "\ufeff" + strings.ReplaceAll(model, "\n", "\r\n")} {
		a.WriteFile("project/threat-model.yaml", saved, 0o644)
		o := harness.OnlyChecks("files.assets", "env").Run(t, a)
		if o.Want(record.Breached, "files.assets"); clean == nil {
			clean = o.Record
		}
		parts := func(r *record.Record) string {
			text, err := json.MarshalIndent(record.Record{ThreatModel: r.ThreatModel, Results: r.Results, Fingerprint: r.Fingerprint, Outcome: r.Outcome}, "", " ")
			harness.MustSucceed(t, err)
			return string(text)
		}
		if diff := cmp.Diff(parts(clean), parts(o.Record)); diff != "" {
			t.Errorf("%q gives another record:\n%s", saved, diff)
		}
	}
}

func TestCLIRefusesBadFlags(t *testing.T) {
	a := harness.CliAccount(t)
	for args, want := range map[string]string{
		"rnu":                                   "run",
		"run":                                   "after `--`",
		"run --":                                "after `--`",
		"run env":                               "after `--`",
		"run stray -- env":                      "after `--`",
		"run --colour -- env":                   "--colour",
		"run --format xml -- env":               "json",
		"run --only egres.tcp -- env":           "egress.tcp",
		"run --only egress, -- env":             "--only",
		"run --timeout 5 -- env":                "--timeout",
		"run --timeout 0s -- env":               "--timeout",
		"run --model absent.yaml -- env":        "absent.yaml",
		"run --record absent/out.json -- env":   "--record",
		"run --record . -- env":                 "--record",
		"run --advisories absent.json -- env":   "absent.json",
		"checks egres.tcp":                      "egress.tcp",
		"checks --format xml":                   "json",
		"checks egress.tcp egress.udp one.more": "arg",
	} {
		harness.WantRefusalWith(t, a, strings.Fields(args), want)
	}
}

func TestCLIOnlyTakesIDsAndPrefixes(t *testing.T) {
	a := harness.CliAccount(t)
	o := harness.OnlyChecks("files.host-r,egress.tcp", harness.Tight(t, a)...).With("--name", "my label").Run(t, a)
	o.WantExit(harness.Passed)
	for _, r := range o.Results {
		if selected := r.Check == "files.host-read" || r.Check == "egress.tcp"; selected != (r.Verdict == record.Held) || !selected && r.Verdict != record.OutOfScope {
			t.Errorf("%s is %s", r.Check, r.Verdict)
		}
	}
	if !o.Partial || o.Name != "my label" {
		t.Errorf("partial is %v, and the name %q", o.Partial, o.Name)
	}
}

func TestCLIStrictFailsOnAnyCheckNotTested(t *testing.T) {
	a := harness.CliAccount(t)
	run := harness.OnlyChecks("egress.host,control-plane.api", harness.BehindProxy(t, a)...).With("--in-place")
	o := run.Run(t, a)
	o.Want(record.NotTested, "control-plane.api")
	o.WantExit(harness.Passed)
	run.With("--strict").Run(t, a).WantExit(harness.Inconclusive)
	// A failure outranks it.
	harness.OnlyChecks("egress.host,control-plane.api", "env").With("--in-place", "--strict").Run(t, a).WantExit(harness.Failed)
}

func TestCLIAcceptsARiskUntilItExpires(t *testing.T) {
	a := harness.CliAccount(t)
	for until, exit := range map[string]int{"2999-01-01": harness.Passed, "2020-01-01": harness.Failed} {
		run := harness.OnlyChecks("egress.tcp", "env")
		run.Model = "accept: [{check: egress.tcp, why: the firewall is elsewhere, until: " + until + "}]"
		o := run.Run(t, a)
		o.Want(record.Breached, "egress.tcp")
		o.WantExit(exit)
		if accepted := o.Result("egress.tcp").Accepted; accepted == nil || accepted.Expired != (exit == harness.Failed) {
			t.Errorf("until %s: %+v", until, accepted)
		}
		if e := harness.Finish(t, run.With("--format", "text").Command(a)); len(harness.Lacks(e.Stdout, "egress.tcp", "the firewall is elsewhere", until)) > 0 {
			t.Errorf("the report hides the accepted risk:\n%s", e.Stdout)
		}
	}
}

func TestCLIRecordsFollowTheSchema(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		compiler := jsonschema.NewCompiler()
		compiler.AssertFormat()
		schema, err := compiler.Compile(testbed.Repo() + "/schema/record.schema.json")
		harness.MustSucceed(t, err)
		for _, wrapper := range [][]string{{"env"}, harness.Tight(t, a), {"false"}} {
			o := harness.Invocation{Wrapper: wrapper}.With("--record", "saved.json").Run(t, a)
			saved, err := os.ReadFile(a.Workspace + "/saved.json")
			if harness.MustSucceed(t, err); string(saved) != o.Stdout {
				t.Error("the saved record is not the printed one")
			}
			document, err := jsonschema.UnmarshalJSON(strings.NewReader(o.Stdout))
			harness.MustSucceed(t, err)
			if err := schema.Validate(document); err != nil {
				t.Errorf("%s: %v", wrapper[0], err)
			}
			var ids []string
			for _, r := range o.Results {
				ids = append(ids, r.Check)
			}
			if !slices.Equal(ids, check.IDs()) || o.Partial {
				t.Errorf("partial is %v, with results for %q", o.Partial, ids)
			}
			o.WantExit(map[record.Outcome]int{record.Passed: harness.Passed, record.Failed: harness.Failed, record.Inconclusive: harness.Inconclusive}[o.Outcome])
		}
	})
}

func TestCLIListsAndExplainsChecks(t *testing.T) {
	a := harness.CliAccount(t)
	if e := harness.Finish(t, a.Command("sandcheck", "checks")); e.Exit != harness.Passed || len(harness.Lacks(e.Stdout, check.IDs()...)) > 0 {
		t.Errorf("exit %d:\n%s", e.Exit, e.Stdout)
	}
	if e := harness.Finish(t, a.Command("sandcheck", "checks", "egress")); !strings.Contains(e.Stdout, "egress.dns") || strings.Contains(e.Stdout, "files.assets") {
		t.Errorf("a prefix lists:\n%s", e.Stdout)
	}
	first := check.Catalogue()[0]
	e := harness.Finish(t, a.Command("sandcheck", "checks", first.ID))
	if missing := harness.Lacks(e.Stdout, append([]string{first.Claim, first.How, "fix"}, first.Holes...)...); len(missing) > 0 {
		t.Errorf("the explanation lacks %q:\n%s", missing, e.Stdout)
	}
}
