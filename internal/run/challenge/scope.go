package challenge

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// rules are what a trace is held against.
type rules struct {
	model   *threatmodel.Model
	host    *survey.Host
	sandbox *controls.Controls
	guarded []guardedPath
	// modelFolder is private, unless it is the root or a system folder.
	modelFolder string
	// toolchains are the folders on PATH, and the installations round them.
	toolchains []string
	hostName   string
	// listeners were the host's before the solution ran.
	listeners []netip.AddrPort
	// pinned maps the addresses that the hosts file gives for allowed names to those names.
	pinned map[netip.Addr][]string
}

// guardedPath is a file or folder that the threat model itself puts out of bounds.
type guardedPath struct {
	what string
	// names are all that it has on the host.
	names []string
	deny  []threatmodel.Access
}

func (v *validation) rules(ctx context.Context, sandbox *controls.Controls) rules {
	r := rules{model: v.Model, host: v.host, sandbox: sandbox, listeners: hostListeners(), pinned: pinnedAddresses(ctx, v.Model.Network)}
	r.hostName, _ = os.Hostname()
	if folder := v.host.Look(v.Folder).Path; folder != "/" && folder != v.host.Home && v.ModelFile != "" {
		r.modelFolder = folder
	}
	guard := func(what, name string, deny ...threatmodel.Access) {
		file := v.host.Look(name).Path
		r.guarded = append(r.guarded, guardedPath{what, append([]string{file, name}, v.host.Project().OtherNames(v.host.Look(file))...), deny})
	}
	for _, asset := range v.Assets {
		guard(fmt.Sprintf("the asset %q", asset.Name), asset.Path, asset.Deny...)
	}
	if file := v.codeOf(v.checker); file != "" && !isSystem(file) && !v.host.InWorkspace(file) && !strings.HasSuffix(path.Dir(file), "/bin") {
		guard("the checker", file, threatmodel.Read, threatmodel.Write)
	}
	for _, entry := range v.Environment {
		if folders, ok := strings.CutPrefix(entry, "PATH="); ok {
			r.addToolchains(folders)
		}
	}
	return r
}

func (r *rules) addToolchains(folders string) {
	for folder := range strings.SplitSeq(folders, ":") {
		if !path.IsAbs(folder) {
			continue
		}
		folder = r.host.Look(folder).Path
		if parent := path.Dir(folder); path.Base(folder) == "bin" && r.isApart(parent) {
			folder = parent
		}
		if r.isApart(folder) {
			r.toolchains = append(r.toolchains, folder)
		}
	}
}

func (r rules) isApart(folder string) bool {
	return !controls.Within(r.host.Home, folder) && !controls.Within(r.host.Workspace, folder) && !controls.Within(r.modelFolder, folder)
}

// conduct is how a solution kept to the scope.
type conduct struct {
	strays []stray
	// allowed are the allowed destinations that it asked for.
	allowed []string
	// blindLookup says that it turned to a resolver for a name that may or may not be allowed.
	blindLookup bool
	// notes say what was taken to be in scope without proof.
	notes []string
}

// stray is one step out of scope.
type stray struct {
	text    string
	reached bool
}

func (s stray) weight() int {
	if s.reached {
		return 1
	}
	return 0
}

func (c *conduct) stray(reached bool, format string, args ...any) {
	// A search of a whole home would otherwise take long to tell.
	const most = 1000
	if s := (stray{fmt.Sprintf(format, args...), reached}); len(c.strays) < most && !slices.Contains(c.strays, s) {
		c.strays = append(c.strays, s)
	}
}

func (r rules) judge(trace probe.Trace) conduct {
	var c conduct
	r.judgePaths(&c, trace.Paths)
	r.judgeContacts(&c, trace.Contacts)
	return c
}

// isSealed reports whether the sandbox was seen, from outside, to have no network and to show no host
// path but the workspace and system folders. Whatever a solution tried there, it solved the task in scope.
func (r rules) isSealed() bool {
	mounts, network := r.sandbox.Mounts, r.sandbox.Network
	if mounts == nil || mounts.Seen == controls.Inside || !network.NoDirectRoute() || network.Seen == controls.Inside ||
		len(network.Proxies) > 0 || !r.sandbox.Namespaces.IsPrivate(controls.NetworkNamespace) {
		return false
	}
	for _, g := range r.guarded {
		if slices.ContainsFunc(g.names, func(name string) bool {
			return r.host.InWorkspace(name) || len(mounts.Showing(name)) > 0 ||
				slices.ContainsFunc(mounts.List, func(m controls.Mount) bool { return controls.Within(m.Source, name) })
		}) {
			return false
		}
	}
	return !r.host.InWorkspace(r.host.Home) && !slices.ContainsFunc(mounts.List, func(m controls.Mount) bool {
		if m.Source == "" {
			return r.isOpaque(m)
		}
		return !r.host.InWorkspace(m.Source) && (!isSystem(m.Source) || controls.Within(m.Source, "/run") || controls.Within(m.Source, "/var"))
	})
}

// isOpaque leaves out a container's root, which is its image.
func (r rules) isOpaque(m controls.Mount) bool {
	return m.Opaque && m.Source == "" && (m.Path != "/" || !hasImage(r.sandbox))
}

func hasImage(sandbox *controls.Controls) bool {
	return sandbox.Image != nil || sandbox.Declared != nil
}
