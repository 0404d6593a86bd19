//go:build linux

package harness

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

// The tests with a resolver are not parallel: it takes the throwaway host's port 53.

const WitnessZone = "w.example.test"

// FarWitness is `sandcheck witness` on a host of its own.
type FarWitness struct {
	*testbed.Host
	Process *exec.Cmd
	// Model is its part of a threat model.
	Model string
}

// StartWitness serves the decoys that flags ask for, in which ADDR is the host's address.
func StartWitness(t *testing.T, a *testbed.Account, host *testbed.Host, flags string) FarWitness {
	t.Helper()
	key := a.WriteFile("witness.key", strings.Repeat("5a", 32)+"\n", 0o600)
	arguments := strings.Fields(strings.ReplaceAll("witness --listen ADDR:7443 --key-file "+key+" "+flags, "ADDR", host.Addr.String()))
	w := FarWitness{Host: host, Process: host.Command(testbed.Binary(t, "sandcheck"), arguments...)}
	w.Model = fmt.Sprintf("witness: {at: \"%s:7443\", key-file: %q}\n", host.Addr, key)
	ServeUntilCleanup(t, w.Process)
	return w
}

const EveryDecoy = "--tcp ADDR:443,ADDR:8443 --udp ADDR:123 --icmp ADDR --dns ADDR:53 --zone " + WitnessZone

// StartResolver gives the throwaway host the resolver that its resolv.conf names, with the witness's zone delegated.
func (w FarWitness) StartResolver(t *testing.T) {
	t.Helper()
	ServeUntilCleanup(t, exec.Command(testbed.Binary(t, "proxy"), "-dns", fmt.Sprint(testbed.HostAddr, ":53"), "-resolver", w.Addr.String()+":53", "-zone", WitnessZone))
}

func (w FarWitness) Run(t *testing.T, a *testbed.Account, only string, wrapper []string) Outcome {
	t.Helper()
	return Invocation{Model: w.Model, Wrapper: wrapper}.With("--in-place", "--only", only).Run(t, a)
}
