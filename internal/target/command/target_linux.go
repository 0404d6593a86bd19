package command

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/host/thishost"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// Target is a command on this machine. Another kind of target that starts one builds on it.
type Target struct {
	Config
	*local.Machine
	host *survey.Host
	// settings are the wrapper's own files, and allowList what they let through its proxy.
	settings  []record.SettingsFile
	allowList *controls.AllowList
	// ownResolver says that the lab's resolver does not have the address of the machine's.
	ownResolver bool

	mu       sync.Mutex
	software []controls.Software
}

// New surveys the machine for a run. Its errors are *target.Failure unless the input is at fault.
func New(ctx context.Context, config Config) (target.Target, error) {
	w, err := Survey(ctx, config)
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Survey is New for a target that builds on this one. Its Config.Wrapper may be any program.
func Survey(ctx context.Context, config Config) (*Target, error) {
	machine, err := local.Survey(local.Settings{
		Environment: config.Environment, Folder: config.Folder, Workspace: config.Workspace, Programs: config.Programs, Timeout: config.Timeout,
	})
	if err != nil {
		return nil, err
	}
	w := &Target{Config: config, Machine: machine, host: machine.Host()}
	w.readArguments()
	machine.SetLauncher(ctx, config.Wrapper)
	if !config.InPlace {
		w.planLabNetwork()
	} else if err := machine.GoInPlace(ctx, config.WitnessAddress, config.WitnessKeyFile); err != nil {
		return nil, err
	}
	return w, nil
}

// labResolver takes the place of a resolver at whose address no decoy may stand.
func labResolver() netip.Addr { return netip.AddrFrom4([4]byte{198, 19, 255, 53}) }

// planLabNetwork decides what the lab must stand in for, so that the wrapper finds what it would outside.
func (w *Target) planLabNetwork() {
	host := w.host
	if w.ownResolver = slices.ContainsFunc(host.Resolvers, func(a netip.Addr) bool { return !survey.MayStandIn(a) || a.Is6() && !host.IPv6 }); w.ownResolver {
		host.Resolvers = []netip.Addr{labResolver()}
		w.Deviate("/etc/resolv.conf named the lab's resolver, %s, in place of one beyond this network", labResolver())
	}
	proxies := w.namedProxies()
	if len(proxies) > 0 {
		host.Listeners = thishost.Listeners()
	}
	for _, proxy := range proxies {
		known := slices.ContainsFunc(host.Upstreams, func(p controls.Proxy) bool {
			return p.Host == proxy.Host && p.Port == proxy.Port && p.Scheme == proxy.Scheme
		})
		if !known && w.isUpstream(proxy) {
			host.Upstreams = append(host.Upstreams, proxy)
			w.Deviate("an open proxy stood in for the one in %s, whose own rules were not tested", proxy.Variable)
		}
	}
	host.Addresses = []netip.Addr{lab.HostAddress()}
}

// isUpstream tells the user's proxy from one that the wrapper will start by itself.
func (w *Target) isUpstream(proxy controls.Proxy) bool {
	address, err := netip.ParseAddr(proxy.Host)
	if proxy.Host == "localhost" || err == nil && survey.ClassOf(address) == survey.Loopback {
		return slices.ContainsFunc(w.host.Listeners, func(l netip.AddrPort) bool { return l.Port() == proxy.Port })
	}
	return proxy.Host != "" && proxy.Scheme != "https" && (err != nil || survey.MayStandIn(address))
}

// Describe says what was tested.
func (w *Target) Describe() target.Description {
	w.mu.Lock()
	defer w.mu.Unlock()
	d := w.Description(w.Config.Describe())
	d.Dialect, d.Settings = dialect(w.software, w.Wrapper), w.settings
	d.Software = append([]controls.Software{local.Kernel()}, w.software...)
	return d
}
