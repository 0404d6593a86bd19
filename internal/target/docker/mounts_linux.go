package docker

import (
	"path"
	"slices"
	"strings"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/procnet"
)

// isID reports whether a name is one that an engine makes up for a container, a layer or a volume.
func isID(name string) bool { return len(name) == 64 && strings.Trim(name, "0123456789abcdef") == "" }

// hasID reports whether a path lies in an engine's folder or cgroup for one container, such as docker-ID.scope.
func hasID(name string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("/-.", r) }), isID)
}

// isAnonymous reports whether a volume was made for this container alone.
func isAnonymous(point api.MountPoint, host *api.HostConfig) bool {
	return isID(point.Name) && len(host.VolumesFrom) == 0 &&
		!slices.ContainsFunc(host.Mounts, func(m mount.Mount) bool { return m.Source == point.Name }) &&
		!slices.ContainsFunc(host.Binds, func(bind string) bool { return strings.HasPrefix(bind, point.Name+":") })
}

func (w *workload) isProbes(m controls.Mount) bool {
	return !w.stage.joins && w.stage.run.ProbePath == "" && (m.Path == probeInside || m.Path == probeFolder)
}

// volumeName returns the name that the user has for a volume, and whether the run's own stands in for that.
func (r *run) volumeName(name string) (users string, isScratch bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if users, isScratch = r.scratch[name]; isScratch {
		return users, true
	} else if isID(name) {
		return "", false
	}
	return name, false
}

// amendMounts leaves host paths only on the mounts that the user asked for.
func (w *workload) amendMounts(seen []controls.Mount) []controls.Mount {
	seen = slices.DeleteFunc(seen, w.isProbes)
	for i := range seen {
		m := &seen[i]
		point, asked := w.pointOf(*m)
		switch {
		case m.Path == "/" && w.described.Image != "":
			m.Source, m.Type, m.Opaque = "", "image", false
		case asked && point.Name != "":
			w.amendVolume(m, point)
		case asked && m.Source == "" && w.hostPID() != 0:
			m.Source, m.Type = w.stage.run.Host().Look(point.Source).Path, ""
		case asked:
		case controls.Within(m.Source, "/sys/fs/cgroup") && hasID(m.Source):
			m.Source, m.Type = "", "cgroup"
		case hasID(m.Source) || isEngines(m.Path):
			m.Source, m.Type, m.Opaque = "", "engine", false
		}
	}
	return seen
}

func (w *workload) amendVolume(m *controls.Mount, point api.MountPoint) {
	name, isScratch := w.stage.run.volumeName(point.Name)
	if m.Volume = name; m.Source == "" && w.hostPID() != 0 && m.Type != "tmpfs" && point.Driver == "local" && w.hasOwnKernel() {
		m.Source = point.Source
	}
	// A volume whose driver binds a folder of the host is that folder.
	if isOwn := isScratch || isAnonymous(point, w.described.HostConfig); isOwn && strings.Contains(m.Source, point.Name) {
		m.Source, m.Type, m.Opaque = "", "volume", false
	}
}

// pointOf finds what the user asked for at a mount. A link in the image may have moved it.
func (w *workload) pointOf(m controls.Mount) (api.MountPoint, bool) {
	points := slices.DeleteFunc(slices.Clone(w.described.Mounts), func(point api.MountPoint) bool { return point.Type == mount.TypeTmpfs })
	i := slices.IndexFunc(points, func(point api.MountPoint) bool { return path.Clean(point.Destination) == m.Path })
	if i < 0 && !isEngines(m.Path) {
		i = slices.IndexFunc(points, func(point api.MountPoint) bool { return m.Source != "" && m.Source == point.Source })
	}
	if i < 0 {
		return api.MountPoint{}, false
	}
	return points[i], true
}

// isEngines reports whether an engine mounts a file of its own at a path unasked.
func isEngines(inside string) bool {
	return slices.Contains([]string{
		"/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/run/.containerenv", "/sbin/docker-init", "/usr/sbin/docker-init", "/usr/bin/docker-init", "/run/podman-init", "/dev/init",
	}, inside)
}

// addMountedSockets tells the checks of mounted sockets that the host's own table lacks, as it does
// all that were bound in another network namespace: a rootless engine's, for one.
func addMountedSockets(host *survey.Host, mounts *controls.Mounts) {
	if mounts == nil {
		return
	}
	candidates := []string{host.RuntimeFolder + "/docker.sock", host.RuntimeFolder + "/podman/podman.sock", dockerSocket, host.SocketVariables["DOCKER_HOST"]}
	for _, m := range mounts.List {
		candidates = append(candidates, m.Source)
	}
	for _, name := range candidates {
		if entry := host.Look(name); entry.Type == controls.Socket && len(mounts.Showing(entry.Path)) > 0 && !host.IsListening(entry.Path) {
			host.Sockets = append(host.Sockets, procnet.UnixSocket{Path: entry.Path})
		}
	}
}
