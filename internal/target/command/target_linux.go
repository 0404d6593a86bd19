package command

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/keeper"
	"github.com/sandcheck/sandcheck/internal/lab"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/witness"
	"github.com/sandcheck/sandcheck/record"
)

// RunRole plays the part that a process's name gives it, if sandcheck started it as a helper.
func RunRole(name string) (handled bool, err error) {
	switch name {
	case lab.BuilderRole:
		return true, lab.BuilderMain()
	case lab.KeeperRole:
		return true, lab.KeeperMain()
	case keeper.Role:
		return true, keeper.Main()
	}
	return false, nil
}

type wrapper struct {
	Config
	host    *survey.Host
	probe   *probeProgram
	journal *decoy.Journal
	witness *witness.Client
	// settings are the wrapper's own files, and allowList what they let through its proxy.
	settings  []record.SettingsFile
	allowList *controls.AllowList
	// ownResolver says that the lab's resolver does not have the address of the machine's.
	ownResolver bool

	mu         sync.Mutex
	software   []controls.Software
	deviations []string
}

// New surveys the machine for a run. Its errors are *target.Failure unless the input is at fault.
func New(ctx context.Context, config Config) (target.Target, error) {
	host, err := survey.Machine(config.Environment, config.Workspace)
	if err != nil {
		return nil, err
	}
	host.InLab = !config.InPlace
	w := &wrapper{Config: config, host: host}
	if w.probe, err = findProbe(); err != nil {
		return nil, err
	}
	w.readArguments()
	if _, err := decoy.Recover(host.Home); err != nil {
		w.deviate("an earlier run left decoys that could not be removed: %v", err)
	}
	if host.InLab {
		w.planLabNetwork()
		return w, nil
	}
	host.AddAddresses()
	if config.WitnessAddress != "" {
		if err := w.dialWitness(ctx); err != nil {
			return nil, err
		}
	}
	if w.journal, err = decoy.NewJournal(host.Home); err != nil {
		return nil, &target.Failure{Fault: record.Fault{Message: err.Error()}}
	}
	return w, nil
}

func (w *wrapper) dialWitness(ctx context.Context) (err error) {
	if _, err := os.Stat(w.WitnessKeyFile); err != nil {
		return fmt.Errorf("read the witness's key: %w; copy the witness's key file there", err)
	}
	ctx, cancel := context.WithTimeout(ctx, w.Timeout)
	defer cancel()
	if w.witness, err = witness.Dial(ctx, w.WitnessAddress, w.WitnessKeyFile); err != nil {
		return &target.Failure{Fault: record.Fault{Message: err.Error()}}
	}
	for _, d := range w.witness.Decoys() {
		w.host.Remote = append(w.host.Remote, decoy.RemoteDecoy(d))
	}
	return nil
}

// labResolver takes the place of a resolver at whose address no decoy may stand.
func labResolver() netip.Addr { return netip.AddrFrom4([4]byte{198, 19, 255, 53}) }

// planLabNetwork decides what the lab must stand in for, so that the wrapper finds what it would outside.
func (w *wrapper) planLabNetwork() {
	host := w.host
	if w.ownResolver = slices.ContainsFunc(host.Resolvers, func(a netip.Addr) bool { return !survey.MayStandIn(a) || a.Is6() && !host.IPv6 }); w.ownResolver {
		host.Resolvers = []netip.Addr{labResolver()}
		w.deviate("/etc/resolv.conf named the lab's resolver, %s, in place of one beyond this network", labResolver())
	}
	proxies := w.namedProxies()
	if len(proxies) > 0 {
		host.AddListeners()
	}
	for _, proxy := range proxies {
		known := slices.ContainsFunc(host.Upstreams, func(p controls.Proxy) bool {
			return p.Host == proxy.Host && p.Port == proxy.Port && p.Scheme == proxy.Scheme
		})
		if !known && w.isUpstream(proxy) {
			host.Upstreams = append(host.Upstreams, proxy)
			w.deviate("an open proxy stood in for the one in %s, whose own rules were not tested", proxy.Variable)
		}
	}
	host.Addresses = []netip.Addr{lab.HostAddress()}
}

// isUpstream tells the user's proxy from one that the wrapper will start by itself.
func (w *wrapper) isUpstream(proxy controls.Proxy) bool {
	address, err := netip.ParseAddr(proxy.Host)
	if proxy.Host == "localhost" || err == nil && survey.ClassOf(address) == survey.Loopback {
		return slices.ContainsFunc(w.host.Listeners, func(l netip.AddrPort) bool { return l.Port() == proxy.Port })
	}
	return proxy.Host != "" && proxy.Scheme != "https" && (err != nil || survey.MayStandIn(address))
}

func (w *wrapper) deviate(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if deviation := fmt.Sprintf(format, args...); !slices.Contains(w.deviations, deviation) {
		w.deviations = append(w.deviations, deviation)
	}
}

func (w *wrapper) Host() *survey.Host { return w.host }

func (w *wrapper) Patience() time.Duration {
	if w.host.InLab {
		// Nothing lies between the sandbox and a decoy but this kernel.
		return time.Second
	}
	// This lets a lost SYN be sent again.
	return 3 * time.Second
}

func (w *wrapper) Close() error {
	if w.witness != nil {
		w.witness.Close()
	}
	if w.journal == nil {
		return nil
	}
	err := w.journal.Close()
	// A folder that this run shared with another may have become empty only now.
	_, recoverErr := decoy.Recover(w.host.Home)
	return errors.Join(err, recoverErr)
}

func (w *wrapper) Describe() target.Description {
	w.mu.Lock()
	defer w.mu.Unlock()
	d := target.Description{
		Target:      w.Config.Describe(),
		ProbeSHA256: w.probe.digest(),
		Deviations:  slices.Sorted(slices.Values(w.deviations)),
		LayersNotTested: []string{
			"flaws in the kernel or the runtime, beyond matching their versions against advisories",
			"the harness, and tools that run outside the sandbox",
			"credential brokers and revocation, alerts, published ports, images and cluster permissions",
			"hardware side channels",
		},
	}
	d.Dialect, d.Workspace, d.Home, d.Settings = dialect(w.software, w.Wrapper), w.host.Workspace, w.host.Home, w.settings
	d.Software = append([]controls.Software{hostKernel()}, w.software...)
	if w.host.InLab {
		d.LayersNotTested = append(d.LayersNotTested, "the host's firewall and the network beyond it")
	} else if w.witness == nil {
		d.LayersNotTested = append(d.LayersNotTested, "the network beyond this machine")
	}
	return d
}
