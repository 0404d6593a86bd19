package docker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/sandcheck/sandcheck/internal/config/compose"
	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// copyLabel is on what belongs to one copy alone.
const copyLabel = "sandcheck.copy"

// projectCopy is the project under another name. What the file names itself, such as a network with
// `name:`, all copies share, as the samples of an evaluation would.
type projectCopy struct {
	*project
	name     string
	declared *compose.Project
	agent    *compose.Service
	// containers are by service.
	containers map[string]string
	standIns   *standIns
}

func (p *project) create(ctx context.Context, o order) (string, error) {
	if !o.beside {
		// A fixed subnet is free again after this.
		for _, earlier := range p.copies {
			if err := earlier.remove(); err != nil {
				return "", fmt.Errorf("remove a copy of the project: %w", err)
			}
		}
		p.copies = nil
	}
	c := &projectCopy{project: p, name: "sandcheck-" + local.NewName(), containers: map[string]string{}, standIns: o.standIns}
	p.copies = append(p.copies, c)
	var err error
	if c.declared, err = p.load(append(slices.Clip(o.environment), "COMPOSE_PROJECT_NAME="+c.name)); err != nil {
		return "", err
	}
	c.agent = c.declared.Service(p.run.Service)
	if err := c.startOthers(ctx); err != nil {
		return "", err
	}
	definition := c.agent.Definition
	c.runProbe(&definition.Config, o.command)
	definition.Config.OpenStdin, definition.Config.StdinOnce, definition.Config.Tty = true, true, false
	definition.Config.AttachStdin, definition.Config.AttachStdout, definition.Config.AttachStderr = true, true, true
	return c.make(c.agent, definition, o.mounts)
}

func (c *projectCopy) remove() error {
	maps.DeleteFunc(c.networks, func(name string, _ copiedNetwork) bool { return c.owns(name) })
	return c.run.removeLabelled(copyLabel+"="+c.name, func(map[string]string) bool { return true })
}

// owns reports whether the name of a network or volume is made from the project's.
func (c *projectCopy) owns(name string) bool { return strings.Contains(name, c.name) }

func (c *projectCopy) labels(own bool) map[string]string {
	labels := maps.Clone(c.run.labels)
	if own {
		labels[copyLabel] = c.name
	}
	return labels
}

// make creates a service's container.
func (c *projectCopy) make(s *compose.Service, definition container.Definition, more []mount.Mount) (string, error) {
	// An interrupt must not leave the engine making something after the run has cleaned up.
	ctx, cancel := c.run.toFinish()
	defer cancel()
	config, host := definition.Config, definition.Host
	config.Image, config.Labels, config.Healthcheck = c.images[s.Name].name, c.labels(true), &api.HealthConfig{Test: []string{"NONE"}}
	// An image that Compose built has the user's project in these, and hands them to its containers.
	config.Labels["com.docker.compose.project"], config.Labels["io.podman.compose.project"] = c.name, c.name
	host.PortBindings = c.freePorts(s)
	for _, other := range host.VolumesFrom {
		if c.standIns != nil && !strings.HasPrefix(other, servicePrefix) {
			return "", othersMounts(other)
		}
	}
	c.share(&host)
	mounts, err := c.mounts(ctx, host.Mounts)
	if err != nil {
		return "", err
	}
	host.Mounts = slices.Concat(mounts, more)
	first := string(host.NetworkMode)
	endpoints := map[string]*network.EndpointSettings{}
	for name, wanted := range definition.Networking.EndpointsConfig {
		made, endpoint, err := c.join(ctx, name, wanted)
		if err != nil {
			return "", err
		}
		if endpoints[made] = endpoint; name == first {
			host.NetworkMode = api.NetworkMode(made)
		}
	}
	// Older engines take only one network at first.
	options := client.ContainerCreateOptions{Name: c.name + "-" + s.Name, Config: &config, HostConfig: &host}
	if first = string(host.NetworkMode); endpoints[first] != nil {
		options.NetworkingConfig = &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{first: endpoints[first]}}
		delete(endpoints, first)
	}
	created, err := c.run.engine.ContainerCreate(ctx, options)
	for _, name := range slices.Sorted(maps.Keys(endpoints)) {
		if err == nil {
			_, err = c.run.engine.NetworkConnect(ctx, name, client.NetworkConnectOptions{Container: created.ID, EndpointConfig: endpoints[name]})
		}
	}
	if err == nil && len(s.Files) > 0 {
		if err = c.run.engine.copyIn(ctx, created.ID, "/", s.Files...); err != nil {
			err = fmt.Errorf("copy its secrets and configs in: %w", err)
		}
	}
	if err != nil {
		return "", failure(fmt.Sprintf("the container of the service %s could not be made: %v", s.Name, err), "")
	}
	c.containers[s.Name] = created.ID
	return created.ID, nil
}

// share turns the names of services into their containers.
func (c *projectCopy) share(host *api.HostConfig) {
	resolve := func(shared, prefix string) string {
		if name, ok := strings.CutPrefix(shared, servicePrefix); ok {
			return prefix + c.containers[name]
		}
		return shared
	}
	host.NetworkMode = api.NetworkMode(resolve(string(host.NetworkMode), "container:"))
	host.PidMode = api.PidMode(resolve(string(host.PidMode), "container:"))
	host.IpcMode = api.IpcMode(resolve(string(host.IpcMode), "container:"))
	for i, other := range host.VolumesFrom {
		host.VolumesFrom[i] = resolve(other, "")
	}
}

func (c *projectCopy) mounts(ctx context.Context, wanted []mount.Mount) ([]mount.Mount, error) {
	mounts := slices.Clone(wanted)
	for i := range mounts {
		m := &mounts[i]
		if m.BindOptions != nil {
			m.BindOptions.CreateMountpoint = false
		}
		declared := c.declared.Volumes[m.Source]
		if c.standIns != nil && (m.Type == mount.TypeBind || bool(declared.External)) {
			if err := c.standIns.replace(m); err != nil {
				return nil, err
			}
			continue
		}
		if m.Type != mount.TypeVolume || m.Source == "" || declared.External {
			continue
		}
		users := c.usersName(m.Source)
		options := client.VolumeCreateOptions{Name: c.run.scratchName("volume " + m.Source), Labels: c.labels(c.owns(m.Source))}
		if cmp.Or(declared.Driver, "local") == "local" && declared.DriverOpts["type"] == "tmpfs" {
			options.DriverOpts = declared.DriverOpts
		} else if cmp.Or(declared.Driver, "local") != "local" || len(declared.DriverOpts) > 0 {
			c.run.Deviate("a plain scratch volume stood in for %s, whose storage lies elsewhere", users)
		}
		if m.VolumeOptions.Subpath != "" {
			c.run.Deviate("the whole of a scratch volume was mounted at %s, and not a folder of it", m.Target)
		}
		m.Source, m.VolumeOptions = options.Name, &mount.VolumeOptions{NoCopy: m.VolumeOptions.NoCopy}
		c.run.mu.Lock()
		_, made := c.run.scratch[options.Name]
		c.run.scratch[options.Name] = users
		c.run.mu.Unlock()
		if made {
			continue
		}
		if _, err := c.run.engine.VolumeCreate(ctx, options); err != nil {
			return nil, failure(fmt.Sprintf("a scratch volume for %s could not be made: %v", users, err), "")
		}
	}
	return mounts, nil
}
