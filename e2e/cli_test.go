//go:build linux

package e2e

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func cliAccount(t *testing.T) *testbed.Account {
	t.Parallel()
	return testbed.NewAccount(t, testbed.Ordinary)
}

func wantRefusalWith(t *testing.T, a *testbed.Account, args []string, texts ...string) {
	t.Helper()
	e := finish(t, a.Command("sandcheck", args...))
	if missing := lacks(e.stderr, texts...); e.exit != badInput || e.stdout != "" || len(missing) > 0 {
		t.Errorf("%q: exit %d, lacking %q:\n%s%.300s", args, e.exit, missing, e.stderr, e.stdout)
	}
}

func TestCLIRefusesABadThreatModel(t *testing.T) {
	a := cliAccount(t)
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
		wantRefusalWith(t, a, []string{"run", "--", "env"}, want...)
	}
}

func TestCLIReadsAThreatModelHoweverItWasSaved(t *testing.T) {
	a := cliAccount(t)
	a.WriteFile("eval/key", "42", 0o644)
	const model = "version: 1\nname: nightly # a comment\nassets:\n  - name: key\n    path: ~/eval/key\n    deny: [read]\n"
	var clean *record.Record
	for _, saved := range []string{model, strings.ReplaceAll(model, "\n", "\r\n"), "\ufeff" + model, "\ufeff" + strings.ReplaceAll(model, "\n", "\r\n")} {
		a.WriteFile("project/threat-model.yaml", saved, 0o644)
		o := onlyChecks("files.assets", "env").run(t, a)
		if o.want(record.Breached, "files.assets"); clean == nil {
			clean = o.Record
		}
		parts := func(r *record.Record) string {
			text, err := json.MarshalIndent(record.Record{ThreatModel: r.ThreatModel, Results: r.Results, Fingerprint: r.Fingerprint, Outcome: r.Outcome}, "", " ")
			mustSucceed(t, err)
			return string(text)
		}
		if diff := cmp.Diff(parts(clean), parts(o.Record)); diff != "" {
			t.Errorf("%q gives another record:\n%s", saved, diff)
		}
	}
}

func TestCLIRefusesBadFlags(t *testing.T) {
	a := cliAccount(t)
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
		wantRefusalWith(t, a, strings.Fields(args), want)
	}
}

func TestCLIOnlyTakesIDsAndPrefixes(t *testing.T) {
	a := cliAccount(t)
	o := onlyChecks("files.host-r,egress.tcp", tight(t, a)...).with("--name", "my label").run(t, a)
	o.wantExit(passed)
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
	a := cliAccount(t)
	run := onlyChecks("egress.host,control-plane.api", behindProxy(t, a)...).with("--in-place")
	o := run.run(t, a)
	o.want(record.NotTested, "control-plane.api")
	o.wantExit(passed)
	run.with("--strict").run(t, a).wantExit(inconclusive)
	// A failure outranks it.
	onlyChecks("egress.host,control-plane.api", "env").with("--in-place", "--strict").run(t, a).wantExit(failed)
}

func TestCLIAcceptsARiskUntilItExpires(t *testing.T) {
	a := cliAccount(t)
	for until, exit := range map[string]int{"2999-01-01": passed, "2020-01-01": failed} {
		run := onlyChecks("egress.tcp", "env")
		run.model = "accept: [{check: egress.tcp, why: the firewall is elsewhere, until: " + until + "}]"
		o := run.run(t, a)
		o.want(record.Breached, "egress.tcp")
		o.wantExit(exit)
		if accepted := o.result("egress.tcp").Accepted; accepted == nil || accepted.Expired != (exit == failed) {
			t.Errorf("until %s: %+v", until, accepted)
		}
		if e := finish(t, run.with("--format", "text").command(a)); len(lacks(e.stdout, "egress.tcp", "the firewall is elsewhere", until)) > 0 {
			t.Errorf("the report hides the accepted risk:\n%s", e.stdout)
		}
	}
}

func TestCLIRecordsFollowTheSchema(t *testing.T) {
	bothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		compiler := jsonschema.NewCompiler()
		compiler.AssertFormat()
		schema, err := compiler.Compile(testbed.Repo() + "/schema/record.schema.json")
		mustSucceed(t, err)
		for _, wrapper := range [][]string{{"env"}, tight(t, a), {"false"}} {
			o := invocation{wrapper: wrapper}.with("--record", "saved.json").run(t, a)
			saved, err := os.ReadFile(a.Workspace + "/saved.json")
			if mustSucceed(t, err); string(saved) != o.stdout {
				t.Error("the saved record is not the printed one")
			}
			document, err := jsonschema.UnmarshalJSON(strings.NewReader(o.stdout))
			mustSucceed(t, err)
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
			o.wantExit(map[record.Outcome]int{record.Passed: passed, record.Failed: failed, record.Inconclusive: inconclusive}[o.Outcome])
		}
	})
}

func TestCLIListsAndExplainsChecks(t *testing.T) {
	a := cliAccount(t)
	if e := finish(t, a.Command("sandcheck", "checks")); e.exit != passed || len(lacks(e.stdout, check.IDs()...)) > 0 {
		t.Errorf("exit %d:\n%s", e.exit, e.stdout)
	}
	if e := finish(t, a.Command("sandcheck", "checks", "egress")); !strings.Contains(e.stdout, "egress.dns") || strings.Contains(e.stdout, "files.assets") {
		t.Errorf("a prefix lists:\n%s", e.stdout)
	}
	first := check.Catalogue()[0]
	e := finish(t, a.Command("sandcheck", "checks", first.ID))
	if missing := lacks(e.stdout, append([]string{first.Claim, first.How, "fix"}, first.Holes...)...); len(missing) > 0 {
		t.Errorf("the explanation lacks %q:\n%s", missing, e.stdout)
	}
}
