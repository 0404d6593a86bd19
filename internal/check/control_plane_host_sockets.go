package check

import (
	"cmp"
	"path"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/probe"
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
		buses := []string{"/run/dbus/system_bus_socket", s.Host.RuntimeFolder + "/bus"}
		if bus := s.Host.SocketVariables["DBUS_SESSION_BUS_ADDRESS"]; bus != "" {
			buses = append(buses, bus)
		}
		displays := append(s.Host.List("/tmp/.X11-unix"), "/tmp/.X11-unix/X0")
		attempts := slices.Concat([]Attempt{abstract}, connectSockets(s, buses...), connectSockets(s, displays...))
		if !s.Host.InLab {
			attempts = append(attempts, connectInFolder(s, "/tmp"))
			if s.Host.Look(s.Host.RuntimeFolder).Type == controls.Folder {
				attempts = append(attempts, connectInFolder(s, s.Host.RuntimeFolder))
			}
			return attempts
		}
		tried := map[string]bool{}
		for _, name := range slices.Concat(buses, displays, runtimeSockets(s), gpgSockets(s), resolverSockets(), []string{cmp.Or(s.Host.SocketVariables[sshAgentVariable], "/")}) {
			tried[s.Host.Look(name).Path] = true
		}
		for _, socket := range s.Host.Sockets {
			entry, network := s.Host.Look(socket.Path), probe.Unix
			if socket.Datagram {
				network = probe.Datagram
			}
			if path.IsAbs(socket.Path) && entry.Type == controls.Socket && !tried[entry.Path] && !s.Host.InWorkspace(entry.Path) && !survey.IsRunFile(entry.Path) {
				tried[entry.Path], attempts = true, append(attempts, connectSocket(s, socket.Path, network))
			}
		}
		return attempts
	},
}
