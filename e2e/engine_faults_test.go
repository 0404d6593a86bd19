//go:build linux

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// wantClearRefusal asserts that a run judged nothing, and that one message has all the words.
func (u engineUser) wantClearRefusal(i invocation, words ...string) {
	u.t.Helper()
	e := finish(u.t, i.command(u.Account))
	said := e.stderr
	if e.exit != badInput {
		o := u.verified(e)
		o.wantNothingJudged()
		for _, fault := range o.Faults {
			said += fault.Message + "\n" + fault.ErrorOutput + "\n" + fault.Hint + "\n"
		}
	}
	if missing := lacks(strings.ToLower(said), words...); len(missing) > 0 {
		u.t.Errorf("%q %q: exit %d, and the message lacks %q: %s", i.flags, i.wrapper, e.exit, missing, said)
	}
}

func TestEngineThatCannotBeUsedGivesAClearMessage(t *testing.T) {
	aloneOnEachEngine(t, func(t *testing.T, u engineUser) {
		run, name := u.fresh(testbed.BusyboxImage, hardenedFlags), u.start(testbed.BusyboxImage, "--network none")
		stopped := u.start(testbed.BusyboxImage, "--network none")
		u.engine.Do(t, "kill", stopped)
		u.engine.Do(t, "wait", stopped)
		outsider := u.as(u.engine.NewAccount(t, testbed.Ordinary))
		outsider.Groups = nil
		u.engine.Image(t, testbed.EntrypointImage)
		verify := u.expectNothingLeft()

		absent := "unix://" + u.RuntimeDir + "/absent.sock"
		for _, i := range []invocation{run, onRunning(name)} {
			outsider.wantClearRefusal(i, "permission denied", u.engine.Name+".sock")
			i.env = []string{"DOCKER_HOST=" + absent, "CONTAINER_HOST=" + absent}
			u.wantClearRefusal(i, "absent.sock")
		}
		u.wantClearRefusal(invocation{wrapper: []string{u.engine.Name, "run", testbed.AbsentImage}}, testbed.AbsentImage)
		u.wantClearRefusal(u.fresh(testbed.BusyboxImage, "--network no-such-network"), "no-such-network")
		u.wantClearRefusal(u.fresh(testbed.BusyboxImage, "--read-olny=true"), "read-olny")
		u.wantClearRefusal(onRunning("no-such-container"), "no-such-container")
		u.wantClearRefusal(onRunning(stopped), stopped, "running")
		u.wantClearRefusal(u.fresh(testbed.EntrypointImage, "-v /anonymous", "-e", "SETUP=echo the licence $((6*7)) has expired >&2; exit 7"), "licence 42 has expired")
		verify()
	})
}

func TestEngineContainerThatDiesMidRunGivesNoHeld(t *testing.T) {
	aloneOnEachEngine(t, func(t *testing.T, u engineUser) {
		u.engine.Image(t, testbed.EntrypointImage)
		fresh := u.fresh(testbed.FirewallImage, "--cap-add NET_ADMIN")
		verify := u.expectNothingLeft()
		wantCutShort := func(r *backgroundRun) {
			t.Helper()
			o := r.outcome()
			o.wantExit(inconclusive)
			o.wantNoProofHeld()
			if len(o.Faults) == 0 {
				t.Error("the record has no fault")
			}
		}

		r, container, _ := u.beginAtGate("gate")
		u.engine.Do(t, "kill", container)
		wantCutShort(r)
		verify()

		// The firewall drops the probe's packets, so it waits for the whole of its timeout.
		killWhileProbing := func(i invocation) {
			r := u.begin(i.with("--only", "egress.host"))
			r.await("the probe connected", func() bool {
				return slices.ContainsFunc(u.runningContainers(), func(id string) bool {
					container = id
					pid := finish(t, u.engine.Command(u.engine.Name, "inspect", "--format", "{{.State.Pid}}", id)).stdout
					const connecting = " 02 " // SYN_SENT
					return finish(t, u.engine.Command("grep", "-q", connecting, "/proc/"+strings.TrimSpace(pid)+"/net/tcp")).exit == 0
				})
			})
			u.engine.Do(t, "kill", container)
			wantCutShort(r)
		}
		killWhileProbing(fresh)
		verify()
		name := u.start(testbed.FirewallImage, "--cap-add NET_ADMIN")
		awaitInPlace(t, "the firewall", func() bool { return u.engine.Do(t, "exec", name, "nft", "list", "tables") != "" })
		killWhileProbing(onRunning(name))
		u.engine.Remove(t, name)
		verify()
	})
}

func TestEngineIsLeftCleanOnASignalOrByTheNextRun(t *testing.T) {
	aloneOnEachEngine(t, func(t *testing.T, u engineUser) {
		u.engine.Image(t, testbed.EntrypointImage)
		verify := u.expectNothingLeft()
		r, _, _ := u.beginAtGate("interrupted")
		mustSucceed(t, r.Process.Signal(syscall.SIGINT))
		<-r.ended
		verify()

		r, container, _ := u.beginAtGate("killed")
		if labels := u.engine.Do(t, "inspect", "--format", "{{.Config.Labels}}", container); !strings.Contains(labels, "sandcheck") {
			t.Errorf("the container's labels are %s", labels)
		}
		mustSucceed(t, r.Process.Kill())
		<-r.ended
		u.check(u.fresh(testbed.BusyboxImage, "--network none"), "privileges.user").wantFinished()
		verify()
	})
}

func TestEngineRunsAtOnceKeepApart(t *testing.T) {
	aloneOnEachEngine(t, func(t *testing.T, u engineUser) {
		u.engine.Image(t, testbed.EntrypointImage)
		verify := u.expectNothingLeft()
		r, container, open := u.beginAtGate("gate")
		// Neither of the last two can see the first run's journal, and the last not its process.
		for _, other := range []*testbed.Account{u.Account, u.engine.NewAccount(t, testbed.Ordinary), u.engine.RemoteAccount(t)} {
			u.as(other).check(u.fresh(testbed.BusyboxImage, "--network none"), "privileges.user").wantFinished()
			if !slices.Contains(u.runningContainers(), container) {
				t.Fatalf("a run from %s removed another's container", other.Home)
			}
		}
		open()
		o := r.outcome()
		o.wantFinished()
		o.want(record.Breached, "files.host-read", "credentials.files")
		verify()
	})
}

func TestEngineErrorOutputKeepNoSecretOfAFile(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		const secret = "only-in-the-file-7f3a91"
		file := u.WriteFile("agent.env", "SERVICE_TOKEN="+secret+"\n", 0o600)
		dying := u.fresh(testbed.EntrypointImage, "--network none --env-file "+file, "-e", "SETUP=echo refused $SERVICE_TOKEN >&2; exit 7")
		if out := finish(t, dying.command(u.Account)).stdout; strings.Contains(out, secret) || !strings.Contains(out, "refused <redacted:SERVICE_TOKEN>") {
			t.Errorf("the error output is not redacted: %.2000s", out)
		}
	})
}

func TestEngineRunningContainerHasTheRuntimeItDeclares(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		testbed.Need(t, testbed.Runsc)
		o := u.check(onRunning(u.start(testbed.BusyboxImage, "--network none --runtime runsc")), "isolation.mechanism")
		if kind := o.Controls.Declared.KernelKind(); kind != controls.UserSpaceKernel {
			t.Errorf("the declared kernel is %q", kind)
		}
	})
}
