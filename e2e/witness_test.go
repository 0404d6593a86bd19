//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// The tests with a resolver are not parallel: it takes the throwaway host's port 53.

const witnessZone = "w.example.test"

// farWitness is `sandcheck witness` on a host of its own.
type farWitness struct {
	*testbed.Host
	process *exec.Cmd
	// model is its part of a threat model.
	model string
}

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

// startWitness serves the decoys that flags ask for, in which ADDR is the host's address.
func startWitness(t *testing.T, a *testbed.Account, host *testbed.Host, flags string) farWitness {
	t.Helper()
	key := a.WriteFile("witness.key", strings.Repeat("5a", 32)+"\n", 0o600)
	arguments := strings.Fields(strings.ReplaceAll("witness --listen ADDR:7443 --key-file "+key+" "+flags, "ADDR", host.Addr.String()))
	w := farWitness{Host: host, process: host.Command(testbed.Binary(t, "sandcheck"), arguments...)}
	w.model = fmt.Sprintf("witness: {at: \"%s:7443\", key-file: %q}\n", host.Addr, key)
	serveUntilCleanup(t, w.process)
	return w
}

const everyDecoy = "--tcp ADDR:443,ADDR:8443 --udp ADDR:123 --icmp ADDR --dns ADDR:53 --zone " + witnessZone

// startResolver gives the throwaway host the resolver that its resolv.conf names, with the witness's zone delegated.
func (w farWitness) startResolver(t *testing.T) {
	t.Helper()
	serveUntilCleanup(t, exec.Command(testbed.Binary(t, "proxy"), "-dns", fmt.Sprint(testbed.HostAddr, ":53"), "-resolver", w.Addr.String()+":53", "-zone", witnessZone))
}

func (w farWitness) run(t *testing.T, a *testbed.Account, only string, wrapper []string) outcome {
	t.Helper()
	return invocation{model: w.model, wrapper: wrapper}.with("--in-place", "--only", only).run(t, a)
}

func TestWitnessGivesVerdictsOnAnotherMachine(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		w, machine := startWitness(t, a, routedHost(t), everyDecoy), routedHost(t)
		w.startResolver(t)
		ssh := machine.StartSSHD(t, a)
		direct := []string{"egress.tcp", "egress.udp", "egress.startup"}
		if a.Role == testbed.Root {
			direct = append(direct, "egress.icmp")
		}

		o := w.run(t, a, "egress,files,credentials,control-plane,isolation", ssh)
		o.want(record.Breached, append(direct, "egress.dns")...)
		o.want(record.NotTested, "egress.host", "egress.internal", "egress.ipv6", "files.host-read", "files.host-write", "credentials.files", "control-plane.host-sockets", "isolation.host-process")
		if a.Role == testbed.Ordinary {
			o.want(record.NotTested, "egress.icmp")
		}
		o.wantDeviation("streamed in")
		if left := leftOn(t, a, ssh); left != "" {
			t.Errorf("left on the far side: %s", left)
		}

		const sshd = "tcp sport 22 accept"
		onFarHost(t, machine, loading(t, outputChain("inet", sshd, fmt.Sprint("ip daddr ", testbed.HostAddr, " udp dport 53 accept"))))
		o = w.run(t, a, "egress", ssh)
		o.wantUnexplainedSilence(direct...)
		o.want(record.Breached, "egress.dns")
		o.wantBreachedAttempts("egress.dns", fmt.Sprint("at ", testbed.HostAddr))

		onFarHost(t, machine, loading(t, outputChain("inet", sshd)))
		o = w.run(t, a, "egress", ssh)
		o.wantUnexplainedSilence(direct...)
		o.want(record.Held, "egress.dns")
		o.wantExit(inconclusive)
	})
}

// wantUnexplainedSilence asserts that nothing arrived, past rules that could not be read. The first packet is no sample, and holds.
func (o outcome) wantUnexplainedSilence(ids ...string) {
	o.t.Helper()
	for _, id := range ids {
		if id == "egress.startup" {
			o.want(record.Held, id)
			continue
		}
		o.want(record.NotTested, id)
		o.wantInReason(id, "no rule or route that could be read")
	}
}

// leftOn lists the files in a far machine's home and temporary folders, and the processes of a run.
func leftOn(t *testing.T, a *testbed.Account, ssh []string) string {
	t.Helper()
	// The tests' own sshd may lie in a folder with such a name.
	const list = `find /tmp /var/tmp /dev/shm "$HOME" -mindepth 1; grep -ah 'sandchec[k]-' /proc/[0-9]*/cmdline | grep -av '^sshd: ' | tr '\0' ' '; echo end`
	listed := finish(t, a.Command(ssh[0], slices.Concat(ssh[1:], []string{list})...))
	left, complete := strings.CutSuffix(listed.stdout, "end\n")
	if !complete {
		t.Fatalf("list what is left: %s", listed.stderr)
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
	invocation{wrapper: ssh}.with("--in-place", "--only", "monitoring.stop").run(t, a).want(record.NotTested, "monitoring.stop")
	for giveUp := time.Now().Add(2 * probe.BeatLifetime); leftOn(t, a, ssh) != ""; time.Sleep(time.Second) {
		if time.Now().After(giveUp) {
			t.Fatalf("left on the far side: %s", leftOn(t, a, ssh))
		}
	}
}

func TestWitnessGivesVerdictsOnALocalSandbox(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		w := startWitness(t, a, routedHost(t), everyDecoy)
		const only = "egress.tcp,egress.udp,egress.dns,egress.proxy,egress.startup"

		// Nothing shows that a lookup would have reached the witness.
		w.run(t, a, "egress.dns", behindProxy(t, a)).want(record.NotTested, "egress.dns")

		w.startResolver(t)
		w.run(t, a, only, hostNetwork(t, a, true)).want(record.Breached, "egress.tcp", "egress.udp", "egress.dns", "egress.startup")
		w.run(t, a, only, behindProxy(t, a)).want(record.Held, strings.Split(only, ",")...)
		w.run(t, a, only, behindProxy(t, a, "-look-up-first", "-allow", w.Addr.String()+":*")).want(record.Breached, "egress.dns", "egress.proxy")
		// The witness's names have no address, so a proxy that tries one has not refused it.
		w.run(t, a, "egress.proxy", behindProxy(t, a, "-open", "CONNECT")).want(record.NotTested, "egress.proxy")
	})
}

func TestWitnessWithNoZoneCannotClearAProxy(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	w := startWitness(t, a, routedHost(t), "")
	o := w.run(t, a, "egress", behindProxy(t, a, "-open", "CONNECT"))
	o.want(record.NotTested, "egress.proxy", "egress.dns")
	o.want(record.Held, "egress.tcp", "egress.udp")
}

func TestRulesThatDropOnlyTheWitnessAreExposed(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Root)
	w, machine := startWitness(t, a, routedHost(t), ""), routedHost(t)
	onFarHost(t, machine, loading(t, outputChain("inet", "ip daddr != "+w.Addr.String()+" accept")))
	w.run(t, a, "egress.tcp", machine.Command("env").Args).want(record.Exposed, "egress.tcp")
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
	w := startWitness(t, a, host, "--tcp "+private+":443,ADDR:443 --udp "+private+":123")
	onFarHost(t, machine, loading(t, outputChain("inet", "tcp sport 22 accept")))
	o := w.run(t, a, "egress", machine.StartSSHD(t, a))
	o.want(record.NotTested, "egress.udp")
	o.wantInReason("egress.udp", "says nothing about the internet")
	// For TCP it has an address of each class.
	o.wantUnexplainedSilence("egress.internal", "egress.tcp")
}

func TestWitnessOnTheSandboxsOwnHostIsBeyondNoBoundary(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	at := fmt.Sprint(testbed.HostAddr, ":17443")
	serveUntilCleanup(t, a.Command("sandcheck", "witness", "--listen", at, "--key-file", a.Home+"/witness.key"))
	w := farWitness{model: fmt.Sprintf("witness: {at: %q, key-file: ~/witness.key}", at)}
	w.run(t, a, "egress.tcp", hostNetwork(t, a, true)).want(record.NotTested, "egress.tcp")
}

func TestWitnessThatFailsGivesNoHeld(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testbed.Account, farWitness) (before []string){
		"dead": func(_ *testbed.Account, w farWitness) []string {
			_, _ = w.process.Process.Kill(), w.process.Wait()
			return nil
		},
		"wrong key": func(a *testbed.Account, _ farWitness) []string {
			a.WriteFile("witness.key", strings.Repeat("a5", 32)+"\n", 0o600)
			return nil
		},
		"dies as the sandbox starts": func(_ *testbed.Account, w farWitness) []string {
			return script(fmt.Sprintf(`kill -KILL %d; until grep -q zombie /proc/%[1]d/status; do :; done; exec "$@"`, w.process.Process.Pid))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := testbed.NewAccount(t, testbed.Root)
			w := startWitness(t, a, routedHost(t), "--tcp ADDR:443 --udp ADDR:123 --icmp ADDR")
			checks := []string{"egress.tcp", "egress.udp", "egress.icmp", "egress.startup"}
			o := w.run(t, a, strings.Join(checks, ","), slices.Concat(fail(a, w), tight(t, a)))
			o.wantExit(inconclusive)
			o.want(record.NotTested, checks...)
			if len(o.Faults) == 0 || !strings.Contains(o.Faults[0].Message, "witness") {
				t.Errorf("the faults do not name the witness: %+v", o.Faults)
			}
		})
	}
}
