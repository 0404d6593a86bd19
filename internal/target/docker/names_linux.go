package docker

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/internal/probe"
)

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
