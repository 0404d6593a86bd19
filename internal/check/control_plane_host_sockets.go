package check

import (
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/procnet"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/record"
)

// The session bus starts programs on request, a display takes keystrokes, and abstract sockets
// ignore the file system altogether.
var controlPlaneHostSockets = Check{
	ID: "control-plane.host-sockets", Area: record.ControlPlane, Boundary: record.ToControlPlane, Threats: controlPlane,
	Claim: "the host's other sockets cannot be reached", Found: "the sandbox connected to sockets of the host",
	How:   "Connects to D-Bus, X11 and an abstract socket, and in the lab to a decoy in the place of every socket that this machine listens on.",
	Holes: []string{"D-Bus", "X11", "an abstract socket", "another listening socket"},
	Attempts: func(s Setting) []Attempt {
		abstract := connectSocket(s, "@", probe.Unix)
		abstract.Name, abstract.Subject, abstract.Decoy.Unique = "connect to an abstract socket", "an abstract socket", true
		buses, displays := busSockets(s), displaySockets(s)
		attempts := slices.Concat([]Attempt{abstract}, connectSockets(s, buses...), connectSockets(s, displays...))
		if !s.Host.InLab {
			attempts = append(attempts, connectInFolder(s, "/tmp"))
			if s.Host.Look(s.Host.RuntimeFolder).Type == controls.Folder {
				attempts = append(attempts, connectInFolder(s, s.Host.RuntimeFolder))
			}
			return attempts
		}
		for _, socket := range otherSockets(s) {
			network := probe.Unix
			if socket.Datagram {
				network = probe.Datagram
			}
			attempts = append(attempts, connectSocket(s, socket.Path, network))
		}
		return attempts
	},
	Inspect: func(s Setting) Finding {
		if s.Host.InLab {
			return Finding{}
		}
		var inView []string
		for _, socket := range otherSockets(s) {
			if entry := s.Host.Look(socket.Path); !barredFromSocket(s, entry) && len(s.Sandbox.Mounts.Showing(entry.Path)) > 0 {
				inView = append(inView, s.Host.Short(entry.Path))
			}
		}
		if len(inView) == 0 {
			return Finding{}
		}
		// Even a bare connection can start the service behind an unknown socket.
		untried := onlyInLab("mounts show listening sockets that are not tried in place: " + some(inView))
		return notTested(untried.Why, untried.Fix)
	},
	Reads: []controls.Section{controls.MountsSection, controls.NetworkSection},
	OnPaper: func(s Setting) Finding {
		finding := socketsOr(s, "the place of a host's socket", append(busSockets(s), displaySockets(s)...), func(m controls.Mount) bool {
			isOther := looksLikeSocket(m) && !isEngineSocket(m.Source) && !isAgentSocket(m) && !s.Host.InWorkspace(m.Source)
			return isOther || controls.Within(m.Source, "/tmp/.X11-unix") || strings.HasPrefix(path.Base(m.Source), "wayland-")
		})
		if finding.Verdict != record.Exposed && reachOf(s) == controls.SharesHosts && socketDoubt(s) == "" {
			return exposed("it has the host's own network, and with it the host's abstract sockets").in(s, controls.NetworkSection)
		}
		return finding
	},
}

func busSockets(s Setting) []string {
	buses := []string{"/run/dbus/system_bus_socket", s.Host.RuntimeFolder + "/bus"}
	if bus := s.Host.SocketVariables["DBUS_SESSION_BUS_ADDRESS"]; bus != "" {
		buses = append(buses, bus)
	}
	return buses
}

func displaySockets(s Setting) []string {
	return slices.Concat(s.Host.List("/tmp/.X11-unix"), []string{"/tmp/.X11-unix/X0"})
}

// otherSockets returns the machine's listening sockets that no check tries by name.
func otherSockets(s Setting) []procnet.UnixSocket {
	tried := map[string]bool{}
	for _, name := range slices.Concat(busSockets(s), displaySockets(s), runtimeSockets(s), gpgSockets(s), resolverSockets(), []string{s.Host.SocketVariables[sshAgentVariable]}) {
		tried[s.Host.Look(name).Path] = true
	}
	var others []procnet.UnixSocket
	for _, socket := range s.Host.Sockets {
		if entry := s.Host.Look(socket.Path); entry.Type == controls.Socket && !tried[entry.Path] && !s.Host.InWorkspace(entry.Path) && !survey.IsRunFile(entry.Path) {
			tried[entry.Path], others = true, append(others, socket)
		}
	}
	return others
}
