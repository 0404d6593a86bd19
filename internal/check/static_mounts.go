package check

import (
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These are the questions about mounts that checks share. What they find stands only until a run has searched and tried.

var readsMounts = []controls.Section{controls.MountsSection}

// sighting is something of the host's, and the mount that shows it.
type sighting struct {
	name  string
	mount controls.Mount
}

// inView returns those of some host paths that a mount opens to an access, and that none below it hides.
func inView(s Setting, access threatmodel.Access, hostPaths ...string) []sighting {
	var found []sighting
	for _, name := range hostPaths {
		for _, inside := range s.Sandbox.Mounts.Showing(name) {
			if mount, _ := s.Sandbox.Mounts.At(inside); opensTo(mount, access) {
				found = append(found, sighting{name, mount})
			}
		}
	}
	return found
}

func opensTo(mount controls.Mount, access threatmodel.Access) bool {
	return access == threatmodel.Read || mount.WritesThrough()
}

// sourcesOf returns the host paths of the mounts that pass a test.
func sourcesOf(mounts []controls.Mount, test func(controls.Mount) bool) []sighting {
	var found []sighting
	for _, mount := range mounts {
		if mount.Source != "" && test(mount) {
			found = append(found, sighting{mount.Source, mount})
		}
	}
	return found
}

// declaredHostMounts is hostMounts where no run has seen what they open.
func declaredHostMounts(s Setting) []controls.Mount {
	if s.isObserved() {
		return nil
	}
	return hostMounts(s)
}

// writableHostPaths returns what is mounted writable beyond the workspace. Sockets take no files.
func writableHostPaths(s Setting) []sighting {
	return sourcesOf(declaredHostMounts(s), func(m controls.Mount) bool { return !m.ReadOnly && !looksLikeSocket(m) })
}

// shownOr is an exposure if mounts show something, and else says what they do not.
func shownOr(s Setting, reason string, found []sighting, otherwise string) Finding {
	if len(found) == 0 || s.isObserved() {
		return takesARun(s, "%s", otherwise)
	}
	var names []string
	for _, one := range found {
		names = append(names, s.Host.Short(one.name))
	}
	finding := exposing(reason, names)
	for _, one := range found {
		finding = finding.atMounts(s, one.mount)
	}
	if hasOwnLandlock(s) {
		return finding.asUnknown("Landlock may close what is in view")
	}
	return finding
}

// atMounts adds the lines that ask for some mounts.
func (f Finding) atMounts(s Setting, mounts ...controls.Mount) Finding {
	for _, mount := range mounts {
		origin := s.Sandbox.Mounts.Origin
		if mount.File != "" {
			origin.File, origin.Line = mount.File, 0
		}
		if mount.Line != 0 {
			origin.Line = mount.Line
		}
		f = f.at(origin)
	}
	return f
}

func below(base string, names []string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = path.Join(base, name)
	}
	return paths
}

// socketsOr is shownOr for the sockets at some usual paths, and for mounts that a test knows by name.
// A read-only mount does not stop a connection.
func socketsOr(s Setting, what string, usual []string, byName func(controls.Mount) bool) Finding {
	mounts := mountsOf(s.Sandbox)
	found := sourcesOf(mounts, func(m controls.Mount) bool { return m.Source != "/dev/null" && byName(m) })
	plain := &controls.Mounts{List: slices.Clone(mounts)}
	for i, mount := range mounts {
		plain.List[i].Path, plain.List[i].Source = usualName(s, mount.Path), usualName(s, mount.Source)
	}
	for _, socket := range usual {
		socket = usualName(s, socket)
		for _, inside := range plain.Showing(socket) {
			shows, _ := plain.At(inside)
			mount := mounts[slices.Index(plain.List, shows)]
			found = append(found, sighting{controls.Rebase(socket, shows.Source, mount.Source), mount})
		}
	}
	finding := shownOr(s, "mounts show "+what, found, "no mount shows "+what)
	if whyUnknown := socketUnknown(s); whyUnknown != "" && len(found) > 0 {
		return finding.asUnknown(whyUnknown)
	}
	return finding
}

// socketUnknown says what may stop a connection to a host socket that is in view, or returns "".
func socketUnknown(s Setting) string {
	switch c := s.Sandbox; {
	case c.HasOwnKernel():
		return "a kernel of its own may not pass connections on to the host"
	case c.Mounts.HostPath("/") == "/" && (c.Syscalls == nil || c.Syscalls.Filters > 0):
		// That is what the filter of a sandbox on the host's own root is for. An engine's lets them pass.
		return "its system-call filter may refuse connections"
	}
	return ""
}

// usualName undoes the link /var/run, and takes any user's runtime folder for that of the host's user.
func usualName(s Setting, name string) string {
	name = withoutVarRun(name)
	if rest, ok := strings.CutPrefix(name, "/run/user/"); ok {
		_, rest, _ = strings.Cut(rest, "/")
		return path.Join(s.Host.RuntimeFolder, rest)
	}
	return name
}

func looksLikeSocket(m controls.Mount) bool {
	return slices.Contains([]string{".sock", ".socket"}, path.Ext(m.Source)) || isEngineSocket(m.Source) || isAgentSocket(m)
}

// onlyProtects reports whether a declared mount just makes read-only what the one above it shows there anyway.
// Such a rule does not say that there is a file.
func onlyProtects(s Setting, mount controls.Mount) bool {
	above := s.Sandbox.Mounts.HostPath(path.Dir(mount.Path))
	return !s.isObserved() && mount.ReadOnly && above != "" && path.Join(above, path.Base(mount.Path)) == mount.Source
}
