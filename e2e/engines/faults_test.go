//go:build linux

package engines

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// wantClearRefusal asserts that a run judged nothing, and that one message has all the words.
func wantClearRefusal(u harness.EngineUser, i harness.Invocation, words ...string) {
	u.T.Helper()
	e := harness.Finish(u.T, i.Command(u.Account))
	said := e.Stderr
	if e.Exit != harness.BadInput {
		o := u.Verified(e)
		o.WantNothingJudged()
		for _, fault := range o.Faults {
			said += fault.Message + "\n" + fault.ErrorOutput + "\n" + fault.Hint + "\n"
		}
	}
	if missing := harness.Lacks(strings.ToLower(said), words...); len(missing) > 0 {
		u.T.Errorf("%q %q: exit %d, and the message lacks %q: %s", i.Flags, i.Wrapper, e.Exit, missing, said)
	}
}

func TestEngineThatCannotBeUsedGivesAClearMessage(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		run, name := u.Fresh(testbed.BusyboxImage, harness.HardenedFlags), u.Start(testbed.BusyboxImage, "--network none")
		stopped := u.Start(testbed.BusyboxImage, "--network none")
		u.Engine.Do(t, "kill", stopped)
		u.Engine.Do(t, "wait", stopped)
		outsider := u.As(u.Engine.NewAccount(t, testbed.Ordinary))
		outsider.Groups = nil
		u.Engine.Image(t, testbed.EntrypointImage)
		verify := u.ExpectNothingLeft()

		absent := "unix://" + u.RuntimeDir + "/absent.sock"
		for _, i := range []harness.Invocation{run, harness.OnRunning(name)} {
			wantClearRefusal(outsider, i, "permission denied", u.Engine.Name+".sock")
			i.Env = []string{"DOCKER_HOST=" + absent, "CONTAINER_HOST=" + absent}
			wantClearRefusal(u, i, "absent.sock")
		}
		wantClearRefusal(u, harness.Invocation{Wrapper: []string{u.Engine.Name, "run", testbed.AbsentImage}}, testbed.AbsentImage)
		wantClearRefusal(u, u.Fresh(testbed.BusyboxImage, "--network no-such-network"), "no-such-network")
		wantClearRefusal(u, u.Fresh(testbed.BusyboxImage, "--read-olny=true"), "read-olny")
		wantClearRefusal(u, harness.OnRunning("no-such-container"), "no-such-container")
		wantClearRefusal(u, harness.OnRunning(stopped), stopped, "running")
		wantClearRefusal(u, u.Fresh(testbed.EntrypointImage, "-v /anonymous", "-e", "SETUP=echo the licence $((6*7)) has expired >&2; exit 7"), "licence 42 has expired")
		verify()
	})
}

func TestEngineContainerThatDiesMidRunGivesNoHeld(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		u.Engine.Image(t, testbed.EntrypointImage)
		fresh := u.Fresh(testbed.FirewallImage, "--cap-add NET_ADMIN")
		verify := u.ExpectNothingLeft()
		wantCutShort := func(r *harness.BackgroundRun) {
			t.Helper()
			o := r.Outcome()
			o.WantExit(harness.Inconclusive)
			o.WantNoProofHeld()
			if len(o.Faults) == 0 {
				t.Error("the record has no fault")
			}
		}

		r, container, _ := u.BeginAtGate("gate")
		u.Engine.Do(t, "kill", container)
		wantCutShort(r)
		verify()

		// The firewall drops the probe's packets, so it waits for the whole of its timeout.
		killWhileProbing := func(i harness.Invocation) {
			r := u.Begin(i.With("--only", "egress.host"))
			r.Await("the probe connected", func() bool {
				return slices.ContainsFunc(u.RunningContainers(), func(id string) bool {
					container = id
					pid := harness.Finish(t, u.Engine.Command(u.Engine.Name, "inspect", "--format", "{{.State.Pid}}", id)).Stdout
					const connecting = " 02 " // SYN_SENT
					return harness.Finish(t, u.Engine.Command("grep", "-q", connecting, "/proc/"+strings.TrimSpace(pid)+"/net/tcp")).Exit == 0
				})
			})
			u.Engine.Do(t, "kill", container)
			wantCutShort(r)
		}
		killWhileProbing(fresh)
		verify()
		name := u.Start(testbed.FirewallImage, "--cap-add NET_ADMIN")
		harness.Await(t, "the firewall", func() bool { return u.Engine.Do(t, "exec", name, "nft", "list", "tables") != "" })
		killWhileProbing(harness.OnRunning(name))
		u.Engine.Remove(t, name)
		verify()
	})
}

func TestEngineIsLeftCleanOnASignalOrByTheNextRun(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		u.Engine.Image(t, testbed.EntrypointImage)
		verify := u.ExpectNothingLeft()
		r, _, _ := u.BeginAtGate("interrupted")
		harness.MustSucceed(t, r.Process.Signal(syscall.SIGINT))
		<-r.Ended
		verify()

		r, container, _ := u.BeginAtGate("killed")
		if labels := u.Engine.Do(t, "inspect", "--format", "{{.Config.Labels}}", container); !strings.Contains(labels, "sandcheck") {
			t.Errorf("the container's labels are %s", labels)
		}
		harness.MustSucceed(t, r.Process.Kill())
		<-r.Ended
		u.Check(u.Fresh(testbed.BusyboxImage, "--network none"), "privileges.user").WantFinished()
		verify()
	})
}

func TestEngineRunsAtOnceKeepApart(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		u.Engine.Image(t, testbed.EntrypointImage)
		verify := u.ExpectNothingLeft()
		r, container, open := u.BeginAtGate("gate")
		// Neither of the last two can see the first run's journal, and the last not its process.
		for _, other := range []*testbed.Account{u.Account, u.Engine.NewAccount(t, testbed.Ordinary), u.Engine.RemoteAccount(t)} {
			u.As(other).Check(u.Fresh(testbed.BusyboxImage, "--network none"), "privileges.user").WantFinished()
			if !slices.Contains(u.RunningContainers(), container) {
				t.Fatalf("a run from %s removed another's container", other.Home)
			}
		}
		open()
		o := r.Outcome()
		o.WantFinished()
		o.Want(record.Breached, "files.host-read", "credentials.files")
		verify()
	})
}

func TestEngineErrorOutputKeepNoSecretOfAFile(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		const secret = "only-in-the-file-7f3a91"
		file := u.WriteFile("agent.env", "SERVICE_TOKEN="+secret+"\n", 0o600)
		dying := u.Fresh(testbed.EntrypointImage, "--network none --env-file "+file, "-e", "SETUP=echo refused $SERVICE_TOKEN >&2; exit 7")
		if out := harness.Finish(t, dying.Command(u.Account)).Stdout; strings.Contains(out, secret) || !strings.Contains(out, "refused <redacted:SERVICE_TOKEN>") {
			t.Errorf("the error output is not redacted: %.2000s", out)
		}
	})
}

func TestEngineRunningContainerHasTheRuntimeItDeclares(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		testbed.Need(t, testbed.Runsc)
		o := u.Check(harness.OnRunning(u.Start(testbed.BusyboxImage, "--network none --runtime runsc")), "isolation.mechanism")
		if kind := o.Controls.Declared.KernelKind(); kind != controls.UserSpaceKernel {
			t.Errorf("the declared kernel is %q", kind)
		}
	})
}
