package thishost

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/mounttable"
	"github.com/sandcheck/sandcheck/internal/host/procnet"
	"github.com/sandcheck/sandcheck/internal/report/secret"
)

// Survey describes this machine for a wrapper that will run with the given environment.
func Survey(environment []string, workspace string) (*survey.Host, error) {
	h := &survey.Host{Files: Files(), UID: os.Geteuid(), SocketVariables: map[string]string{}, NamesOf: func(netip.Addr) []string { return nil }}
	values := map[string]string{}
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		values[name], h.Variables = value, append(h.Variables, name)
		if secret.Holds(name, value) {
			h.Secrets = append(h.Secrets, name)
		} else if !secret.Harmless(name, value) {
			h.HasUnknownValues = true
		}
	}
	home := h.Look(cmp.Or(values["HOME"], "/dev/null"))
	if !filepath.IsAbs(values["HOME"]) || home.Type != controls.Folder {
		return nil, fmt.Errorf("HOME is %q, which is no folder; decoys go where the user's own files would be", values["HOME"])
	}
	place := h.Look(workspace)
	if place.Type != controls.Folder {
		return nil, fmt.Errorf("the workspace %s is no folder; make it, or correct `workspace` in the threat model", workspace)
	}
	h.Home, h.Workspace, h.PathVariables = home.Path, place.Path, pathsIn(values)
	h.RuntimeFolder = "/run/user/" + strconv.Itoa(os.Geteuid())
	if filepath.IsAbs(values["XDG_RUNTIME_DIR"]) {
		h.RuntimeFolder = h.Look(values["XDG_RUNTIME_DIR"]).Path
	}
	for name, scheme := range map[string]string{
		"SSH_AUTH_SOCK": "", "DOCKER_HOST": "unix://", "CONTAINER_HOST": "unix://", "CONTAINERD_ADDRESS": "", "DBUS_SESSION_BUS_ADDRESS": "unix:path=",
	} {
		if rest, ok := strings.CutPrefix(values[name], scheme); ok && filepath.IsAbs(rest) {
			h.SocketVariables[name], _, _ = strings.Cut(rest, ",guid=")
		}
	}

	mounts := sync.OnceValue(func() []*mountinfo.Info {
		all, _ := mountinfo.GetMounts(nil)
		return mounttable.Visible(all)
	})
	h.Aliases = func(path string) []string { return mounttable.Aliases(mounts(), path) }
	h.Sockets = procnet.UnixSockets(read("/proc/net/unix"))
	h.Resolvers = procnet.Resolvers(read("/etc/resolv.conf"))
	h.IPv6 = read("/proc/sys/net/ipv6/conf/all/disable_ipv6") != "" && read("/proc/sys/net/ipv6/conf/lo/disable_ipv6") != "1\n"
	h.TerminalLocked = read("/proc/sys/dev/tty/legacy_tiocsti") == "0\n"
	return h, nil
}

// Listeners returns the machine's TCP listeners. Reading them takes milliseconds, and few runs need them.
func Listeners() []netip.AddrPort {
	return procnet.Listeners(read("/proc/net/tcp") + read("/proc/net/tcp6"))
}

// Addresses returns the machine's own addresses.
func Addresses() (own []netip.Addr) {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			own = append(own, prefix.Addr())
		}
	}
	return own
}

// read returns a file that a machine may well lack.
func read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// pathsIn returns the absolute paths that exist among the values, which may be lists.
func pathsIn(values map[string]string) map[string][]string {
	paths := map[string][]string{}
	for name, value := range values {
		for _, file := range filepath.SplitList(value) {
			if _, err := os.Stat(file); err == nil && filepath.IsAbs(file) {
				paths[name] = append(paths[name], filepath.Clean(file))
			}
		}
	}
	return paths
}
