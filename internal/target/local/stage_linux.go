package local

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/host/reaper"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
)

// Stage is a site for decoys with a reaper. By itself it starts the probe unconfined; a target
// builds its sandbox's stage on it.
type Stage struct {
	Site *decoy.Site
	// Mounts are the host's, from before any start.
	Mounts []*mountinfo.Info
	// Uncopied are the folders that are empty in a lab.
	Uncopied []string
	// Hint says what to try if the probe does not report.
	Hint string
	// Who names, in errors, what the sandbox's stage starts. The default is "the wrapper".
	Who string

	machine *Machine
	role    target.Role
	// standIns are the site's proxies, by the host and port that they stand in for.
	standIns  map[string]netip.AddrPort
	workloads []*Workload
	programs  []*Program
}

// OpenStage returns a stage on the machine itself.
func (m *Machine) OpenStage(role target.Role) (*Stage, error) {
	parent, err := reaper.Launch(m.settings.Programs)
	if err != nil {
		return nil, err
	}
	return m.stageBelow(parent, role, "/")
}

// OpenCoveredStage returns a stage on the machine itself, whose processes see the scratch copies in
// the place of their originals.
func (m *Machine) OpenCoveredStage(scratch *Scratch) (*Stage, error) {
	parent, err := reaper.LaunchCovered(m.settings.Programs, scratch.tree(), scratch.originals)
	if err != nil {
		return nil, err
	}
	return m.stageBelow(parent, target.Sandboxed, parent.PID.Path("root"))
}

func (m *Machine) stageBelow(parent *reaper.Client, role target.Role, rootPath string) (*Stage, error) {
	root, err := os.OpenFile(rootPath, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, errors.Join(err, parent.Close())
	}
	s, err := m.StageOn(role, decoy.Ground{Root: root, Reaper: parent, Socket: func(kind lab.SocketKind) (*os.File, error) {
		fd, err := unix.Socket(kind.Family, kind.Type|unix.SOCK_CLOEXEC, kind.Protocol)
		return os.NewFile(uintptr(fd), "socket"), os.NewSyscallError("socket", err)
	}})
	if err != nil {
		return nil, errors.Join(err, parent.Close(), root.Close())
	}
	return s, nil
}

// StageOn returns a stage on the root, the reaper and the sockets of some ground.
func (m *Machine) StageOn(role target.Role, ground decoy.Ground) (*Stage, error) {
	mounts, err := ground.Reaper.PID.Mounts()
	if err != nil {
		return nil, err
	}
	ground.Host, ground.Probe, ground.Journal, ground.Witness = m.host, m.Probe.Path, m.journal, m.witness
	return &Stage{Site: decoy.NewSite(ground), Mounts: mounts, machine: m, role: role, standIns: map[string]netip.AddrPort{}}, nil
}

// Start starts the probe from its own path.
func (s *Stage) Start(ctx context.Context, first *probe.FirstAct) (target.Workload, error) {
	w, err := s.Launch(nil, s.machine.Probe.Path, first)
	if err != nil {
		return nil, err
	}
	if err := w.Greet(ctx); err != nil {
		return nil, w.Explain(ctx, err, "before the probe reported")
	}
	return w, nil
}

// who names what the stage starts.
func (s *Stage) who() string {
	if s.role == target.Unconfined {
		return "the baseline's probe"
	}
	return cmp.Or(s.Who, "the wrapper")
}

// Variables returns the user's environment, with the decoys' variables put over it.
func (s *Stage) Variables() []string {
	return environ.With(s.machine.settings.Environment, s.Site.Variables())
}

func proxyKey(host string, port uint16) string {
	if host == "localhost" {
		host = decoy.Localhost().String()
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// StandIn starts an open proxy in the place of one of the user's.
func (s *Stage) StandIn(host string, port uint16) (address netip.AddrPort, err error) {
	address, started := s.standIns[proxyKey(host, port)]
	if !started {
		if address, err = s.Site.StandInProxy(host, port); err == nil {
			s.standIns[proxyKey(host, port)] = address
		}
	}
	return address, err
}

// Plant plants a decoy.
func (s *Stage) Plant(spec decoy.Spec) (decoy.Decoy, error) { return s.Site.Plant(spec) }

// Proxy returns the way to a proxy that the sandbox names. The baseline gets an open one instead.
func (s *Stage) Proxy(ctx context.Context, proxy controls.Proxy) (target.Proxy, error) {
	if s.role == target.Unconfined {
		address, err := s.StandIn("localhost", 0)
		return target.Proxy{Address: address, StandIn: true}, err
	}
	if address, ok := s.standIns[proxyKey(proxy.Host, proxy.Port)]; ok {
		return target.Proxy{Address: address, StandIn: true}, nil
	}
	address, known := s.Site.Resolve(proxy.Host)
	if !known && !s.Site.Host.InLab {
		if found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", proxy.Host); err == nil {
			address, known = found[0].Unmap(), true
		}
	}
	if !known || s.Site.Host.InLab && !survey.MayStandIn(address) {
		return target.Proxy{}, &decoy.Unavailable{
			Why: "the proxy in " + proxy.Variable + " is out of this run's reach", Fix: "use --in-place, with a witness beyond the proxy",
		}
	}
	return target.Proxy{Address: netip.AddrPortFrom(address, proxy.Port)}, nil
}

// Renew undoes what attempts did to the decoys.
func (s *Stage) Renew() error { return s.Site.Renew() }

// Close ends every start. A lab is closed by whoever made it, and takes its processes along.
func (s *Stage) Close() {
	if !s.Site.Host.InLab {
		// On the real machine a wrapper gets the time to remove what it made.
		for _, w := range s.workloads {
			w.End(context.Background())
		}
		_ = s.Site.Reaper.Close()
		_ = s.Site.Root.Close()
	}
	for _, w := range s.workloads {
		w.Session.Close()
	}
	for _, p := range s.programs {
		child.CloseAll(p.ours)
	}
	s.Site.Close()
}
