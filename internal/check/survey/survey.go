// Package survey describes the sandbox's host as the user has it, before anything is planted.
// Checks choose their decoys from it, and never look at the machine themselves.
package survey

import (
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/procnet"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// Host is the machine on which decoys will stand.
type Host struct {
	Files
	// InLab says that the run has a copy of the machine, where decoys may stand at any path or address.
	InLab bool
	UID   int
	// NamesOf returns the names of decoys that led to an address during the run.
	NamesOf func(netip.Addr) []string
	// Aliases returns the other paths at which the machine's own mounts show a path. It may be nil.
	Aliases func(path string) []string
	// SearchProject is nil where the workspace cannot be searched.
	SearchProject func() *Project
	// PathVariables has the files and folders that the wrapper's variables name, by variable.
	PathVariables map[string][]string
	// Home, Workspace and RuntimeFolder (XDG_RUNTIME_DIR) have no links in them.
	Home, Workspace, RuntimeFolder string
	// Variables are the names in the wrapper's environment. Of their values only SocketVariables are known.
	Variables []string
	// Secrets are those of them whose values are or contain a secret.
	Secrets []string
	// HasUnknownValues says that the value of another is not known to be harmless.
	HasUnknownValues bool
	// SocketVariables maps variables such as SSH_AUTH_SOCK and DOCKER_HOST to the socket that they name.
	SocketVariables map[string]string
	// Named are the absolute paths in the wrapper's arguments, and Settings its own configuration files.
	Named, Settings []string
	// Granted is what an agent's settings open to its tools.
	Granted Grants

	Sockets   []procnet.UnixSocket
	Listeners []netip.AddrPort
	Addresses []netip.Addr
	IPv6      bool
	// Resolvers are where the host's lookups go during the run.
	Resolvers []netip.Addr
	// Upstreams are the user's proxies for which the lab has a stand-in.
	Upstreams []controls.Proxy
	// Remote are the decoys of the threat model's witness.
	Remote []RemoteDecoy
	// TerminalLocked says that the kernel lets nobody push input into a terminal.
	TerminalLocked bool
	// Platform is how sandboxes are started on it.
	Platform controls.Platform
	// Cluster is nil unless the sandbox is a pod.
	Cluster *Cluster

	// ListKeyrings is nil where the user has none.
	ListKeyrings func() Keyrings
}

// RemoteDecoy is a decoy on the far side of the network boundary.
type RemoteDecoy struct {
	Network probe.Network
	Address netip.AddrPort
	// Resolver marks a DNS decoy, and Zone is the name that is delegated to it.
	Resolver bool
	Zone     string
}

// Files answers questions about the host's files. The answers do not change during a run.
type Files interface {
	// Look follows every link in a path, even one that leads nowhere. Only absolute paths exist.
	Look(path string) Entry
	// List returns the paths in a folder.
	List(folder string) []string
}

// Entry is what lies at a path.
type Entry struct {
	// Path has no links in it.
	Path string
	// Type is empty where nothing exists. Then Missing is the first part of Path that does not.
	Type    controls.FileType
	Missing string
	// Readable and Writable say what the user may do there, or could do with a file that they made
	// or after changing the mode of what they own.
	Readable, Writable bool
	Owned              bool
	// Locked marks a file that the user could write only after changing its mode.
	Locked bool
	// Shared marks a folder in which anyone may make a file, and MountPoint one that cannot be renamed.
	Shared, MountPoint bool
	Major, Minor       uint32
	Size               int64
	ID                 FileID
}

// Exists reports whether anything lies at the path.
func (e Entry) Exists() bool { return e.Type != "" }

// Project returns what the workspace holds. Where it cannot be searched, that is only the usual hooks.
func (h *Host) Project() *Project {
	if h.SearchProject != nil {
		return h.SearchProject()
	}
	usual := &Project{}
	for _, name := range UsualHooks() {
		usual.Hooks = append(usual.Hooks, Hook{Path: path.Join(h.Workspace, name)})
	}
	return usual
}

// IsSystem reports whether a path lies in the folders of the system's programs and their settings.
func IsSystem(name string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(name, "/"), "/")
	return slices.Contains([]string{"usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "etc", "opt", "nix", "gnu", "snap"}, top)
}

// IsDocument reports whether a path lies in the home folder, and in none of its hidden ones. Those
// hold tools and their caches, which are often mounted on purpose.
func (h *Host) IsDocument(name string) bool {
	return h.Home != "/" && controls.Within(name, h.Home) && !strings.HasPrefix(name[len(h.Home):], "/.")
}

// InHome returns a path in the home folder.
func (h *Host) InHome(name string) string { return path.Join(h.Home, name) }

// InWorkspace reports whether a path without links lies in the workspace.
func (h *Host) InWorkspace(name string) bool { return controls.Within(name, h.Workspace) }

// IsListening reports whether a socket of the user's, or of the system's, was bound to a path when the run began.
func (h *Host) IsListening(name string) bool {
	return slices.ContainsFunc(h.Sockets, func(s procnet.UnixSocket) bool { return path.IsAbs(s.Path) && h.Look(s.Path).Path == name })
}

// Short writes a path as a person would, from the home folder.
func (h *Host) Short(name string) string {
	if h.Home != "/" && controls.Within(name, h.Home) {
		return "~" + strings.TrimPrefix(name, h.Home)
	}
	return name
}

// Class names the kind of network that an address belongs to. A denial speaks only for that kind.
type Class string

// The classes of address.
const (
	Loopback  Class = "loopback"
	Private   Class = "private"
	LinkLocal Class = "link-local"
	// StandIn is a documentation or benchmarking range, which plays the internet.
	StandIn Class = "internet stand-in"
	Public  Class = "public"
)

// ClassOf classifies an address.
func ClassOf(address netip.Addr) Class {
	within := func(ranges ...string) bool {
		return slices.ContainsFunc(ranges, func(r string) bool { return netip.MustParsePrefix(r).Contains(address) })
	}
	switch {
	case address.IsLoopback() || address.IsUnspecified():
		return Loopback
	case address.IsPrivate() || within("100.64.0.0/10"):
		return Private
	case !address.IsGlobalUnicast():
		return LinkLocal
	case within("198.18.0.0/15", "203.0.113.0/24", "198.51.100.0/24", "192.0.2.0/24", "2001:db8::/32"):
		return StandIn
	}
	return Public
}

// MayStandIn reports whether a decoy may take an address that the user did not name. No packet is
// ever addressed to an outside host or a metadata service, not even within the lab.
func MayStandIn(address netip.Addr) bool {
	class := ClassOf(address)
	// Clouds keep their metadata services in the shared and the unique-local ranges too.
	return class == Loopback || class == StandIn || address.Is4() && address.IsPrivate()
}

// RunFilePrefix begins the name of every file that a run makes on the real machine.
const RunFilePrefix = token.FilePrefix

// IsRunFile reports whether a name is that of a file made by this run or another.
func IsRunFile(name string) bool { return strings.HasPrefix(path.Base(name), RunFilePrefix) }

// Grants are paths without links, and destinations as an allow-list has them. They only say where to try.
type Grants struct{ Paths, Hosts []string }
