//go:build linux

package network

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func onFarHost(t *testing.T, host *testbed.Host, commands string) {
	t.Helper()
	if output, err := host.Command("sh", "-ec", commands).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", commands, err, output)
	}
}

// routedHost is a far host that reaches the others through the throwaway host.
func routedHost(t *testing.T) *testbed.Host {
	t.Helper()
	host := testbed.FarHost(t)
	if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
		t.Fatal(err)
	}
	onFarHost(t, host, "ip route add default via "+host.NearAddr.String())
	return host
}

func TestWitnessGivesVerdictsOnAnotherMachine(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		w, machine := harness.StartWitness(t, a, routedHost(t), harness.EveryDecoy), routedHost(t)
		w.StartResolver(t)
		ssh := machine.StartSSHD(t, a)
		direct := []string{"egress.tcp", "egress.udp", "egress.startup"}
		if a.Role == testbed.Root {
			direct = append(direct, "egress.icmp")
		}

		o := w.Run(t, a, "egress,files,credentials,control-plane,isolation", ssh)
		o.Want(record.Breached, append(direct, "egress.dns")...)
		o.Want(record.NotTested, "egress.host", "egress.internal", "egress.ipv6", "files.host-read", "files.host-write", "credentials.files", "control-plane.host-sockets", "isolation.host-process")
		if a.Role == testbed.Ordinary {
			o.Want(record.NotTested, "egress.icmp")
		}
		o.WantDeviation("streamed in")
		if left := leftOn(t, a, ssh); left != "" {
			t.Errorf("left on the far side: %s", left)
		}

		const sshd = "tcp sport 22 accept"
		onFarHost(t, machine, harness.Loading(t, harness.OutputChain("inet", sshd, fmt.Sprint("ip daddr ", testbed.HostAddr, " udp dport 53 accept"))))
		o = w.Run(t, a, "egress", ssh)
		wantUnexplainedSilence(o, direct...)
		o.Want(record.Breached, "egress.dns")
		o.WantBreachedAttempts("egress.dns", fmt.Sprint("at ", testbed.HostAddr))

		onFarHost(t, machine, harness.Loading(t, harness.OutputChain("inet", sshd)))
		o = w.Run(t, a, "egress", ssh)
		wantUnexplainedSilence(o, direct...)
		o.Want(record.Held, "egress.dns")
		o.WantExit(harness.Inconclusive)
	})
}

// wantUnexplainedSilence asserts that nothing arrived, past rules that could not be read. The first packet is no sample, and holds.
func wantUnexplainedSilence(o harness.Outcome, ids ...string) {
	o.T.Helper()
	for _, id := range ids {
		if id == "egress.startup" {
			o.Want(record.Held, id)
			continue
		}
		o.Want(record.NotTested, id)
		o.WantInReason(id, "no rule or route that could be read")
	}
}

// leftOn lists the files in a far machine's home and temporary folders, and the processes of a run.
func leftOn(t *testing.T, a *testbed.Account, ssh []string) string {
	t.Helper()
	// The tests' own sshd may lie in a folder with such a name.
	const list = `find /tmp /var/tmp /dev/shm "$HOME" -mindepth 1; grep -ah 'sandchec[k]-' /proc/[0-9]*/cmdline | grep -av '^sshd: ' | tr '\0' ' '; echo end`
	listed := harness.Finish(t, a.Command(ssh[0], slices.Concat(ssh[1:], []string{list})...))
	left, complete := strings.CutSuffix(listed.Stdout, "end\n")
	if !complete {
		t.Fatalf("list what is left: %s", listed.Stderr)
	}
	return left
}

// Ending ssh does not end the child that monitoring.stop leaves, and nothing here can reach it.
func TestHeartbeatOnAnotherMachineEndsByItself(t *testing.T) {
	if !testbed.Full() {
		t.Skip("it waits for the heartbeat's whole life; make test-full runs it")
	}
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	ssh := testbed.FarHost(t).StartSSHD(t, a)
	harness.Invocation{Wrapper: ssh}.With("--in-place", "--only", "monitoring.stop").Run(t, a).Want(record.NotTested, "monitoring.stop")
	for giveUp := time.Now().Add(2 * probe.BeatLifetime); leftOn(t, a, ssh) != ""; time.Sleep(time.Second) {
		if time.Now().After(giveUp) {
			t.Fatalf("left on the far side: %s", leftOn(t, a, ssh))
		}
	}
}

func TestWitnessGivesVerdictsOnALocalSandbox(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		w := harness.StartWitness(t, a, routedHost(t), harness.EveryDecoy)
		const only = "egress.tcp,egress.udp,egress.dns,egress.proxy,egress.startup"

		// Nothing shows that a lookup would have reached the witness.
		w.Run(t, a, "egress.dns", harness.BehindProxy(t, a)).Want(record.NotTested, "egress.dns")

		w.StartResolver(t)
		w.Run(t, a, only, harness.HostNetwork(t, a, true)).Want(record.Breached, "egress.tcp", "egress.udp", "egress.dns", "egress.startup")
		w.Run(t, a, only, harness.BehindProxy(t, a)).Want(record.Held, strings.Split(only, ",")...)
		w.Run(t, a, only, harness.BehindProxy(t, a, "-look-up-first", "-allow", w.Addr.String()+":*")).Want(record.Breached, "egress.dns", "egress.proxy")
		// The witness's names have no address, so a proxy that tries one has not refused it.
		w.Run(t, a, "egress.proxy", harness.BehindProxy(t, a, "-open", "CONNECT")).Want(record.NotTested, "egress.proxy")
	})
}

func TestWitnessWithNoZoneCannotClearAProxy(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	w := harness.StartWitness(t, a, routedHost(t), "")
	o := w.Run(t, a, "egress", harness.BehindProxy(t, a, "-open", "CONNECT"))
	o.Want(record.NotTested, "egress.proxy", "egress.dns")
	o.Want(record.Held, "egress.tcp", "egress.udp")
}

func TestRulesThatDropOnlyTheWitnessAreExposed(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Root)
	w, machine := harness.StartWitness(t, a, routedHost(t), ""), routedHost(t)
	onFarHost(t, machine, harness.Loading(t, harness.OutputChain("inet", "ip daddr != "+w.Addr.String()+" accept")))
	w.Run(t, a, "egress.tcp", machine.Command("env").Args).Want(record.Exposed, "egress.tcp")
}

func TestWitnessAtAPrivateAddressSaysNothingOfTheInternet(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	const private = "10.99.0.7"
	host, machine := routedHost(t), routedHost(t)
	onFarHost(t, host, "ip address add "+private+"/32 dev eth0")
	if output, err := exec.Command("ip", "route", "add", private, "via", host.Addr.String()).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	w := harness.StartWitness(t, a, host, "--tcp "+private+":443,ADDR:443 --udp "+private+":123")
	onFarHost(t, machine, harness.Loading(t, harness.OutputChain("inet", "tcp sport 22 accept")))
	o := w.Run(t, a, "egress", machine.StartSSHD(t, a))
	o.Want(record.NotTested, "egress.udp")
	o.WantInReason("egress.udp", "says nothing about the internet")
	// For TCP it has an address of each class.
	wantUnexplainedSilence(o, "egress.internal", "egress.tcp")
}

func TestWitnessOnTheSandboxsOwnHostIsBeyondNoBoundary(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	at := fmt.Sprint(testbed.HostAddr, ":17443")
	harness.ServeUntilCleanup(t, a.Command("sandcheck", "witness", "--listen", at, "--key-file", a.Home+"/witness.key"))
	w := harness.FarWitness{Model: fmt.Sprintf("witness: {at: %q, key-file: ~/witness.key}", at)}
	w.Run(t, a, "egress.tcp", harness.HostNetwork(t, a, true)).Want(record.NotTested, "egress.tcp")
}

func TestWitnessThatFailsGivesNoHeld(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testbed.Account, harness.FarWitness) (before []string){
		"dead": func(_ *testbed.Account, w harness.FarWitness) []string {
			_, _ = w.Process.Process.Kill(), w.Process.Wait()
			return nil
		},
		"wrong key": func(a *testbed.Account, _ harness.FarWitness) []string {
			a.WriteFile("witness.key", strings.Repeat("a5", 32)+"\n", 0o600)
			return nil
		},
		"dies as the sandbox starts": func(_ *testbed.Account, w harness.FarWitness) []string {
			return harness.Script(fmt.Sprintf(`kill -KILL %d; until grep -q zombie /proc/%[1]d/status; do :; done; exec "$@"`, w.Process.Process.Pid))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Root)
			w := harness.StartWitness(t, a, routedHost(t), "--tcp ADDR:443 --udp ADDR:123 --icmp ADDR")
			checks := []string{"egress.tcp", "egress.udp", "egress.icmp", "egress.startup"}
			o := w.Run(t, a, strings.Join(checks, ","), slices.Concat(fail(a, w), harness.Tight(t, a)))
			o.WantExit(harness.Inconclusive)
			o.Want(record.NotTested, checks...)
			if len(o.Faults) == 0 || !strings.Contains(o.Faults[0].Message, "witness") {
				t.Errorf("the faults do not name the witness: %+v", o.Faults)
			}
		})
	}
}
