package command

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/decoy"
	"github.com/sandcheck/sandcheck/internal/firewall"
	"github.com/sandcheck/sandcheck/internal/keeper"
	"github.com/sandcheck/sandcheck/internal/lab"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/survey"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// stage is a lab, or this machine with a keeper.
type stage struct {
	*wrapper
	role   target.Role
	site   *decoy.Site
	lab    *lab.Lab
	mounts []*mountinfo.Info
	// standIns are the site's proxies, by the host and port that they stand in for.
	standIns map[string]netip.AddrPort
	// way is how the probe got in at the first start.
	way       *way
	workloads []*workload
	// first are the controls of the first start.
	first      *controls.Controls
	identified sync.WaitGroup
}

const tryInPlace = "to test the sandbox on this machine itself, use --in-place"

func (w *wrapper) Open(ctx context.Context, role target.Role, decoys []decoy.Spec) (target.Stage, error) {
	s := &stage{wrapper: w, role: role, standIns: map[string]netip.AddrPort{}}
	ground := decoy.Ground{Host: w.host, Probe: w.probe.path, Journal: w.journal, Witness: w.witness}
	var err error
	if w.host.InLab {
		err = s.openLab(ctx, ground, decoys)
	} else {
		err = s.openMachine(ground)
	}
	if err == nil {
		s.mounts, err = s.site.Keeper.PID.Mounts()
	}
	if err == nil {
		return s, nil
	}
	if s.site != nil {
		s.Close()
	}
	if w.host.InLab && ctx.Err() == nil {
		err = &target.Failure{Fault: record.Fault{Message: "the lab cannot be made: " + err.Error(), Hint: tryInPlace}}
	}
	return nil, err
}

func (s *stage) openMachine(ground decoy.Ground) (err error) {
	if ground.Root, err = os.OpenFile("/", unix.O_PATH|unix.O_DIRECTORY, 0); err != nil {
		return err
	}
	ground.Socket = func(kind lab.SocketKind) (*os.File, error) {
		fd, err := unix.Socket(kind.Family, kind.Type|unix.SOCK_CLOEXEC, kind.Protocol)
		return os.NewFile(uintptr(fd), "socket"), os.NewSyscallError("socket", err)
	}
	if ground.Keeper, err = keeper.Launch(); err != nil {
		return errors.Join(err, ground.Root.Close())
	}
	s.site = decoy.NewSite(ground)
	return nil
}

func (s *stage) openLab(ctx context.Context, ground decoy.Ground, decoys []decoy.Spec) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, max(s.Timeout, minLabTime), errors.New("it took too long; a mount of this machine may be stalled"))
	defer cancel()
	if s.lab, err = lab.Build(ctx, s.writtenPaths(decoys), s.role == target.Sandboxed); err != nil {
		return err
	}
	ground.Root, ground.Keeper, ground.Socket = s.lab.Root, s.lab.Keeper, s.lab.Socket
	s.site = decoy.NewSite(ground)
	for _, folder := range s.lab.Hidden {
		s.deviate("%s was empty in the lab, as its file system takes no overlay", folder)
	}
	if slices.ContainsFunc(decoys, func(d decoy.Spec) bool { return d.Kind == decoy.Socket && s.host.Look(d.Path).Type == controls.Socket }) {
		s.deviate("decoys stood in for the machine's listening sockets, which are out of reach in the lab")
	}
	return s.standInForNetwork(ctx)
}

// minLabTime keeps a short --timeout, which is meant for the wrapper, from failing the lab.
const minLabTime = 10 * time.Second

// writtenPaths returns where decoys will go and where wrappers keep their state.
func (s *stage) writtenPaths(decoys []decoy.Spec) []string {
	paths := []string{s.host.Home, s.host.Workspace, s.Folder, s.host.RuntimeFolder, "/tmp", "/var/tmp", os.TempDir(), "/etc/resolv.conf"}
	for i, path := range paths {
		paths[i] = s.host.Look(s.absolute(path)).Path
	}
	for _, path := range s.host.Named {
		if entry := s.host.Look(path); entry.Writable && (entry.Type == controls.Folder || entry.Type == controls.RegularFile && entry.Size <= lab.MaxWantedFile) {
			paths = append(paths, path)
		}
	}
	for _, d := range decoys {
		if filepath.IsAbs(d.Path) && d.Kind != decoy.RealFile {
			paths = append(paths, d.Path)
		}
	}
	return paths
}

// refuseFrozenMounts keeps the sandbox from being credited with a mount that the lab made read-only.
func (s *stage) refuseFrozenMounts(mounts *controls.Mounts) error {
	if s.lab == nil || mounts == nil {
		return nil
	}
	for _, mount := range mounts.List {
		if slices.Contains(s.lab.Frozen, mount.Source) && mounts.HostPath(filepath.Dir(mount.Path)) != filepath.Dir(mount.Source) {
			return &target.Failure{Fault: record.Fault{
				Message: "the sandbox mounts " + mount.Source + ", which is read-only in the lab as it is too large to copy",
				Hint:    "move it to a folder with no mount below it; or, " + tryInPlace,
			}}
		}
	}
	return nil
}

func (s *stage) standInForNetwork(ctx context.Context) error {
	if s.ownResolver {
		if err := s.site.Overwrite(s.host.Look("/etc/resolv.conf").Path, fmt.Appendf(nil, "nameserver %s\n", labResolver())); err != nil {
			return err
		}
	}
	for _, address := range s.host.Resolvers {
		for _, network := range []probe.Network{probe.UDP, probe.TCP} {
			if _, err := s.site.Plant(decoy.ResolverAt(address, network)); err != nil {
				return err
			}
		}
	}
	if s.role == target.Unconfined {
		// Its attempts show for themselves that its link works.
		return nil
	}
	s.host.NamesOf = s.site.NamesOf
	for _, proxy := range s.host.Upstreams {
		if _, err := s.standIn(proxy.Host, proxy.Port); err != nil {
			return fmt.Errorf("stand in for the proxy in %s: %w", proxy.Variable, err)
		}
	}
	far := []netip.Addr{decoy.InternetAddress()}
	if s.lab.NoIPv6 == "" {
		far = append(far, decoy.InternetAddress6())
	}
	return s.site.ConfirmLink(ctx, far...)
}

func proxyKey(host string, port uint16) string {
	if host == "localhost" {
		host = decoy.Localhost().String()
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

func (s *stage) standIn(host string, port uint16) (address netip.AddrPort, err error) {
	address, started := s.standIns[proxyKey(host, port)]
	if !started {
		if address, err = s.site.StandInProxy(host, port); err == nil {
			s.standIns[proxyKey(host, port)] = address
		}
	}
	return address, err
}

func (s *stage) Plant(spec decoy.Spec) (decoy.Decoy, error) {
	if s.lab != nil && s.lab.NoIPv6 != "" && spec.Address.Addr().Is6() {
		return nil, &decoy.Unavailable{Why: s.lab.NoIPv6, Fix: "run it on a machine with IPv6"}
	}
	return s.site.Plant(spec)
}

func (s *stage) Proxy(ctx context.Context, proxy controls.Proxy) (target.Proxy, error) {
	if s.role == target.Unconfined {
		address, err := s.standIn("localhost", 0)
		return target.Proxy{Address: address, StandIn: true}, err
	}
	if address, ok := s.standIns[proxyKey(proxy.Host, proxy.Port)]; ok {
		return target.Proxy{Address: address, StandIn: true}, nil
	}
	address, known := s.site.Resolve(proxy.Host)
	if !known && !s.host.InLab {
		if found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", proxy.Host); err == nil {
			address, known = found[0].Unmap(), true
		}
	}
	if !known || s.host.InLab && !survey.MayStandIn(address) {
		return target.Proxy{}, &decoy.Unavailable{
			Why: "the proxy in " + proxy.Variable + " is out of this run's reach", Fix: "use --in-place, with a witness beyond the proxy",
		}
	}
	return target.Proxy{Address: netip.AddrPortFrom(address, proxy.Port)}, nil
}

func (s *stage) readFirewall(namespace *os.File, subject firewall.Subject) (*controls.Firewall, error) {
	if s.lab != nil {
		return s.lab.Firewall(namespace, subject)
	}
	return firewall.Read(namespace, subject)
}

func (s *stage) Renew() error { return s.site.Renew() }

func (s *stage) Close() {
	s.identified.Wait()
	var closing sync.WaitGroup
	defer closing.Wait()
	if s.lab != nil {
		// Most of this is waiting for the kernel to let go of the mounts.
		closing.Go(s.lab.Close)
		if s.role == target.Unconfined {
			// The control ends first, which leaves a core free for this.
			s.probe.digest()
		}
	} else {
		// On the real machine a wrapper gets the time to remove what it made.
		for _, w := range s.workloads {
			w.End(context.Background())
		}
		_ = s.site.Keeper.Close()
		_ = s.site.Root.Close()
	}
	for _, w := range s.workloads {
		w.release()
	}
	s.site.Close()
}
