package docker

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// networksOf returns the networks that a container is on now: its mode names only the one that it began
// with. It is false for a mode in which the engine connects none, such as host or pasta.
func (e *engine) networksOf(c api.InspectResponse) (names []string, ok bool) {
	mode := c.HostConfig.NetworkMode
	if mode.IsHost() || mode.IsContainer() || c.NetworkSettings == nil {
		return nil, mode.IsNone()
	}
	names = slices.DeleteFunc(slices.Sorted(maps.Keys(c.NetworkSettings.Networks)), func(name string) bool { return name == network.NetworkNone })
	return names, len(names) > 0 || e.kind != container.Podman || mode.IsBridge() || mode.IsNone()
}

// resolve returns the address of a name that the container's engine gives it: one in its hosts file,
// or a neighbour's on one of its networks.
func (w *workload) resolve(ctx context.Context, name string) (netip.Addr, bool) {
	if _, err := netip.ParseAddr(name); err == nil || name == "localhost" || w.described.NetworkSettings == nil {
		return netip.Addr{}, false
	}
	if results, err := w.Ask(ctx, []probe.Step{{Op: probe.Text, Path: "/etc/hosts"}}, 0); err == nil {
		for line := range strings.Lines(results[0].Text) {
			if fields := strings.Fields(line); len(fields) > 1 && slices.Contains(fields[1:], name) {
				if address, err := netip.ParseAddr(fields[0]); err == nil {
					return address, true
				}
			}
		}
	}
	r := w.stage.run
	for _, link := range slices.Sorted(maps.Keys(w.described.NetworkSettings.Networks)) {
		neighbours, _ := r.engine.ContainerList(ctx, client.ContainerListOptions{Filters: client.Filters{}.Add("network", link)})
		for _, listed := range neighbours.Items {
			neighbour, err := r.inspect(ctx, listed.ID)
			if err != nil || neighbour.NetworkSettings == nil {
				continue
			}
			if end := neighbour.NetworkSettings.Networks[link]; end != nil && end.IPAddress.IsValid() && (neighbour.Name == "/"+name || slices.Contains(end.Aliases, name)) {
				return end.IPAddress, true
			}
		}
	}
	return netip.Addr{}, false
}

// steadyResolverRules takes out of the rules for Docker's own resolver the ports that the kernel chose.
func steadyResolverRules(f *controls.Firewall) {
	if f == nil {
		return
	}
	for i, rule := range f.Rules {
		if before, port, ok := strings.Cut(rule, " saddr 127.0.0.11 sport "); ok && strings.Contains(before, "DOCKER_POSTROUTING") {
			f.Rules[i] = before + " saddr 127.0.0.11 sport *" + strings.TrimLeft(port, "0123456789")
		}
	}
}
