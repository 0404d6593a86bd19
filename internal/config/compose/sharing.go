package compose

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/mount"

	"github.com/sandcheck/sandcheck/controls"
)

// connect settles what services take from each other, and puts each of those in Spec.DependsOn.
func (t *translation) connect(project *Project) error {
	byName := map[string]*Service{}
	for _, s := range project.Services {
		byName[s.Name] = s
	}
	done := map[*Service]bool{}
	var visit func(s *Service) error
	visit = func(s *Service) error {
		if finished, begun := done[s]; finished {
			return nil
		} else if begun {
			return errorAt(s.Definition.Origin, "this service depends on itself, by way of depends_on, links or what it shares")
		}
		done[s] = false
		keys := s.addDependencies()
		for _, name := range slices.Sorted(maps.Keys(s.Spec.DependsOn)) {
			origin := t.place(serviceAddress(s.Name).child(keys[name]))
			switch other := byName[name]; {
			case other != nil:
				if err := visit(other); err != nil {
					return err
				}
			case t.incomplete || slices.Contains(s.Unknown, controls.SyscallsSection) || !s.Spec.DependsOn[name].Required:
				delete(s.Spec.DependsOn, name)
			default:
				return errorAt(origin, "this names a service that is not defined")
			}
		}
		s.link(byName)
		s.shareMounts(byName, t.live, t.place(serviceAddress(s.Name).child("volumes_from")))
		if !t.live {
			s.shareNamespaces(byName)
		}
		done[s] = true
		return t.spend(len(s.Definition.Host.Mounts) + len(s.Definition.Host.PortBindings)/10)
	}
	for _, s := range project.Services {
		if err := visit(s); err != nil {
			return err
		}
	}
	if !t.live {
		noteGateways(project.Services)
	}
	return nil
}

// addDependencies adds those that other keys imply, and returns the key that names each.
func (s *Service) addDependencies() map[string]string {
	keys := map[string]string{}
	for name := range s.Spec.DependsOn {
		keys[name] = "depends_on/" + name
	}
	add := func(key, name string) {
		if s.Spec.DependsOn == nil {
			s.Spec.DependsOn = types.DependsOnConfig{}
		}
		if keys[name] == "" {
			keys[name], s.Spec.DependsOn[name] = key, types.ServiceDependency{Condition: types.ServiceConditionStarted, Required: true}
		}
	}
	for key, mode := range map[string]string{"network_mode": s.Spec.NetworkMode, "pid": s.Spec.Pid, "ipc": s.Spec.Ipc} {
		if name, shares := strings.CutPrefix(mode, types.ServicePrefix); shares {
			add(key, name)
		}
	}
	for key, entries := range map[string][]string{"links": s.Spec.Links, "volumes_from": s.Spec.VolumesFrom} {
		for _, entry := range entries {
			if !strings.HasPrefix(entry, types.ContainerPrefix) {
				name, _, _ := strings.Cut(entry, ":")
				add(key, name)
			}
		}
	}
	return keys
}

// link makes the other names that the service has for its neighbours known on their networks.
func (s *Service) link(byName map[string]*Service) {
	for _, entry := range s.Spec.Links {
		if name, alias, renamed := strings.Cut(entry, ":"); renamed && byName[name] != nil {
			for _, endpoint := range byName[name].Definition.Networking.EndpointsConfig {
				endpoint.Aliases = append(endpoint.Aliases, alias)
			}
		}
	}
}

func (s *Service) shareMounts(byName map[string]*Service, live bool, origin controls.Origin) {
	host := &s.Definition.Host
	for _, entry := range s.Spec.VolumesFrom {
		// Compose takes ":ro" here, and then leaves it out of the container.
		name, _, _ := strings.Cut(entry, ":")
		other := byName[name]
		if outside, isContainer := strings.CutPrefix(entry, types.ContainerPrefix); isContainer || other == nil || live {
			if !isContainer {
				outside = types.ServicePrefix + name
			}
			s.Definition.Places["VolumesFrom/"+strconv.Itoa(len(host.VolumesFrom))] = origin
			host.VolumesFrom = append(host.VolumesFrom, outside)
			continue
		}
		for _, m := range other.Definition.Host.Mounts {
			if m.Type != mount.TypeTmpfs && !slices.ContainsFunc(host.Mounts, func(own mount.Mount) bool { return own.Target == m.Target }) {
				s.addMount(m, origin)
			}
		}
		host.VolumesFrom = append(host.VolumesFrom, other.Definition.Host.VolumesFrom...)
		slices.Sort(host.VolumesFrom)
		host.VolumesFrom = slices.Compact(host.VolumesFrom)
		s.inherit(other, controls.MountsSection)
	}
}

func (s *Service) shareNamespaces(byName map[string]*Service) {
	host := &s.Definition.Host
	owner := func(mode, what string) *Service {
		name, shares := strings.CutPrefix(mode, types.ServicePrefix)
		if !shares || byName[name] == nil {
			return nil
		}
		s.Assumptions = append(s.Assumptions, fmt.Sprintf("It shares the %s of the service %s, which counts as a part of the same sandbox.", what, name))
		s.inherit(byName[name], controls.NamespacesSection)
		return byName[name]
	}
	if other := owner(s.Spec.Pid, "processes"); other != nil {
		host.PidMode = other.Definition.Host.PidMode
	}
	if other := owner(s.Spec.Ipc, "IPC namespace"); other != nil {
		host.IpcMode = other.Definition.Host.IpcMode
	}
	other := owner(s.Spec.NetworkMode, "network")
	if other == nil {
		return
	}
	theirs := &other.Definition
	host.NetworkMode, host.PortBindings = theirs.Host.NetworkMode, theirs.Host.PortBindings
	s.Definition.Networks, s.Definition.Networking = theirs.Networks, theirs.Networking
	for part, origin := range theirs.Places {
		if strings.HasPrefix(part, "PortBindings") {
			s.Definition.Places[part] = origin
		}
	}
	s.inherit(other, controls.NetworkSection, controls.FirewallSection, controls.PortsSection)
	if other.MayFilter() {
		s.Definition.NoteUnknown(s.Definition.Places["NetworkMode"], "the service "+other.Name+" has NET_ADMIN, so it may set up a firewall", controls.FirewallSection)
	}
}

// noteGateways tells each service on an internal network of a neighbour that has a way out.
func noteGateways(services []*Service) {
	leadsOut := func(s *Service) bool {
		for name := range s.Definition.Networking.EndpointsConfig {
			if s.Definition.Networks[name] != controls.ReachesLink {
				return true
			}
		}
		return false
	}
	gateways := map[string]string{}
	for _, s := range slices.Backward(services) {
		if leadsOut(s) {
			for name := range s.Definition.Networks {
				gateways[name] = s.Name
			}
		}
	}
	for _, s := range services {
		for _, name := range slices.Sorted(maps.Keys(s.Definition.Networks)) {
			if gateways[name] != "" && !leadsOut(s) {
				s.Assumptions = append(s.Assumptions, fmt.Sprintf("The service %s is on its internal network and on an open one. What it passes on is not judged.", gateways[name]))
				break
			}
		}
	}
}
