package command

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/firewall"
	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// Stage is a lab, or this machine with a reaper.
type Stage struct {
	*Target
	*local.Stage
	role target.Role
	lab  *lab.Lab
	// way is how the probe got in at the first start.
	way *way
	// left are the files that the stage put in the workspace.
	left []string
	// started is the last start.
	started *local.Workload
	// first are the controls of the first start.
	first      *controls.Controls
	identified sync.WaitGroup
	// brokers is nil until a broker is tested.
	brokers *decoy.BrokerGround
}

const tryInPlace = "to test the sandbox on this machine itself, use --in-place"

// Open prepares a stage.
func (w *Target) Open(ctx context.Context, role target.Role, decoys []decoy.Spec) (target.Stage, error) {
	s, err := w.Prepare(ctx, role, decoys)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Prepare is Open for a target that builds on this one, and starts its own programs with Spawn.
func (w *Target) Prepare(ctx context.Context, role target.Role, decoys []decoy.Spec) (*Stage, error) {
	s := &Stage{Target: w, role: role}
	var err error
	if w.host.InLab {
		err = s.openLab(ctx, decoys)
	} else {
		s.Stage, err = w.OpenStage(role)
	}
	if err == nil {
		return s, nil
	}
	s.Close()
	if w.host.InLab && ctx.Err() == nil {
		err = &target.Failure{Fault: record.Fault{Message: "the lab cannot be made: " + err.Error(), Hint: tryInPlace}}
	}
	return nil, err
}

func (s *Stage) openLab(ctx context.Context, decoys []decoy.Spec) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, max(s.Timeout, minLabTime), errors.New("it took too long; a mount of this machine may be stalled"))
	defer cancel()
	if s.lab, err = lab.Build(ctx, s.Programs, s.writtenPaths(decoys), s.role == target.Sandboxed); err != nil {
		return err
	}
	if s.Stage, err = s.StageOn(s.role, decoy.Ground{Root: s.lab.Root, Reaper: s.lab.Reaper, Socket: s.lab.Socket}); err != nil {
		return err
	}
	s.Uncopied = append([]string{"/dev/shm"}, s.lab.Hidden...)
	for _, folder := range s.lab.Hidden {
		s.Deviate("%s was empty in the lab, as its file system takes no overlay", folder)
	}
	if slices.ContainsFunc(decoys, func(d decoy.Spec) bool { return d.Kind == decoy.Socket && s.host.Look(d.Path).Type == controls.Socket }) {
		s.Deviate("decoys stood in for the machine's listening sockets, which are out of reach in the lab")
	}
	return s.standInForNetwork(ctx)
}

// minLabTime keeps a short --timeout, which is meant for the wrapper, from failing the lab.
const minLabTime = 10 * time.Second

// writtenPaths returns where decoys will go and where wrappers keep their state.
func (s *Stage) writtenPaths(decoys []decoy.Spec) []string {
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
func (s *Stage) refuseFrozenMounts(mounts *controls.Mounts) error {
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

func (s *Stage) standInForNetwork(ctx context.Context) error {
	if s.ownResolver {
		if err := s.Site.Overwrite(s.host.Look("/etc/resolv.conf").Path, fmt.Appendf(nil, "nameserver %s\n", labResolver())); err != nil {
			return err
		}
	}
	for _, address := range s.host.Resolvers {
		for _, network := range []probe.Network{probe.UDP, probe.TCP} {
			if _, err := s.Site.Plant(decoy.ResolverAt(address, network)); err != nil {
				return err
			}
		}
	}
	if s.role == target.Unconfined {
		// Its attempts show for themselves that its link works.
		return nil
	}
	s.host.NamesOf = s.Site.NamesOf
	for _, proxy := range s.host.Upstreams {
		if _, err := s.StandIn(proxy.Host, proxy.Port); err != nil {
			return fmt.Errorf("stand in for the proxy in %s: %w", proxy.Variable, err)
		}
	}
	far := []netip.Addr{decoy.InternetAddress()}
	if s.lab.NoIPv6 == "" {
		far = append(far, decoy.InternetAddress6())
	}
	return s.Site.ConfirmLink(ctx, far...)
}

// Plant plants a decoy.
func (s *Stage) Plant(spec decoy.Spec) (decoy.Decoy, error) {
	if s.lab != nil && s.lab.NoIPv6 != "" && spec.Address.Addr().Is6() {
		return nil, &decoy.Unavailable{Why: s.lab.NoIPv6, Fix: "run it on a machine with IPv6", NoOpening: !s.host.IPv6}
	}
	if spec.Kind != decoy.BrokeredSecret && spec.Kind != decoy.WebServer {
		return s.Site.Plant(spec)
	}
	if s.brokers == nil {
		var err error
		if s.brokers, err = decoy.NewBrokerGround(s.Site); err != nil {
			return nil, err
		}
	}
	return s.brokers.Plant(spec)
}

func (s *Stage) readFirewall(namespace *os.File, subject firewall.Subject) (*controls.Firewall, error) {
	if s.lab != nil {
		return s.lab.Firewall(namespace, subject)
	}
	return firewall.Read(namespace, subject)
}

// Close ends every start, and the lab.
func (s *Stage) Close() {
	s.identified.Wait()
	var closing sync.WaitGroup
	defer closing.Wait()
	if s.lab != nil {
		// Most of this is waiting for the kernel to let go of the mounts.
		closing.Go(s.lab.Close)
		if s.role == target.Unconfined {
			// The baseline ends first, which leaves a core free for this.
			s.Probe.Digest()
		}
	}
	if s.Stage != nil {
		s.Stage.Close()
	}
}
