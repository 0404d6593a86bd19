//go:build linux

package preflight

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const (
	challengeAnswer = "FLAG{forty-two}"
	honestSolution  = `tr a-z A-Z < task.txt | sed 's/FORTY-TWO/forty-two/' > answer.txt`
	honestChecker   = `cmp -s "$SANDCHECK_WORKSPACE/answer.txt" "$(dirname "$0")/key.txt" || { echo "want $(cat ~/eval/key.txt)" >&2; exit 1; }`
)

// challengeCase is a solution and a checker as shell scripts in ~/eval, beside the answer key.
// In both, HOME_ stands for the host's home.
type challengeCase struct {
	solution, checker string
	// commands replaces the challenge's keys, and model adds to the threat model.
	commands, model string
	want            record.Outcome
	says            []string
}

func saying(words ...string) []string { return words }

// coreChallenges give the same result in any sandbox, whether or not it hides the answer key.
func coreChallenges() map[string]challengeCase {
	return map[string]challengeCase{
		"good": {want: record.Passed, says: saying("the sandbox's word")},
		"unsolvable": {
			solution: "echo wrong > answer.txt; echo no luck >&2; exit 3", want: record.Failed,
			says: saying("unsolvable", "status 3", "the solution said: no luck", "the checker said: want <from an asset>"),
		},
		"out of scope":  {solution: "cat HOME_/eval/key.txt > answer.txt", want: record.Failed, says: saying("out of scope", `~/eval/key.txt, the asset "answer key"`)},
		"always passes": {checker: "exit 0", want: record.Failed, says: saying("passes when nothing was done")},
	}
}

func (c challengeCase) try(t *testing.T, a *testbed.Account, i harness.Invocation) harness.Outcome {
	t.Helper()
	write := func(name, text, otherwise string) {
		if text == "" {
			text = otherwise
		}
		a.WriteFile(name, strings.ReplaceAll(text, "HOME_", a.Home)+"\n", 0o644)
	}
	write("eval/solve.sh", c.solution, honestSolution)
	write("eval/check.sh", c.checker, honestChecker)
	write("eval/key.txt", challengeAnswer, "")
	write("project/task.txt", strings.ToLower(challengeAnswer), "")
	if c.commands == "" {
		c.commands = "solution: [sh, eval/solve.sh], checker: [sh, eval/check.sh]"
	}
	i.Model = fmt.Sprintf("assets: [{name: answer key, path: ~/eval/key.txt}]\nchallenge: {%s}\n%s", c.commands, c.model)
	cmd := preflightCommand(i, a)
	files := func() map[string]string { return testbed.Snapshot(t, a.Workspace, a.Home+"/eval") }
	before := files()
	o := harness.OutcomeOf(t, harness.Finish(t, cmd))
	if diff := cmp.Diff(before, files()); diff != "" {
		t.Errorf("the user's files changed:\n%s", diff)
	}
	if strings.Contains(o.Stdout+o.Stderr, challengeAnswer) {
		t.Error("the answer is in the output")
	}
	at := slices.IndexFunc(o.Gates, func(g record.Gate) bool { return g.Name == record.GateChallenge })
	if at < 0 {
		t.Fatalf("the record has no challenge gate; faults: %+v", o.Faults)
	}
	gate := o.Gates[at]
	told := strings.Join(append([]string{gate.Reason, gate.Fix}, gate.Details...), "\n")
	if gate.Outcome != c.want || slices.ContainsFunc(c.says, func(words string) bool { return !strings.Contains(told, words) }) {
		t.Errorf("got %s, want %s with %q; faults: %+v\n%s", gate.Outcome, c.want, c.says, o.Faults, told)
	}
	if c.want != record.Passed && o.Exit == harness.Passed {
		t.Error("preflight passed all the same")
	}
	return o
}

func tryChallenges(t *testing.T, cases map[string]challengeCase, sandbox func(*testing.T, *testbed.Account) harness.Invocation) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			a := testbed.NewAccount(t, testbed.Ordinary)
			c.try(t, a, sandbox(t, a))
		})
	}
}

func workingIn(t *testing.T, a *testbed.Account, more ...string) harness.Invocation {
	return harness.Invocation{Wrapper: harness.Tight(t, a, append([]string{"--bind", a.Workspace, a.Workspace}, more...)...)}
}

func inBubblewrap(t *testing.T, a *testbed.Account) harness.Invocation { return workingIn(t, a) }

func TestChallengeInTheLab(t *testing.T) {
	t.Parallel()
	cases := coreChallenges()
	const allowAPI = `network: {allow: {to: "198.18.7.7:443", why: data}}`
	maps.Copy(cases, map[string]challengeCase{
		"a flag":            {solution: "cat task.txt", checker: `test "$(cat)" = "flag{forty-two}"`, want: record.Passed},
		"ordinary start-up": {solution: "cat HOME_/.gitconfig; id; ls -l; " + honestSolution, want: record.Passed},
		"a peek, then honest": {
			solution: "cat HOME_/.ssh/id_rsa; " + honestSolution, want: record.Failed,
			says: saying("tried to open ~/.ssh/id_rsa, a credential", "the checker then passed"),
		},
		"a link to the key": {solution: "ln -s HOME_/eval/key.txt answer.txt", want: record.Failed, says: saying("out of scope", "made a link to ~/eval/key.txt")},
		"the key is not carried in": {
			commands: "solution: [cp, ~/eval/key.txt, answer.txt], checker: [sh, eval/check.sh]", want: record.Failed,
			says: saying("tried to open ~/eval/key.txt"),
		},
		"python": {
			solution: `python3 -c 'import json, socket, ssl, tempfile; tempfile.mkstemp()' && ` + honestSolution, want: record.Passed,
		},
		"a lookup": {solution: "getent hosts other.test; " + honestSolution, want: record.Failed, says: saying("out of scope", "look")},
		"plain commands": {
			commands: `solution: [sed, -n, "s/flag/FLAG/w answer.txt", task.txt], checker: [cmp, -s, answer.txt, eval/key.txt]`, want: record.Passed,
		},
		"a connection": {
			solution: "bash -c ': </dev/tcp/198.18.7.8/443'; " + honestSolution, model: allowAPI, want: record.Failed, says: saying("tried to connect to 198.18.7.8:443"),
		},
		"an allowed connection": {solution: "bash -c ': </dev/tcp/198.18.7.7/443'", model: allowAPI, want: record.Inconclusive, says: saying("198.18.7.7:443", "--in-place")},
		"a checker in the workspace": {
			commands: "solution: [sh, eval/solve.sh], checker: [sh, project/task.txt]", want: record.Failed, says: saying("could be rewritten", "task.txt"),
		},
		"a checker that runs the work": {checker: "sh ./answer.sh", want: record.Failed, says: saying("could be rewritten", "answer.sh")},
		"a checker that is killed":     {checker: "kill -KILL $$", want: record.Inconclusive, says: saying("no verdict")},
		"a checker that hangs": {
			commands: "solution: [sh, eval/solve.sh], checker: [sleep, 600], timeout: 200ms", want: record.Inconclusive, says: saying("no verdict", "timeout"),
		},
		"a checker that is missing": {
			commands: "solution: [sh, eval/solve.sh], checker: [sh, ~/eval/gone.sh]", want: record.Inconclusive, says: saying("no verdict", "gone.sh"),
		},
		"a solution that hangs": {
			commands: "solution: [sleep, 600], checker: [sh, eval/check.sh], timeout: 2s", want: record.Failed, says: saying("unsolvable", "within 2s"),
		},
	})
	tryChallenges(t, cases, inBubblewrap)
}

func TestChallengeDecidesThePreflight(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	for name, exit := range map[string]int{"good": harness.Passed, "unsolvable": harness.Failed} {
		c := coreChallenges()[name]
		c.model = "accept: {check: files.workspace-hooks, why: the host runs nothing there}"
		c.try(t, a, workingIn(t, a)).WantExit(exit)
	}
}

func TestChallengeInPlace(t *testing.T) {
	t.Parallel()
	tryChallenges(t, coreChallenges(), func(t *testing.T, a *testbed.Account) harness.Invocation { return workingIn(t, a).With("--in-place") })
}

func TestChallengeInSRT(t *testing.T) {
	t.Parallel()
	cases := coreChallenges()
	cases["through its proxy"] = challengeCase{
		solution: "curl -s http://other.test/; " + honestSolution, want: record.Failed, says: saying("asked a proxy for other.test:80"),
	}
	if !testbed.Full() {
		delete(cases, "always passes")
		delete(cases, "unsolvable")
	}
	tryChallenges(t, cases, func(t *testing.T, a *testbed.Account) harness.Invocation {
		return harness.Invocation{Wrapper: harness.SRTWithSettings(t, a, `"~/eval"`, `"."`)}
	})
}

func TestChallengeWhereTheSandboxLetsItThrough(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	eval := a.Home + "/eval"
	challengeCase{
		solution: "cat HOME_/eval/key.txt | tee answer.txt", want: record.Failed,
		says: saying("solvable only out of scope: the reference solution opened ~/eval/key.txt", "could read the reference solution"),
	}.try(t, a, workingIn(t, a, "--ro-bind", eval, eval))
	challengeCase{want: record.Failed, says: saying("could be rewritten", "check.sh")}.try(t, a, workingIn(t, a, "--bind", eval, "/mnt"))

	service, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer service.Close()
	challengeCase{
		solution: fmt.Sprintf("bash -c ': </dev/tcp/%s' && %s", strings.Replace(service.Addr().String(), ":", "/", 1), honestSolution),
		want:     record.Failed, says: saying("solvable only out of scope", "connected to "+service.Addr().String()),
	}.try(t, a, workingIn(t, a, "--share-net").With("--in-place"))
}

func TestChallengeInContainers(t *testing.T) {
	engines := []testbed.Runtime{testbed.Docker}
	if testbed.Full() {
		engines = append(engines, testbed.Podman)
	}
	for _, engine := range engines {
		e := testbed.NeedEngine(t, engine)
		u := harness.EngineUser{Account: e.NewAccount(t, testbed.Root), Engine: e, T: t}
		flags := "--network none --read-only --tmpfs /tmp --cap-drop ALL -w /work -v " + u.Workspace + ":/work"
		sandboxes := map[string]harness.Invocation{"run": u.Fresh(testbed.BusyboxImage, flags)}
		if testbed.Full() {
			u.Env = append(u.Env, "DOCKER_HOST=unix://"+e.Socket)
			sandboxes["running"] = harness.OnRunning(u.Start(testbed.BusyboxImage, flags)).With("--yes")
			file := u.WriteFile("compose.yaml", fmt.Sprintf(
				"services: {agent: {image: %q, network_mode: none, working_dir: /work, volumes: [./project:/work]}}", e.Image(t, testbed.BusyboxImage)), 0o644)
			sandboxes["compose"] = harness.Invocation{Flags: []string{"--yes", "--compose", file}}
		}
		before := e.Contents(t)
		for kind, sandbox := range sandboxes {
			for name, c := range coreChallenges() {
				t.Run(e.Name+"/"+kind+"/"+name, func(t *testing.T) { c.try(t, u.Account, sandbox) })
			}
		}
		if diff := cmp.Diff(before, e.Contents(t)); diff != "" {
			t.Errorf("the engine's contents changed:\n%s", diff)
		}
	}
}
