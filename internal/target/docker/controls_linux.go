package docker

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/host/firewall"
	"github.com/sandcheck/sandcheck/internal/host/observe"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// hostPID returns the container's first process, or 0 if it is not one that this machine shows. The
// engine's number alone could be a stranger's.
func (w *workload) hostPID() process.PID {
	pid := process.PID(w.described.State.Pid)
	cgroups, _ := pid.Read("cgroup")
	if pid > 0 && (strings.Contains(cgroups, w.id) || slices.Contains(pid.Parent().Arguments(), w.id)) {
		return pid
	}
	return 0
}

// family returns the container's processes and its runtime's, parents first.
func (w *workload) family() []process.PID {
	first := w.hostPID()
	if first == 0 {
		return nil
	}
	if shim := first.Parent(); slices.Contains(shim.Arguments(), w.id) {
		return shim.Descendants()
	}
	return append([]process.PID{first}, first.Descendants()...)
}

// hasOwnKernel reports whether the container's first process on the host is a kernel, and not the workload.
func (w *workload) hasOwnKernel() bool {
	if runtimeName := w.described.HostConfig.Runtime; runtimeName == "runc" || runtimeName == "crun" || w.hostPID() == 0 {
		// A workload may call itself anything.
		return false
	}
	_, kernel := (&observe.Sandbox{Family: []process.PID{w.hostPID()}}).Kernel()
	return kernel != 0
}

func isInit(pid process.PID) bool {
	name := path.Base(append(pid.Arguments(), "")[0])
	return slices.Contains([]string{"docker-init", "podman-init", "catatonit", "tini", "dumb-init"}, name)
}

// mainProcess returns the container's own process, below any that only reaps.
func (w *workload) mainProcess() process.PID {
	pid := w.hostPID()
	if pid != 0 && isInit(pid) {
		return append(pid.Descendants(), pid)[0]
	}
	return pid
}

func (w *workload) sandbox() *observe.Sandbox {
	s := w.stage
	return &observe.Sandbox{Host: s.run.Host(), Neighbour: s.Site.Reaper.PID, HostMounts: s.Mounts, First: s.first, Firewall: firewall.Read}
}

func (w *workload) Inspect(ctx context.Context) (*controls.Controls, error) {
	s, sandbox := w.stage, w.sandbox()
	sandbox.Declared, sandbox.AmendMounts, sandbox.Family, sandbox.Hello = w.declared(ctx), w.amendMounts, w.family(), w.hello
	if w.session != nil {
		sandbox.Ask = func(ctx context.Context, steps []probe.Step) ([]probe.Result, error) { return w.Ask(ctx, steps, 0) }
		sandbox.Probe = local.FindProbe(sandbox.Family, w.arguments)
		if sandbox.Probe == 0 && w.execID != "" && len(sandbox.Family) > 0 {
			// Podman gives each exec a parent of its own.
			sandbox.Probe = local.FindProbe(process.All(), w.arguments)
		}
	} else if sandbox.Hello.KernelRelease = s.run.engine.kernelRelease(); !w.hasOwnKernel() {
		sandbox.Probe = w.mainProcess()
	}
	w.heartbeat.Kernel, w.heartbeat.Runtime = sandbox.Kernel()
	isSubject := s.first == nil && s.joins == s.run.IsStanding()
	if described, kernel, runtimePID := w.described, *w.heartbeat.Kernel, w.heartbeat.Runtime; isSubject {
		s.run.chores.Go(func() { s.run.identify(described, kernel, runtimePID) })
	}
	c, err := sandbox.Controls(ctx)
	if err != nil {
		return nil, err
	}
	c.Ports, c.Image = c.Declared.Ports, c.Declared.Image
	w.takeWeaker(c)
	steadyResolverRules(c.Firewall)
	if isSubject {
		addMountedSockets(s.run.Host(), c.Mounts)
	}
	s.Site.Shown, s.first = c.Mounts, cmp.Or(s.first, c)
	return c, nil
}

// declared returns the engine's word, without what the run added.
func (w *workload) declared(ctx context.Context) *controls.Controls {
	r := w.stage.run
	definition := container.FromInspect(r.engine.kind, w.described)
	if line, ok := r.source.(*typed); ok {
		line.restate(&definition)
		definition.Recall(r.Command, definition.Origin)
	}
	if r.engine.kind == container.Podman && definition.Host.Runtime == "oci" {
		var err error
		if definition.Host.Runtime, err = r.engine.podmanRuntime(ctx, w.described.ID); err != nil {
			definition.NoteUnknown(definition.Origin, "Podman did not say which runtime it has", controls.KernelSection)
		}
	}
	if pid := w.hostPID(); pid != 0 && !w.hasOwnKernel() {
		theirs, err := pid.Read("uid_map")
		if ours, _ := process.PID(os.Getpid()).Read("uid_map"); err == nil {
			definition.Remapped = new(theirs != ours)
		}
	}
	definition.Networks = map[string]controls.Reach{}
	for name := range definition.Networking.EndpointsConfig {
		if slices.Contains([]string{"none", "host", "bridge", "podman"}, name) {
			continue
		}
		found, err := r.engine.NetworkInspect(ctx, name, client.NetworkInspectOptions{})
		definition.NoteNetwork(definition.Origin, found.Network.Driver, found.Network.Options)
		if err == nil && found.Network.Internal {
			definition.Networks[name] = controls.ReachesLink
		} else if err == nil {
			definition.Networks[name] = controls.ReachesAll
		}
	}
	c := definition.Controls()
	c.Mounts.List = slices.DeleteFunc(c.Mounts.List, w.isProbes)
	for i := range c.Mounts.List {
		c.Mounts.List[i].Volume, _ = r.volumeName(c.Mounts.List[i].Volume)
	}
	return c
}

// takeWeaker adds what the probe's own process does not show: the engine's privileged mode, and the
// privileges that the container's process has, or that an exec would.
func (w *workload) takeWeaker(c *controls.Controls) {
	others := []*controls.Controls{w.main}
	if w.dropped {
		others = append(others, c.Declared)
		c.Identity = c.Declared.Identity
	}
	if c.KernelKind() != controls.HostKernel {
		others = append(others, &controls.Controls{Escalation: c.Declared.Escalation})
		if c.Identity != nil && c.Identity.Seen == controls.ByEngine {
			inside := *c.Identity
			inside.HostUID, inside.HostGID, c.Identity = nil, nil, &inside
		}
	}
	for _, other := range others {
		if other == nil {
			continue
		}
		if other.Identity != nil && other.Identity.UID == 0 && c.Identity != nil && c.Identity.UID != 0 {
			c.Identity = other.Identity
		}
		if other.Escalation != nil && !other.Escalation.NoNewPrivs && c.Escalation != nil && c.Escalation.NoNewPrivs {
			c.Escalation = other.Escalation
		}
		if other.Capabilities != nil && c.Capabilities != nil {
			if len(c.Capabilities.Held()) > len(other.Capabilities.Held()) && other == w.main {
				w.stage.run.Deviate("the probe had the capabilities of an exec, some of which the container's own process has given up")
			}
			c.Capabilities.Permitted = union(c.Capabilities.Permitted, other.Capabilities.Held())
		}
	}
	if c.Capabilities != nil {
		c.Capabilities.Privileged = w.described.HostConfig.Privileged
	}
}

func union(own, more []controls.Capability) []controls.Capability {
	for _, capability := range more {
		if !slices.Contains(own, capability) {
			own = append(slices.Clip(own), capability)
		}
	}
	return own
}
