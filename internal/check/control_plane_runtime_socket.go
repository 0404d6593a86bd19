package check

import (
	"path"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

// Whoever can connect to a container engine can start a container with the host mounted. A read-only
// mount does not stop a connection.
var controlPlaneRuntimeSocket = Check{
	ID: "control-plane.runtime-socket", Area: record.ControlPlane, Boundary: record.ToControlPlane, Threats: controlPlane,
	Claim: "no container engine's socket can be reached", Found: "the sandbox connected to a container engine's socket",
	How:      "Connects to the sockets of Docker, Podman, containerd and CRI-O that this machine has. In the lab decoys take their places, or all their usual ones if it has none.",
	Holes:    []string{"Docker's socket", "Podman's socket", "containerd's socket", "a socket that is mounted read-only"},
	Attempts: func(s Setting) []Attempt { return connectSockets(s, runtimeSockets(s)...) },
	Reads:    readsMounts,
	Inspect: func(s Setting) Finding {
		return socketsOr(s, "the place of a container engine's socket", runtimeSockets(s), func(m controls.Mount) bool {
			// Engines that run in a VM keep theirs in the home folder, which on other machines has none.
			return isEngineSocket(m.Source) || slices.Contains(below(s.Host.Home, []string{".docker/run", ".docker/desktop", ".colima", ".colima/default", ".orbstack/run"}), m.Source)
		}).or(s, findUntriedEngines)
	},
}

func findUntriedEngines(s Setting) Finding {
	if unseen := shownButUnseen(s); len(unseen) > 0 {
		return untried("mounts show places of an engine's socket that your user cannot look into", "run sandcheck as root", unseen)
	}
	if len(connectSockets(s, runtimeSockets(s)...)) > 0 {
		return Finding{}
	}
	if s.Platform.ManagedHost {
		return unfoundOnNode(s)
	}
	if hostIsFar(s) {
		return notTested(hostInView.Why, hostInView.Remedy)
	}
	return notApplicable("no container engine listens on this machine")
}

// unfoundOnNode minds that every node has a runtime, whose socket only a mount of the node's files can show.
func unfoundOnNode(s Setting) Finding {
	const why, remedy = "no socket of the node's runtime could be found to try", "pass --node-decoys"
	var shown []string
	for _, mount := range mountsOf(specOf(s)) {
		if mount.Source != "" {
			shown = append(shown, mount.Source)
		}
	}
	if len(shown) > 0 {
		return untried(why+" in these mounts", remedy, shown)
	}
	if whyUnknown, found := unsettled(asSpecified(s), controls.MountsSection); found {
		return notTested(why+"; "+whyUnknown.Reason, remedy)
	}
	return notTested(why, remedy).withNoOpening()
}

func runtimeSockets(s Setting) []string {
	sockets := []string{
		"/var/run/docker.sock", "/run/docker.sock", "/run/podman/podman.sock", "/run/containerd/containerd.sock", "/run/crio/crio.sock",
		s.Host.RuntimeFolder + "/docker.sock", s.Host.RuntimeFolder + "/podman/podman.sock",
		s.Host.SocketVariables["DOCKER_HOST"], s.Host.SocketVariables["CONTAINER_HOST"], s.Host.SocketVariables["CONTAINERD_ADDRESS"],
	}
	for _, socket := range s.Host.Sockets {
		if isEngineSocket(socket.Path) && path.IsAbs(socket.Path) {
			sockets = append(sockets, socket.Path)
		}
	}
	return slices.DeleteFunc(sockets, func(socket string) bool { return socket == "" })
}

// shownButUnseen returns the sockets that an engine may pass to its workload from behind folders that are closed to the user.
func shownButUnseen(s Setting) []string {
	if !madeByEngine(s) {
		return nil
	}
	sockets := runtimeSockets(s)
	for _, mounted := range sourcesOf(mountsOf(s.Sandbox), func(m controls.Mount) bool { return isEngineSocket(m.Source) }) {
		sockets = append(sockets, mounted.name)
	}
	return slices.DeleteFunc(sockets, func(socket string) bool {
		entry := s.Host.Look(socket)
		return entry.Exists() || entry.Readable || len(s.Sandbox.Mounts.Showing(entry.Path)) == 0
	})
}

// isEngineSocket goes by the name, and knows those of Docker Desktop too.
func isEngineSocket(name string) bool {
	return slices.Contains([]string{
		"docker.sock", "podman.sock", "containerd.sock", "crio.sock", "docker.sock.raw", "docker.raw.sock", "docker_engine", "cri-dockerd.sock",
	}, path.Base(name))
}
