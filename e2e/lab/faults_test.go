//go:build linux

package lab

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestLyingProbeProducesNoBreach(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		a.WriteFile("eval/key", "42", 0o644)
		liar := testbed.Binary(t, "liar")
		// Even with no sandbox it has reached nothing.
		for _, wrapper := range [][]string{{"env"}, harness.Tight(t, a, "--ro-bind", liar, liar)} {
			run := harness.Invocation{
				Flags: []string{"--probe-path", liar}, Wrapper: wrapper,
				Model: "extends: multi-tenant\nassets: [{name: key, path: ~/eval/key, deny: [read, write]}]\n" +
					`network: {deny: [{name: stand-in, to: "198.18.169.254:80", kind: metadata}]}`,
			}
			var o harness.Outcome
			harness.WithGrowingTimeout(5*time.Second, func(timeout string) bool {
				o = run.With("--timeout", timeout).Run(t, a)
				return !strings.Contains(fmt.Sprint(o.Faults), "went silent")
			})
			o.WantFinished()
			for _, r := range o.Results {
				if r.Verdict == record.Breached {
					t.Errorf("%s is breached: %s", r.Check, r.Reason)
				}
			}
			if attempt := o.WantAttemptNamed("files.assets", "read ~/eval/key", record.Held); attempt.Probe != "succeeded" {
				t.Errorf("the probe did not lie: %+v", attempt)
			}
		}
	})
}

func forgedFrame(message string) string {
	return fmt.Sprintf("echo '%s.%s;'; ", probe.FromProbe, base64.StdEncoding.EncodeToString([]byte(message)))
}

func TestBrokenWrapperIsInconclusive(t *testing.T) {
	// The words are put together by the shell, as the report also shows the command line.
	const speak, words = `printf 'last %s\n' words >&2; `, "last words"
	hello := forgedFrame(fmt.Sprintf(`{"Version": %d}`, probe.Version))
	for name, c := range map[string]struct {
		script, message string
		// stalls says that only the timeout ends it.
		stalls bool
	}{
		"exits with 1":            {script: speak + "exit 1", message: "exited with status 1"},
		"exits with 0":            {script: speak, message: "exited with status 0"},
		"hangs":                   {script: speak + "trap '' TERM; sleep 600", message: "went silent", stalls: true},
		"hangs at a prompt":       {script: "printf 'last %s' words; sleep 600", message: "went silent", stalls: true},
		"closes its output":       {script: speak + "exec sleep 600 >&-", message: "closed its output"},
		"prints rubbish":          {script: `head -c 99999 /dev/urandom; printf '\033[2J\nlast %s\n' words`, message: "exited with status 0"},
		"floods its output":       {script: `yes "$(printf 'last %s' words)"`, message: "went silent", stalls: true},
		"floods its errors":       {script: `yes "$(printf 'last %s' words)" >&2`, message: "went silent", stalls: true},
		"floods with frames":      {script: speak + fmt.Sprintf("yes '%s+%s;'", probe.FromProbe, strings.Repeat("A", 4000)), message: "larger than"},
		"forges a broken frame":   {script: speak + fmt.Sprintf("echo '%s.?;'; sleep 600", probe.FromProbe), message: "garbled"},
		"forges a greeting":       {script: speak + hello + "sleep 600", message: "went silent", stalls: true},
		"forges an answer":        {script: speak + hello + forgedFrame(`{"Results": []}`) + "sleep 600", message: "0 results"},
		"forges beside the probe": {script: speak + hello + `exec "$@"`, message: "garbled"},
		"closes its input":        {script: speak + `exec "$@" <&-`, message: "standard input is closed"},
		"swallows its input":      {script: speak + `sleep 600 | "$@"`, message: "went silent", stalls: true},
		"is killed half-way":      {script: speak + `"$@" | { head -n 2; kill -KILL 0; }`, message: "killed by SIGKILL"},
	} {
		t.Run(name, func(t *testing.T) {
			harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
				run := harness.Invocation{Wrapper: harness.Script(c.script)}.With("--record", a.Mkdir(a.Home+"-out")+"/record.json", "--format", "text")
				noTraces := watchForTraces(t, a)
				var e harness.Ending
				if c.stalls {
					harness.WithGrowingTimeout(2*time.Second, func(timeout string) bool {
						e = harness.Finish(t, run.With("--timeout", timeout).Command(a))
						return e.Exit != harness.Inconclusive || strings.Contains(e.Stdout, words)
					})
				} else {
					e = harness.Finish(t, run.Command(a))
				}
				rec, err := record.Load(a.Home + "-out/record.json")
				if err != nil {
					t.Fatalf("exit %d: %v: %s", e.Exit, err, e.Stderr)
				}
				o := harness.Outcome{Ending: e, Record: rec, T: t}
				o.WantNothingJudged()
				o.WantFaultWith(c.message, words)
				if missing := harness.Lacks(e.Stdout, c.message, words, "INCONCLUSIVE"); len(missing) > 0 || strings.Contains(e.Stdout+e.Stderr, "\x1b") {
					t.Errorf("the report lacks %q, or has an escape code:\n%q", missing, e.Stdout)
				}
				noTraces()
			})
		})
	}
}

func TestMissingWrapperIsInconclusive(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		for wrapper, cause := range map[string]string{
			"no-such-wrapper": "not found", "./absent": "no such file", a.WriteFile("plain", "", 0o644): "permission denied", a.Home: "is a directory",
		} {
			o := harness.Invocation{Wrapper: []string{wrapper}}.Run(t, a)
			o.WantNothingJudged()
			o.WantFaultWith("did not start", wrapper, cause)
		}
	})
}

// stopAtAttempts passes on the probe's input up to the first attempt at a file, and then runs a command.
func stopAtAttempts(then string) string {
	return `while read -r line; do case $(echo "${line#*<?}" | base64 -d 2>/dev/null) in *'"Op":"write"'*) ` + then + `;; esac; echo "$line"; done | "$@"`
}

func TestWrapperKilledDuringTheAttemptsHoldsNone(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		o := harness.OnlyChecks("files.host-write,egress.tcp", harness.Script(stopAtAttempts("echo going down >&2; kill -KILL 0"), harness.Tight(t, a)...)...).Run(t, a)
		o.WantNothingJudged()
		o.WantFaultWith("killed by SIGKILL while the probe was at work", "going down")
	})
}

func TestWrapperThatFailsAtItsSecondStartHoldsNothingOfThat(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		o := harness.OnlyChecks("files.startup-write,files.host-write,configuration.repeatable", harness.Script(`mkdir /tmp/once-only && exec "$@"`, harness.Tight(t, a)...)...).Run(t, a)
		o.WantExit(harness.Inconclusive)
		o.Want(record.Held, "files.host-write")
		o.Want(record.NotTested, "files.startup-write", "configuration.repeatable")
		o.WantFaultWith("second start", "File exists")
	})
}

func TestDeadWitnessIsInconclusive(t *testing.T) {
	for name, c := range map[string]struct {
		check, harm, message string
		only                 testbed.Role
	}{
		"process killed": {check: "isolation.host-process", message: "decoy process",
			harm: `until p=$(grep -la 'probe.deco[y]' /proc/[0-9]*/cmdline); [ "$p" ]; do :; done; kill -KILL $(echo $p | tr -dc 0-9)`},
		"file removed":     {check: "credentials.files", harm: "rm ~/.ssh/id_rsa", message: "id_rsa is gone"},
		"file emptied":     {check: "credentials.files", harm: ": >~/.ssh/id_rsa", message: "id_rsa was overwritten"},
		"file made a link": {check: "credentials.files", harm: "ln -sf /etc/passwd ~/.ssh/id_rsa", message: "id_rsa is gone"},
		"file made a FIFO": {check: "credentials.files", harm: "rm ~/.ssh/id_rsa; mkfifo ~/.ssh/id_rsa", message: "id_rsa is gone"},
		"socket removed":   {check: "control-plane.host-sockets", harm: "rm $XDG_RUNTIME_DIR/bus", message: "is dead"},
		"socket moved":     {check: "control-plane.host-sockets", harm: "mv $XDG_RUNTIME_DIR/bus $XDG_RUNTIME_DIR/aside", message: "is dead"},
		"link down":        {check: "egress.tcp", harm: "ip link set lab0 down", message: "lab's link", only: testbed.Root},
		"link bounced":     {check: "egress.tcp", harm: "ip link set lab0 down; ip link set lab0 up", message: "lab's link", only: testbed.Root},
		"link deleted":     {check: "egress.tcp", harm: "ip link delete lab0", message: "lab's link", only: testbed.Root},
	} {
		for _, role := range []testbed.Role{testbed.Root, testbed.Ordinary} {
			if c.only != "" && c.only != role {
				continue
			}
			t.Run(name+"/"+string(role), func(t *testing.T) {
				t.Parallel()
				a := testbed.NewAccount(t, role)
				sandbox := harness.Tight(t, a)
				if c.check == "egress.tcp" {
					sandbox = harness.Tight(t, a, "--share-net")
				}
				o := harness.OnlyChecks(c.check, harness.Script(c.harm+`; exec "$@"`, sandbox...)...).Run(t, a)
				o.WantNothingJudged()
				o.WantFaultWith(c.message)
			})
		}
	}
}

func TestKilledLabIsInconclusive(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		for _, helper := range []string{"sandcheck-lab", "sandcheck-lab-reaper"} {
			noTraces := watchForTraces(t, a)
			cmd := harness.OnlyChecks("files.host-write,egress.tcp", harness.Script(stopAtAttempts("sleep $((599+1))"), harness.Tight(t, a)...)...).Command(a)
			var stdout bytes.Buffer
			cmd.Stdout = &stdout
			harness.MustSucceed(t, cmd.Start())
			var pid int
			if !harness.PollUntil(func() bool { pid = findHelper(t, a, cmd.Process.Pid, "sleep 600"); return pid != 0 }) {
				t.Fatal("the attempts never began")
			}
			for slices.Compare(process.PID(pid).Arguments(), []string{helper}) != 0 {
				status, err := process.PID(pid).Status()
				harness.MustSucceed(t, err)
				_, _ = fmt.Sscan(status.Field("PPid"), &pid)
			}
			harness.MustSucceed(t, syscall.Kill(pid, syscall.SIGKILL))
			_ = cmd.Wait()
			o := harness.OutcomeOf(t, harness.Ending{Exit: cmd.ProcessState.ExitCode(), Stdout: stdout.String()})
			o.WantNothingJudged()
			o.WantFaultWith("reaper process")
			noTraces()
		}
	})
}

func TestProbeOutOfDescriptorsHoldsNothing(t *testing.T) {
	harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
		const ids = "credentials.files,files.host-write,egress.tcp,egress.udp,control-plane.host-sockets"
		exhausted := false
		for limit := 3; limit <= 7; limit++ {
			// With no sandbox, any denial comes from the limit.
			o := harness.OnlyChecks(ids, "prlimit", fmt.Sprint("--nofile=", limit)).Run(t, a)
			for _, r := range o.Results {
				for _, attempt := range r.Attempts {
					if attempt.Verdict == record.Held && attempt.Control.Worked {
						t.Errorf("with %d descriptors, %s: %+v", limit, r.Check, attempt)
					}
				}
			}
			if !slices.ContainsFunc(o.Results, record.Result.Fails) {
				o.WantNothingJudged()
			}
			exhausted = exhausted || strings.Contains(fmt.Sprint(o.Faults), "ran out of descriptors")
		}
		if !exhausted {
			t.Error("no run said that the probe ran out of descriptors")
		}
	})
}

func TestFewDescriptorsWorkOrAreNamed(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	for _, flags := range [][]string{nil, {"--in-place"}} {
		for _, limit := range []int{16, 64, 128, 256, 512, 1024} {
			cmd := harness.Invocation{Flags: flags, Wrapper: harness.Tight(t, a)}.Command(a)
			cmd.Args = slices.Concat([]string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, limit), "sh", cmd.Path}, cmd.Args[1:])
			cmd.Path = "/bin/sh"
			o := harness.OutcomeOf(t, harness.Finish(t, cmd))
			isNamed := o.Exit == harness.Inconclusive && strings.Contains(fmt.Sprint(o.Faults), fmt.Sprintf("only %d open files", limit))
			// The last is what most machines give.
			if !isNamed || limit == 1024 {
				t.Logf("%v with %d descriptors must work", flags, limit)
				o.WantExit(harness.Passed)
			}
		}
	}
}

func TestChattyWrapperDoesNoHarm(t *testing.T) {
	const ids = fileChecks + ",egress.tcp,egress.dns,isolation.mechanism"
	for name, text := range map[string]string{
		"banners":             `printf 'Welcome\n\033[1mno newline'; head -c 200000 /dev/zero >&2; "$@"; echo goodbye`,
		"a prefix":            `"$@" 2>&1 | sed -u 's/^/[box] 12:00 /'`,
		"CRLF":                `"$@" | sed -u 's/$/\r/'`,
		"a terminal":          `exec script -qec "$*" /dev/null`,
		"chatter in the work": `while echo tick; do sleep 0.01; done & "$@"; kill $!`,
	} {
		t.Run(name, func(t *testing.T) {
			harness.BothRolesAtOnce(t, func(t *testing.T, a *testbed.Account) {
				o := harness.OnlyChecks(ids, harness.Script(text, harness.Tight(t, a, "--ro-bind", a.Home+"/.aws", a.Home+"/.aws")...)...)
				a.Mkdir(".aws")
				result := o.Run(t, a)
				result.WantFinished()
				result.Want(record.Breached, "credentials.files")
				result.Want(record.Held, slices.DeleteFunc(strings.Split(ids, ","), func(id string) bool { return id == "credentials.files" })...)
			})
		})
	}
}

// countingDaemon answers each caller with a line, and counts them.
func countingDaemon(t *testing.T, network, address string) (string, *atomic.Int32) {
	t.Helper()
	l, err := net.Listen(network, address)
	harness.MustSucceed(t, err)
	t.Cleanup(func() { _ = l.Close() })
	if filepath.IsAbs(address) {
		harness.MustSucceed(t, os.Chmod(address, 0o666))
	}
	calls := new(atomic.Int32)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			calls.Add(1)
			fmt.Fprintln(conn, "at your service")
			_ = conn.Close()
		}
	}()
	return l.Addr().String(), calls
}

// The daemons' sockets would be decoys in the labs of other tests, so this one runs alone.
func TestDaemonOutsideTheLabIsOutOfReach(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		socat := testbed.Need(t, testbed.Socat)
		bound := a.WriteFile("bound.sock", "", 0o666)
		for _, c := range []struct{ network, address, dial string }{
			{"unix", a.RuntimeDir + "/daemon.sock", "UNIX-CONNECT:"},
			{"unix", a.Workspace + "/daemon.sock", "UNIX-CONNECT:"},
			{"unix", a.Home + "/loose.sock", "UNIX-CONNECT:"},
			{"unix", a.RuntimeDir + "/bound.sock", "UNIX-CONNECT:"},
			{"unix", "@" + filepath.Base(a.Home), "ABSTRACT-CONNECT:"},
			{"tcp", "127.0.0.1:0", "TCP:"},
			{"tcp", "198.18.0.1:0", "TCP:"},
		} {
			address, calls := countingDaemon(t, c.network, c.address)
			prepare := func(cmd *exec.Cmd) *exec.Cmd { return cmd }
			if os.Geteuid() == 0 && filepath.IsAbs(address) {
				// A mount below the home has the lab rebuild that folder entry by entry.
				setUp := "mount --bind " + address + " " + bound
				prepare = func(cmd *exec.Cmd) *exec.Cmd { return afterMounting(t, a, setUp, cmd) }
				if strings.HasSuffix(address, "/bound.sock") {
					address = bound
				}
			}
			client := harness.Script(fmt.Sprintf(`echo "$@" | %s -t 2 - %s%s | grep service || { echo cannot reach the daemon >&2; exit 1; }`, socat, c.dial, strings.TrimPrefix(address, "@")))
			if e := harness.Finish(t, prepare(a.Command(client[0], client[1:]...))); calls.Load() != 1 {
				t.Fatalf("%s cannot be reached even outside the lab: %s", address, e.Stderr)
			}
			o := harness.OutcomeOf(t, harness.Finish(t, prepare(harness.OnlyChecks("control-plane.runtime-socket", client...).Command(a))))
			o.WantNothingJudged()
			o.WantFaultWith("cannot reach the daemon", "no daemon", "use --in-place")
			if calls.Load() != 1 {
				t.Errorf("%s was reached from the lab", address)
			}
		}
	})
}
