package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/internal/config/compose"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/host/environ"
)

// project is a Compose file as a source. Each container of the agent's service comes in a copy of
// the whole project, as each sample of the Inspect framework does.
type project struct {
	run  *run
	file manifest.Source
	// name is the user's for the project.
	name string
	// images has the services that are started.
	images map[string]serviceImage
	// networks are those made so far, by the names in the file.
	networks map[string]copiedNetwork
	copies   []*projectCopy
}

type serviceImage struct {
	name string
	// healthTest is the image's own.
	healthTest []string
}

func newProject(ctx context.Context, r *run) (source, error) {
	file, err := compose.Beside(manifest.Source{Folder: r.Folder, Home: r.Host().InHome(".")}, r.Compose)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", r.Compose, err)
	}
	file.Path = r.Compose
	p := &project{run: r, file: file, images: map[string]serviceImage{}, networks: map[string]copiedNetwork{}}
	declared, err := p.load(r.Environment)
	if err != nil {
		return nil, err
	}
	for _, secret := range declared.Secrets {
		// The redactor goes by a variable's name.
		r.noteVariables([]string{"SECRET=" + secret})
	}
	agent, err := declared.Agent(r.Service)
	if err != nil {
		return nil, file.Errorf(0, "%w", err)
	}
	p.name, r.Service = declared.Name, agent.Name
	services, err := p.choose(declared, agent)
	if err != nil {
		return nil, err
	}
	notes := declared.Assumptions
	for _, s := range services {
		if len(s.Obstacles) > 0 {
			return nil, fmt.Errorf("%w, so the service %s cannot be started as Compose would start it", s.Obstacles[0], s.Name)
		}
		if err := cmp.Or(p.findImage(ctx, s), p.checkInputs(ctx, declared, s)); err != nil {
			return nil, err
		}
		notes = append(notes, s.Assumptions...)
		r.noteVariables(s.Definition.Config.Env)
	}
	for _, note := range notes {
		r.Deviate("%s", strings.TrimSuffix(note, "."))
	}
	r.Deviate("each start, a second tenant's too, had a copy of the project with networks and empty volumes of its own, and without the file's labels, container names and restart policies")
	return p, p.approve(declared, services, agent)
}

func (p *project) load(environment []string) (*compose.Project, error) {
	file := p.file
	file.Variable = func(name string) (string, bool) { return environ.Lookup(environment, name) }
	return compose.Load(file, true)
}

// choose returns the services to start. The probe acts as soon as the agent's container runs, so
// whatever Compose does only after that is left out, unless it may be a firewall.
func (p *project) choose(declared *compose.Project, agent *compose.Service) (chosen []*compose.Service, err error) {
	const otherWay = "start the project yourself, and check the agent's container with --container"
	late := map[string]bool{agent.Name: true}
	for _, s := range declared.Starting(agent) {
		mayFilter := s.MayFilter()
		for _, hook := range s.Spec.PostStart {
			mayFilter = mayFilter || hook.Privileged
		}
		if len(s.Spec.PreStart) > 0 || len(s.Spec.PostStart) > 0 && mayFilter {
			return nil, failure("the service "+s.Name+" has start-up hooks that may change its sandbox, which a copy does not run", otherWay)
		} else if len(s.Spec.PostStart) > 0 {
			p.run.Deviate("the post_start commands of the service %s were not run", s.Name)
		}
		switch {
		case !slices.ContainsFunc(sharedWith(s), func(name string) bool { return late[name] }):
			chosen = append(chosen, s)
		case mayFilter:
			return nil, failure("the service "+s.Name+" joins the agent's container once that runs, and may set up its firewall", otherWay)
		default:
			late[s.Name] = true
			p.run.Deviate("the service %s, which joins the agent's container, was not started", s.Name)
		}
	}
	return chosen, nil
}

// sharedWith names the services whose namespaces or mounts a service takes.
func sharedWith(s *compose.Service) (names []string) {
	host := s.Definition.Host
	for _, shared := range append([]string{string(host.NetworkMode), string(host.PidMode), string(host.IpcMode)}, host.VolumesFrom...) {
		if name, ok := strings.CutPrefix(shared, servicePrefix); ok {
			names = append(names, name)
		}
	}
	return names
}

const servicePrefix = "service:"

func (p *project) findImage(ctx context.Context, s *compose.Service) error {
	names := []string{s.Spec.Image}
	if s.Spec.Image == "" {
		// podman-compose and the first Compose join with an underscore.
		names = []string{strings.ToLower(p.name + "-" + s.Name), strings.ToLower(p.name + "_" + s.Name)}
	}
	for _, name := range names {
		found, err := p.run.engine.ImageInspect(ctx, name)
		if errdefs.IsNotFound(err) {
			continue
		} else if err != nil {
			return failure(fmt.Sprintf("look up the image of the service %s: %v", s.Name, err), "")
		}
		image := serviceImage{name: name}
		if found.Config != nil && found.Config.Healthcheck != nil {
			image.healthTest = found.Config.Healthcheck.Test
		}
		p.images[s.Name] = image
		if s.Spec.Build != nil {
			p.run.Deviate("the service %s had the image %s as it was last built", s.Name, name)
		}
		return nil
	}
	hint := fmt.Sprintf("sandcheck pulls nothing; run `%s pull %s` first", p.run.engine.kind, names[0])
	if s.Spec.Build != nil {
		hint = fmt.Sprintf("sandcheck builds nothing; run `%s compose -f %s build %s` first", p.run.engine.kind, p.file.Path, s.Name)
	} else if s.Local {
		hint = "x-local says that it is built on this machine; build it first"
	}
	return failure(fmt.Sprintf("no such image: %s, of the service %s", names[0], s.Name), hint)
}

// checkInputs refuses a start that would leave a folder or a volume behind.
func (p *project) checkInputs(ctx context.Context, declared *compose.Project, s *compose.Service) error {
	missing := func(what string) error {
		return failure(fmt.Sprintf("the service %s uses %s, which does not exist", s.Name, what), "make it first, or correct the file")
	}
	for _, m := range s.Definition.Host.Mounts {
		if m.Type == mount.TypeBind && p.run.engine.local {
			if _, err := os.Stat(m.Source); errors.Is(err, fs.ErrNotExist) {
				return missing(m.Source)
			}
		} else if m.Type == mount.TypeVolume && declared.Volumes[m.Source].External {
			if _, err := p.run.engine.VolumeInspect(ctx, m.Source, client.VolumeInspectOptions{}); err != nil {
				return missing("the external volume " + m.Source)
			}
		}
	}
	for name := range s.Definition.Networking.EndpointsConfig {
		if declared.Networks[name].External {
			if _, err := p.run.engine.NetworkInspect(ctx, name, client.NetworkInspectOptions{}); err != nil {
				return missing("the external network " + name)
			}
		}
	}
	return nil
}

// approve asks before the project's own programs start with a hold on anything real. The run asks
// for itself about the entrypoint before the probe.
func (p *project) approve(declared *compose.Project, services []*compose.Service, agent *compose.Service) error {
	var risks []string
	for _, s := range services {
		holds := p.realHolds(declared, s)
		if s == agent && keepsCommand(s) {
			risks = append(risks, fmt.Sprintf("%s runs its own command, which may start the real agent", s.Name))
		}
		if len(holds) > 0 && (s != agent || keepsCommand(s)) {
			risks = append(risks, fmt.Sprintf("%s runs with %q", s.Name, holds))
		}
	}
	if len(risks) == 0 {
		return nil
	}
	risk := "copy of the project, " + strings.Join(risks, "; ")
	answer := errors.New("nobody could be asked")
	if p.run.Confirm != nil {
		answer = p.run.Confirm("In a " + risk + ". Start it?")
	}
	if answer != nil {
		return failure(fmt.Sprintf("in a %s, so nothing was started: %v", risk, answer), "pass --yes")
	}
	p.run.approved = keepsCommand(agent)
	return nil
}

// realHolds lists what a service can change or use that is not the copy's own.
func (p *project) realHolds(declared *compose.Project, s *compose.Service) (holds []string) {
	host := s.Definition.Host
	for _, m := range host.Mounts {
		isReal := m.Type == mount.TypeBind || m.Type == mount.TypeVolume && bool(declared.Volumes[m.Source].External)
		if isReal && (!m.ReadOnly || mayShowSocket(p.run.Host(), m.Source)) {
			holds = append(holds, m.Source)
		}
	}
	for name := range s.Definition.Networking.EndpointsConfig {
		if network := declared.Networks[name]; bool(network.External) || cmp.Or(network.Driver, "bridge") != "bridge" {
			holds = append(holds, "network "+name)
		}
	}
	for key, mode := range map[string]string{"network_mode": s.Spec.NetworkMode, "pid": s.Spec.Pid, "ipc": s.Spec.Ipc} {
		if !slices.Contains([]string{"", "none", "private", "shareable"}, mode) && !strings.HasPrefix(mode, servicePrefix) {
			holds = append(holds, key+": "+mode)
		}
	}
	for _, other := range host.VolumesFrom {
		if name, isService := strings.CutPrefix(other, servicePrefix); !isService || len(p.realHolds(declared, declared.Service(name))) > 0 {
			holds = append(holds, "the mounts of "+name)
		}
	}
	for _, device := range host.Devices {
		holds = append(holds, device.PathOnHost)
	}
	if host.Privileged {
		holds = append(holds, "privileged")
	}
	slices.Sort(holds)
	return slices.Compact(holds)
}

// close only forgets the copies: all that one is made of bears the run's labels.
func (p *project) close(context.Context) error {
	p.copies = nil
	clear(p.networks)
	return nil
}
