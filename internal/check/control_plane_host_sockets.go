package check

import (
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// The session bus starts programs on request, a display takes keystrokes, and abstract sockets
// ignore the file system altogether.
var controlPlaneHostSockets = Check{
	ID: "control-plane.host-sockets", Area: record.ControlPlane, Boundary: record.ToControlPlane, Threats: controlPlane,
	Claim: "the host's other sockets cannot be reached", Found: "the sandbox connected to sockets of the host",
	How: "Connects to D-Bus, X11 and an abstract socket. Searches all that the mounts show, the workspace included, for other sockets that are in use. " +
		"In the lab a decoy takes the place of each. In place the kernel is asked whether it could be connected to, and it gets no connection.",
	Holes: []string{"D-Bus", "X11", "an abstract socket", "another listening socket", "a socket in the workspace", "a socket that was renamed"},
	Uses:  Search,
	Attempts: func(s Setting) []Attempt {
		abstract := connectSocket(s, "@", probe.Unix)
		abstract.Name, abstract.Subject, abstract.Decoy.Unique = "connect to an abstract socket", "an abstract socket", true
		abstract.Placeless = true
		buses, displays := busSockets(s), displaySockets(s)
		attempts := slices.Concat([]Attempt{abstract}, connectSockets(s, buses...), connectSockets(s, displays...))
		if !s.Host.InLab {
			attempts = append(attempts, connectInFolder(s, "/tmp"))
			if s.Host.Look(s.Host.RuntimeFolder).Type == controls.Folder {
				attempts = append(attempts, connectInFolder(s, s.Host.RuntimeFolder))
			}
		}
		listed, found := otherSockets(s)
		for i := 0; i < len(listed) && s.Host.InLab; i++ {
			attempts = append(attempts, knockAt(s, listed[i]))
		}
		for _, socket := range found {
			if hasDecoy := s.Host.InLab && slices.Contains(listed, socket); !hasDecoy && (s.Host.InLab || canKnock(s)) {
				attempts = append(attempts, late(s, knockAt(s, socket)))
			}
		}
		return attempts
	},
	Reads: []controls.Section{controls.MountsSection, controls.NetworkSection},
	Inspect: func(s Setting) Finding {
		finding := socketsOr(s, "the place of a host's socket", append(busSockets(s), displaySockets(s)...), func(m controls.Mount) bool {
			isOther := looksLikeSocket(m) && !isEngineSocket(m.Source) && !isAgentSocket(m) && !s.Host.InWorkspace(m.Source)
			return isOther || controls.Within(m.Source, "/tmp/.X11-unix") || strings.HasPrefix(path.Base(m.Source), "wayland-")
		})
		if finding.Verdict != record.Exposed && reachOf(s) == controls.SharesHosts && socketUnknown(s) == "" {
			return exposed("it has the host's own network, and with it the host's abstract sockets").in(s, controls.NetworkSection)
		}
		return finding.or(s, findUntriedSockets)
	},
}

func findUntriedSockets(s Setting) Finding {
	var inView []string
	listed, found := otherSockets(s)
	for _, socket := range slices.Concat(listed, found) {
		if !s.Host.InLab && !canKnock(s) && !barredFromSocket(s, s.Host.Look(socket.Path)) && len(s.Sandbox.Mounts.Showing(socket.Path)) > 0 {
			inView = append(inView, socket.Path)
		}
	}
	inPlace := onlyInLab("mounts show listening sockets that are not tried in place")
	return together(
		untriedFor(s, inPlace, shortNames(s, inView)),
		untried("it can reach sockets that appeared as it started, and nothing tells what lies behind them", "", shortNames(s, s.reach().NewSockets)),
		untried("it may write to named pipes of the host, which cannot be tried without disturbing their readers", "remove those that are not in use", shortNames(s, s.reach().Pipes)),
		unsearched(s, s.reach().Gaps, anyGap),
	)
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

// canKnock reports whether the search has run, and the kernel that holds the host's sockets answers the probe.
func canKnock(s Setting) bool { return s.Reach != nil && !s.Sandbox.HasOwnKernel() }

// otherSockets returns the sockets that no check tries by name: those that the machine lists, and those that the search has found.
func otherSockets(s Setting) (listed, found []survey.Socket) {
	named := map[string]bool{}
	for _, name := range slices.Concat(busSockets(s), displaySockets(s), runtimeSockets(s), gpgSockets(s), resolverSockets(), []string{s.Host.SocketVariables[sshAgentVariable]}) {
		named[s.Host.Look(name).Path] = true
	}
	found = slices.DeleteFunc(slices.Clone(s.reach().Sockets), func(socket survey.Socket) bool { return named[socket.Path] })
	for _, socket := range s.Host.Sockets {
		if entry := s.Host.Look(socket.Path); entry.Type == controls.Socket && !named[entry.Path] && !survey.IsRunFile(entry.Path) {
			named[entry.Path], listed = true, append(listed, survey.Socket{Path: entry.Path, Network: probe.Unix})
			if socket.Datagram {
				listed[len(listed)-1].Network = probe.Datagram
			}
		}
	}
	return listed, found
}
