// Package compose reads Compose files into definitions of containers.
//
// compose-go supplies the schema, the short forms, the rules of merging and the variables' syntax.
// Its loader is not used: that forgets lines, opens whatever a file names, and takes an unset
// variable for an empty one.
package compose

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/record"
)

// Project is what Compose would make of some files.
type Project struct {
	Name string
	// Services are in the order of the files, whatever their profiles.
	Services []*Service
	// Profiles are those that COMPOSE_PROFILES turns on.
	Profiles []string
	// Networks and Volumes are by the names that they have in the engine.
	Networks map[string]types.NetworkConfig
	Volumes  map[string]types.VolumeConfig
	// Assumptions and Secrets are as in manifest.Sandbox.
	Assumptions, Secrets []string
	// Gaps are for the includes that were not fetched. Every service has them too.
	Gaps []controls.Gap
}

// Service is one service of a project.
type Service struct {
	Name       string
	Definition container.Definition
	// Unknown are the sections of which too little is known to take the engine's defaults.
	Unknown []controls.Section
	// Assumptions are those that bear on this service alone.
	Assumptions []string
	// Obstacles say why a container made from Definition would not be the one that Compose makes.
	Obstacles []error
	// Files are the secrets and configs that Compose copies into the container.
	Files []File
	// Spec is the service as compose-go has it, for what a Definition has no place for.
	Spec types.ServiceConfig
	// Default is Inspect's mark `x-default`, and Local its mark `x-local`.
	Default, Local bool
}

// File is a file that is copied into a container before it starts. Only a live project has its content.
type File struct {
	Origin   controls.Origin
	Path     string
	Content  string
	Mode     int64
	UID, GID int
}

// Recognises reports whether a file is a Compose file.
func Recognises(top manifest.Top) bool {
	if top.List || top.Syntax == manifest.SyntaxTOML {
		return false
	}
	// Pipelines have `services` and `include` too, among keys that Compose does not have.
	foreign := 0
	for key := range top.Keys {
		if !strings.HasPrefix(key, "x-") && !slices.Contains([]string{"version", "name", "include", "services", "networks", "volumes", "secrets", "configs", "models"}, key) {
			foreign++
		}
	}
	if strings.Contains(strings.ToLower(top.Name), "compose") && top.Syntax == manifest.SyntaxYAML && top.HasAny("services", "include") {
		return true
	}
	return len(top.Keys["services"]) > 0 && foreign <= 1 || top.Has("include") && foreign == 0 && top.Syntax == manifest.SyntaxYAML && !strings.HasPrefix(top.Name, ".")
}

// Read returns a sandbox for each service. An override file is read on top of its main file.
func Read(source manifest.Source) ([]manifest.Sandbox, error) {
	project, err := loadOnMain(source)
	if err != nil {
		return nil, err
	}
	if len(project.Services) == 0 {
		return []manifest.Sandbox{{Dialect: record.Compose, Controls: &controls.Controls{Gaps: project.Gaps}, Assumptions: project.Assumptions}}, nil
	}
	sandboxes := make([]manifest.Sandbox, len(project.Services))
	for i, service := range project.Services {
		_, digest, _ := strings.Cut(service.Definition.Config.Image, "@")
		sandboxes[i] = manifest.Sandbox{
			Name: service.Name, Dialect: record.Compose, Controls: service.Controls(), Digest: digest,
			Assumptions: slices.Concat(project.Assumptions, service.Assumptions), Secrets: slices.Concat(project.Secrets, secretValues(service.Spec.Environment)),
		}
		if len(service.Definition.Networks)+len(project.Volumes) > 0 {
			sandboxes[i].Assumptions = append(sandboxes[i].Assumptions, "A second tenant is in the same project. With a project each, as in Inspect, tenants share only the networks and volumes that are external or have a `name`.")
		}
	}
	return sandboxes, nil
}

// Service returns the service of that name, or nil.
func (p *Project) Service(name string) *Service {
	if i := slices.IndexFunc(p.Services, func(s *Service) bool { return s.Name == name }); i >= 0 {
		return p.Services[i]
	}
	return nil
}

// Agent returns the service that is named or, for no name, the one that the Inspect framework gives
// the agent: the last with `x-default`, else the one called default. A single service needs no mark.
func (p *Project) Agent(name string) (*Service, error) {
	var names []string
	chosen := p.Service("default")
	for _, service := range p.Services {
		names = append(names, service.Name)
		if service.Default || len(p.Services) == 1 {
			chosen = service
		}
	}
	switch {
	case len(names) == 0:
		return nil, errors.New("every service is in a remote include, which is not fetched")
	case name != "" && p.Service(name) == nil:
		return nil, fmt.Errorf("there is no service %q; the services are %s", name, strings.Join(names, ", "))
	case name != "":
		return p.Service(name), nil
	case chosen == nil:
		return nil, fmt.Errorf("no service is called default or has `x-default: true`; name one with --service: %s", strings.Join(names, ", "))
	}
	return chosen, nil
}

// Starting returns the services that `docker compose up` starts with the agent's profiles on, each
// after those that it depends on.
func (p *Project) Starting(agent *Service) (order []*Service) {
	profiles := slices.Concat(p.Profiles, agent.Spec.Profiles)
	var add func(s *Service)
	add = func(s *Service) {
		if slices.Contains(order, s) || s != agent && s.Spec.GetScale() == 0 {
			return
		}
		for _, name := range slices.Sorted(maps.Keys(s.Spec.DependsOn)) {
			if other := p.Service(name); s.Spec.DependsOn[name].Required || other.Spec.HasProfile(profiles) {
				add(other)
			}
		}
		order = append(order, s)
	}
	for _, s := range p.Services {
		if s.Spec.HasProfile(profiles) {
			add(s)
		}
	}
	return order
}

// MayFilter reports whether the service may change the firewall of its network.
func (s *Service) MayFilter() bool {
	return s.Spec.Privileged || slices.ContainsFunc(s.Spec.CapAdd, func(name string) bool {
		return slices.Contains([]string{"NET_ADMIN", "CAP_NET_ADMIN", "ALL"}, strings.ToUpper(name))
	})
}

// Controls returns what the service declares.
func (s *Service) Controls() *controls.Controls {
	return s.Complete(s.Definition.Controls())
}

// Complete amends the controls of the service's Definition, or of one derived from it, with what
// only the service knows.
func (s *Service) Complete(c *controls.Controls) *controls.Controls {
	for _, file := range s.Files {
		if c.Mounts != nil {
			c.Mounts.List = append(c.Mounts.List, file.mount(c.Mounts.File))
		}
	}
	for _, section := range s.Unknown {
		c.Forget(section)
	}
	return c
}

// secretValues returns what the file itself gives to variables that look like secrets.
func secretValues(variables map[string]*string) (values []string) {
	for name, value := range variables {
		if value != nil && secret.Holds(name, *value) {
			values = append(values, *value)
		}
	}
	return values
}
