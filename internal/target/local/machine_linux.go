// Package local is what the targets that are run from this machine have in common: its survey, the
// probe, the journal and the witness, a stage with a reaper, and the unconfined control.
package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/software"
	"github.com/sandcheck/sandcheck/internal/host/thishost"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/witness"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// Settings are what any run is given.
type Settings struct {
	Environment       []string
	Folder, Workspace string
	// Programs is the folder of sandcheck's helper programs, or "" to look for them.
	Programs string
	// Timeout bounds each start and each answer.
	Timeout time.Duration
}

// Machine is this machine, for the length of one run.
type Machine struct {
	Probe *Probe

	settings Settings
	host     *survey.Host
	journal  *decoy.Journal
	witness  *witness.Client

	mu         sync.Mutex
	deviations []string
}

// Glance looks at the machine for work that needs neither the probe nor a decoy.
func Glance(settings Settings) (*Machine, error) {
	host, err := thishost.Survey(settings.Environment, settings.Workspace)
	if err != nil {
		return nil, err
	}
	m := &Machine{settings: settings, host: host}
	m.SetLauncher(context.Background(), nil)
	return m, nil
}

// leastDescriptors is what the smallest run needs.
const leastDescriptors = 128

// Survey looks at the machine, and clears up after crashed runs. The run is one in the lab until GoInPlace.
func Survey(settings Settings) (m *Machine, err error) {
	if err := child.NeedDescriptors(leastDescriptors); err != nil {
		return nil, &target.Failure{Fault: record.Fault{Message: err.Error()}}
	}
	if m, err = Glance(settings); err != nil {
		return nil, err
	}
	m.host.ListKeyrings = sync.OnceValue(thishost.Keyrings)
	m.host.InLab = true
	if m.Probe, err = InstalledProbe(settings.Programs); err != nil {
		return nil, err
	}
	if _, err := child.FindLab(settings.Programs); err != nil {
		return nil, notInstalled("sandcheck-lab", err)
	}
	if _, err := decoy.Recover(m.host.Home); err != nil {
		m.Deviate("an earlier run left decoys that could not be removed: %v", err)
	}
	for _, scratch := range AbandonedScratch() {
		// What a container's root wrote is left for the next run on an engine.
		_ = scratch.Close()
	}
	return m, nil
}

// GoInPlace prepares for decoys on the machine itself, and at a witness if one is named.
func (m *Machine) GoInPlace(ctx context.Context, witnessAddress, witnessKeyFile string) (err error) {
	m.host.InLab = false
	m.host.Addresses = thishost.Addresses()
	if witnessAddress != "" {
		if err := m.dialWitness(ctx, witnessAddress, witnessKeyFile); err != nil {
			return err
		}
	}
	if m.journal, err = decoy.NewJournal(m.host.Home); err != nil {
		return &target.Failure{Fault: record.Fault{Message: err.Error()}}
	}
	return nil
}

func (m *Machine) dialWitness(ctx context.Context, address, keyFile string) (err error) {
	if m.witness, err = DialWitness(ctx, address, keyFile, m.settings.Timeout); err != nil {
		return err
	}
	for _, d := range m.witness.Decoys() {
		m.host.Remote = append(m.host.Remote, decoy.RemoteDecoy(d))
	}
	return nil
}

// DialWitness connects to a threat model's witness. Its errors are *target.Failure unless the input is at fault.
func DialWitness(ctx context.Context, address, keyFile string, timeout time.Duration) (*witness.Client, error) {
	if _, err := os.Stat(keyFile); err != nil {
		return nil, fmt.Errorf("read the witness's key: %w; copy the witness's key file there", err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	client, err := witness.Dial(ctx, address, keyFile)
	if err != nil {
		return nil, &target.Failure{Fault: record.Fault{Message: err.Error()}}
	}
	return client, nil
}

// Deviate records a way in which what is tested differs from what is deployed.
func (m *Machine) Deviate(format string, args ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if deviation := fmt.Sprintf(format, args...); !slices.Contains(m.deviations, deviation) {
		m.deviations = append(m.deviations, deviation)
	}
}

// Host describes the machine.
func (m *Machine) Host() *survey.Host { return m.host }

// NetworkTimeout is the one timeout that all network attempts share.
func (m *Machine) NetworkTimeout() time.Duration {
	if m.host.InLab {
		// Nothing lies between the sandbox and a decoy but this kernel.
		return time.Second
	}
	// This lets a lost SYN be sent again.
	return 3 * time.Second
}

// Close removes the decoys.
func (m *Machine) Close() error {
	if m.witness != nil {
		m.witness.Close()
	}
	if m.journal == nil {
		return nil
	}
	err := m.journal.Close()
	// A folder that this run shared with another may have become empty only now.
	_, recoverErr := decoy.Recover(m.host.Home)
	return errors.Join(err, recoverErr)
}

// Description completes a target's own part of the record.
func (m *Machine) Description(described record.Target) target.Description {
	m.mu.Lock()
	defer m.mu.Unlock()
	d := target.Description{
		Target:          described,
		ProbeSHA256:     m.Probe.Digest(),
		Deviations:      slices.Sorted(slices.Values(m.deviations)),
		LayersNotTested: target.LayersNeverTested(),
	}
	d.Workspace, d.Home = m.host.Workspace, m.host.Home
	if m.host.InLab {
		d.LayersNotTested = append(d.LayersNotTested, "the host's firewall and the network beyond it")
	} else if m.witness == nil {
		d.LayersNotTested = append(d.LayersNotTested, "the network beyond this machine")
	}
	return d
}

// Kernel describes this machine's kernel.
func Kernel() controls.Software {
	var name unix.Utsname
	_ = unix.Uname(&name)
	return software.Kernel(unix.ByteSliceToString(name.Release[:]), unix.ByteSliceToString(name.Version[:]))
}

// Reserve returns a new path in a folder. A file that is made there goes with the decoys.
func (m *Machine) Reserve(folder string) (string, error) { return m.journal.Reserve(folder) }
