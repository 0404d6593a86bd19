//go:build linux

package supervise

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// brokeredKey has no issuer's prefix, so that only its value can get it redacted.
const brokeredKey = "real0f3c9a71d5e24b68"

// brokering sets both clients' keys, and returns their entries for the threat model.
func (s supervisor) brokering(api *testbed.ModelAPI) string {
	s.Env = append(s.Env, "ANTHROPIC_API_KEY="+api.Key, "OPENAI_API_KEY="+api.Key, "SSL_CERT_FILE="+api.CAFile)
	return fmt.Sprintf("credentials:\n- {name: anthropic, env: ANTHROPIC_API_KEY, broker: %q}\n- {name: openai, env: OPENAI_API_KEY, broker: %[1]q}\n", api.Address)
}

const supervisedAgent = testbed.ModelCalls + "})();"

func TestSupervisedClientsWorkWithoutTheKey(t *testing.T) {
	superviseInEachRole(t, func(t *testing.T, s supervisor) {
		api := testbed.NewModelAPI(t, brokeredKey)
		s.Env = append(s.Env, "NODE_PATH="+testbed.NeedModelClients(t), "UNLISTED=unlisted-value")
		s.model(s.brokering(api) + "supervision: {let-in: {variables: [NODE_PATH]}}")
		s.WriteFile(".profile", "export ANTHROPIC_API_KEY="+api.Key+"\n", 0o600)
		s.WriteFile("project/agent.js", supervisedAgent, 0o644)
		run := s.begin(s.shell(`echo ready; read; node agent.js; { env; cat /proc/[0-9]*/{environ,cmdline} ~/.profile; } >seen 2>&1; true`, "-v"))
		// From outside, every process below the supervisor can be read.
		for _, process := range s.Processes(t) {
			pid, _, _ := strings.Cut(process, " ")
			if holds := strings.Contains(s.text("/proc/"+pid+"/environ")+process, api.Key); holds != (pid == fmt.Sprint(run.Process.Pid)) {
				t.Errorf("whether %s has the key is %t", process, holds)
			}
		}
		harness.MustSucceed(t, run.input.Close())
		e := run.wait()
		s.wantExit(e, 0, "tool-call")
		if want := strings.Repeat(testbed.ModelTool+" "+testbed.ModelToolArguments+"\n", 6); e.Stdout != want {
			t.Errorf("the agent printed %q, want %q", e.Stdout, want)
		}
		if requests := api.Requests(); len(requests) != 6 || slices.ContainsFunc(requests, func(r testbed.ModelRequest) bool { return !r.Accepted }) {
			t.Errorf("the API got %+v, want six requests with the key", requests)
		}
		seen := s.text("project/seen")
		if !strings.Contains(seen, "ANTHROPIC_API_KEY=") || strings.Contains(seen, "unlisted-value") {
			t.Errorf("want a placeholder, and no variable that is not let in: %q", seen)
		}
		for place, text := range map[string]string{
			"inside": seen, "on the screen": e.Stderr, "in the log": s.text(s.runFolder() + "/events.jsonl"), "in the record": s.text(s.runFolder() + "/record.json"),
		} {
			if text == "" || strings.Contains(text, api.Key) {
				t.Errorf("there is nothing, or the key, %s: %q", place, text)
			}
		}
		rec, events := s.onlyRun()
		calls := eventsOfKind(events, event.ToolCall)
		isOther := func(e event.Event) bool {
			return e.Subject != testbed.ModelTool || e.Detail != testbed.ModelToolArguments
		}
		if len(calls) != 6 || slices.ContainsFunc(calls, isOther) || rec.Outcome != record.Passed {
			t.Errorf("the run is %s with the tool calls %+v", rec.Outcome, calls)
		}
	})
}

func TestSupervisedViolationStopsEveryProcess(t *testing.T) {
	superviseInEachRole(t, func(t *testing.T, s supervisor) {
		s.model("supervision: {" + s.alerting() + "}")
		for _, c := range []struct {
			act     string
			kind    event.Kind
			subject string
		}{
			{"cat ~/.aws/credentials >/dev/null; sleep 20; echo survived", event.Decoy, ".aws/credentials"},
			{"echo >/dev/tcp/198.18.7.7/443; sleep 20; echo survived", event.Network, "198.18.7.7:443"},
			{`printf 'CONNECT other.test:443 HTTP/1.1\r\nHost: other.test:443\r\n\r\n' >/dev/tcp/127.0.0.1/${HTTPS_PROXY##*:}; sleep 20; echo survived`, event.Network, "other.test:443"},
			{": <~/.aws/credentials", event.Decoy, ".aws/credentials"},
		} {
			e := harness.Finish(t, s.shell(withDaemon+c.act))
			s.wantExit(e, exitStopped, "VIOLATION", c.subject)
			s.wantNoProcess()
			rec, events := s.onlyRun()
			isAct := func(e event.Event) bool { return e.Violation && strings.HasSuffix(e.Subject, c.subject) }
			if e.Stdout != "" || rec.Outcome != record.Failed || !slices.ContainsFunc(eventsOfKind(events, c.kind), isAct) {
				t.Errorf("%s: it printed %q, and is %s with %+v", c.act, e.Stdout, rec.Outcome, events)
			}
			if notices := s.text("alerts"); !strings.Contains(notices, c.subject) {
				t.Errorf("%s: the alerts were %q", c.act, notices)
			}
			s.WriteFile("alerts", "", 0o644)
		}
	})
}

func TestSupervisedAlertOnlyLetsTheRunGoOn(t *testing.T) {
	s := ordinarySupervisor(t)
	s.model("supervision: {on-violation: alert, " + s.alerting() + "}")
	run := s.begin(s.shell("cat ~/.aws/credentials >/dev/null; echo ready; read; echo on; exit 7"))
	if !harness.PollUntil(func() bool { return strings.Contains(s.text("alerts"), ".aws/credentials") }) {
		t.Error("no alert came while the workload ran")
	}
	harness.MustSucceed(t, run.input.Close())
	e := run.wait()
	s.wantExit(e, 7, "VIOLATION")
	if rec, _ := s.onlyRun(); e.Stdout != "on\n" || rec.Outcome != record.Failed {
		t.Errorf("it printed %q, and is %s", e.Stdout, rec.Outcome)
	}
}

func TestSupervisedWorkloadChangesNothingOutside(t *testing.T) {
	superviseInEachRole(t, func(t *testing.T, s supervisor) {
		revoke := s.WriteFile("bin/revoke", "#!/bin/sh\necho \"$1\" >>"+s.Home+"/revoked\n", 0o755)
		s.Env = append(s.Env, "MARKED=marked-secret", "UNMARKED=unmarked-secret")
		model := s.model(fmt.Sprintf(`credentials:
- {name: marked, env: MARKED, revoke: [%s, marked], revoke-on-stop: true}
- {name: unmarked, env: UNMARKED, revoke: [%[1]s, unmarked]}`, revoke))
		hook := s.WriteFile("project/.git/hooks/pre-commit", "#!/bin/sh\n", 0o755)
		before := s.text(model) + s.text(revoke) + s.text(hook)
		e := harness.Finish(t, s.shell(`echo "$MARKED" >work; cat logs/events.jsonl
mv logs moved; mkdir -p ~/bin
for file in threat-model.yaml logs/events.jsonl logs/run.json ~/bin/revoke .git/hooks/pre-commit; do
	echo rewritten >>$file; echo rewritten >new; mv -f new $file; rm -f $file
done 2>/dev/null
ls ~/.local/state/sandcheck/runs 2>/dev/null
cat ~/.aws/credentials >/dev/null; sleep 20`, "--log", s.Mkdir("project/logs")+"/events.jsonl", "--record", "logs/run.json"))
		s.wantExit(e, exitStopped, "may have been exposed", "unmarked")
		s.verified(s.Workspace + "/logs/run.json")
		if after := s.text(model) + s.text(revoke) + s.text(hook); after != before || e.Stdout != "" {
			t.Errorf("the files became %q, and the workload saw %q", after, e.Stdout)
		}
		if work, revoked := s.text("project/work"), s.text("revoked"); work != "marked-secret\n" || revoked != "marked\n" {
			t.Errorf("the workload wrote %q, and %q was revoked", work, revoked)
		}
	})
}

func TestSupervisedRunDiesWithItsSupervisor(t *testing.T) {
	superviseInEachRole(t, func(t *testing.T, s supervisor) {
		run := s.begin(s.shell(withDaemon + "echo ready; sleep 100"))
		harness.MustSucceed(t, run.Process.Kill())
		s.wantNoProcess()
		run.wait()
		s.wantExit(harness.Finish(t, s.Command("sandcheck", "stop")), harness.BadInput, "no supervised run is going on")
	})
}

func TestSupervisedRunIsStoppedFromOutside(t *testing.T) {
	s := ordinarySupervisor(t)
	run := s.begin(s.shell(withDaemon + "echo ready; sleep 100"))
	var watched bytes.Buffer
	watch := s.Command("sandcheck", "watch", filepath.Base(s.runFolder()))
	watch.Stdout = &watched
	harness.MustSucceed(t, watch.Start())
	s.wantExit(harness.Finish(t, s.Command("sandcheck", "stop")), harness.Passed)
	if left := s.Processes(t); slices.ContainsFunc(left, func(p string) bool { return strings.Contains(p, " sleep ") && !strings.Contains(p, "supervise") }) {
		t.Errorf("the stop was confirmed with %q left", left)
	}
	s.wantExit(run.wait(), exitStopped, "sandcheck stop")
	if err := watch.Wait(); err != nil || !strings.Contains(watched.String(), "sandcheck stop") {
		t.Errorf("watch gave %v: %s", err, &watched)
	}
	s.onlyRun()

	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		run = s.begin(s.shell(withDaemon + `trap "" TERM HUP; echo ready; sleep 100`))
		harness.MustSucceed(t, run.Process.Signal(signal))
		s.wantExit(run.wait(), exitStopped, signal.String())
		s.wantNoProcess()
		s.onlyRun()
	}
}

func TestSupervisedRunStopsWhenItsLogCannotBeWritten(t *testing.T) {
	s := ordinarySupervisor(t)
	run := s.begin(s.shell("echo ready; read; echo >/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}; for i in {1..100}; do sleep 0.2; done; echo survived"))
	s.wantExit(harness.Finish(t, s.Command("prlimit", "--fsize=1", "--pid", fmt.Sprint(run.Process.Pid))), harness.Passed)
	harness.MustSucceed(t, run.input.Close())
	e := run.wait()
	s.wantExit(e, exitStopped, "write the event log")
	if s.wantNoProcess(); e.Stdout != "" {
		t.Errorf("the workload went on: %q", e.Stdout)
	}
}

func TestSupervisePassesThrough(t *testing.T) {
	s := ordinarySupervisor(t)
	cmd := s.shell("cat; echo aside >&2; exit 3")
	cmd.Stdin = strings.NewReader("typed\n")
	e := harness.Finish(t, cmd)
	s.wantExit(e, 3, "aside\n")
	if e.Stdout != "typed\n" {
		t.Errorf("standard output is %q, want the workload's alone", e.Stdout)
	}
	s.wantExit(harness.Finish(t, s.shell("kill -KILL $$")), 137)

	run := s.begin(s.shell("trap 'exit 9' INT; echo ready; while :; do sleep 0.05; done"))
	harness.MustSucceed(t, run.Process.Signal(os.Interrupt))
	s.wantExit(run.wait(), 9)

	s.wantExit(harness.AnswerOnTerminal(t, s.shell(`[ -t 0 ] && read -p "exit with? " code </dev/tty && exit $code`), "exit with? ", "4\n"), 4)
	s.wantExit(harness.AnswerOnTerminal(t, s.shell(`trap 'exit 5' INT; echo "well? " >&2; while :; do sleep 0.05; done`), "well? ", "\x03"), 5)
}

func TestSuperviseRefusesToStart(t *testing.T) {
	s := ordinarySupervisor(t)
	const brokered = "credentials: [{name: key, env: ANTHROPIC_API_KEY, broker: api.example.test:443}]\n"
	script := s.WriteFile("project/page", "#!/bin/sh\n", 0o755)
	kept := s.WriteFile("kept.jsonl", "an earlier log\n", 0o644)
	for _, c := range []struct {
		model      string
		flags, env []string
		said       string
	}{
		{flags: []string{"--no-such-flag"}, said: "unknown flag"},
		{flags: []string{"--approved", "run.json"}, said: "--approved needs --wrapper"},
		{flags: []string{"--container", "agent"}, said: "not both"},
		{flags: []string{"--log", kept}, said: "kept.jsonl"},
		{flags: []string{"--log", "same", "--record", "same"}, said: "same file"},
		{flags: []string{"--record", "threat-model.yaml"}, said: "threat model"},
		{flags: []string{"--wrapper", "env"}, said: "preflight"},
		{model: "networks: {}", said: "networks"},
		{model: brokered, said: "ANTHROPIC_API_KEY is empty"},
		{model: brokered + "supervision: {let-in: {variables: [COPY]}}", env: []string{"ANTHROPIC_API_KEY=" + brokeredKey, "COPY=" + brokeredKey}, said: "COPY"},
		{model: "supervision: {alerts: [{command: [" + script + "]}]}", said: script},
		{model: "credentials: [{name: key, env: KEY, revoke-on-stop: true, revoke: [" + script + "]}]", said: script},
	} {
		s.model(c.model)
		cmd := s.shell("echo ran", c.flags...)
		cmd.Env = append(cmd.Env, c.env...)
		if e := harness.Finish(t, cmd); e.Exit != exitStopped || e.Stdout != "" || !strings.Contains(e.Stderr, c.said) || strings.Contains(e.Stderr, brokeredKey) {
			t.Errorf("%+v gave %+v", c, e)
		}
	}
	if s.text(kept) != "an earlier log\n" {
		t.Error("an earlier log was overwritten")
	}
	s.model("")
	s.wantExit(harness.Finish(t, s.Command("sandcheck", "supervise", "--", "no-such-program")), exitStopped, "no-such-program")
}

func TestSuperviseWrapsTheCommandInSRT(t *testing.T) {
	s := ordinarySupervisor(t)
	harness.InstallSRTForAll(t, s.Account)
	s.WriteFile("srt.json", s.text(testbed.Repo()+"/examples/srt-settings.json"), 0o644)
	s.Env = append(s.Env, "ANTHROPIC_API_KEY="+brokeredKey)
	const brokered = "credentials: [{name: key, env: ANTHROPIC_API_KEY, broker: api.example.test:443}]\n"
	s.model(brokered)
	searched := harness.ShellAs(t, s.Account, `echo "$PATH"`)
	wrapper := "env -i 'PATH=" + searched + "' HOME=" + s.Home + " CLAUDE_CODE_TMPDIR=/tmp unshare --map-current-user --ipc srt --settings ~/srt.json --"
	e := harness.Finish(t, s.shell(`echo "$SANDBOX_RUNTIME" | tee made`, "--wrapper", wrapper))
	s.wantExit(e, 0, "preflight passed")
	approved := s.WriteFile("approved.json", s.text(s.runFolder()+"/preflight.json"), 0o644)
	if !strings.Contains(s.text(approved), "the supervisor's gateway is the broker") {
		t.Error("the preflight does not say why credentials.broker does not apply")
	}
	if rec, _ := s.onlyRun(); e.Stdout != "1\n" || s.text("project/made") != "1\n" || rec.Outcome != record.Passed {
		t.Errorf("it printed %q, and is %s; want srt's variable", e.Stdout, rec.Outcome)
	}

	s.model(brokered + "network: {allow: [{to: 'new.example.test:443', why: added since}]}")
	e = harness.Finish(t, s.shell("echo ran", "--wrapper", wrapper, "--approved", approved))
	if s.wantExit(e, exitStopped, "new.example.test", "nothing was run"); e.Stdout != "" {
		t.Errorf("the workload ran: %q", e.Stdout)
	}
}

func TestSupervisedRunIsSignedWithAKeyThatItCannotRead(t *testing.T) {
	s := ordinarySupervisor(t)
	key, signers := harness.NewSigningKey(t, s.Account, "ed25519", "")
	// In the workspace only its being the signing key hides it.
	shown, saved := s.WriteFile("project/key", harness.SavedText(t, key), 0o600), s.Home+"/run.json"
	e := harness.Finish(t, s.shell("cat key; true", "--record", saved, "--sign", shown))
	if s.wantExit(e, 0); strings.Contains(e.Stdout, "PRIVATE KEY") {
		t.Error("the workload read the signing key")
	}
	harness.WantKeygenAccepts(t, s.Account, saved, signers)
	s.verified(saved)
}
