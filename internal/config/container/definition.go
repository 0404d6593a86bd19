// Package container describes a container of Docker or Podman in the terms of their API, whatever it
// was written as: flags, a Compose service or the output of `docker inspect`. It does no I/O.
package container

import (
	"strings"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"

	"github.com/sandcheck/sandcheck/controls"
)

// Engine is a program that runs containers. Each has defaults of its own.
type Engine string

// The engines, by the names of their commands.
const (
	Docker Engine = "docker"
	Podman Engine = "podman"
)

// Definition is all that an engine needs to make a container.
type Definition struct {
	Engine     Engine
	Config     api.Config
	Host       api.HostConfig
	Networking network.NetworkingConfig
	// Networks says how far each network of the container leads, by name, where that is known.
	Networks map[string]controls.Reach
	// UserKnown says that Config.User has the image's own user in it, as it has once an engine made
	// the container. Otherwise an empty one is unknown, and not root.
	UserKnown bool
	// Remapped says whether the engine gives containers a user namespace unasked, as a rootless one
	// does. Where it is nil, Docker is taken not to, and Podman's answer is unknown.
	Remapped *bool

	// Origin is where the definition as a whole stands. Places has its parts, by the names of the fields
	// of Config and Host ("User", "CapAdd"), and with the index for one of a list ("Binds/2", "Mounts/0")
	// or the key for one of a map ("Tmpfs//run", "PortBindings/80/tcp").
	Origin controls.Origin
	Places map[string]controls.Origin
	// Gaps are what the source left open, beyond what Controls finds for itself.
	Gaps []controls.Gap

	// podmansWord marks one from Podman's inspect, which may leave out masks and the IPC mode.
	podmansWord bool
	// volumeDrivers has the driver of each volume that an engine mounted, by the path inside.
	volumeDrivers map[string]string
}

// Place notes where a part of the definition stands.
func (d *Definition) Place(part string, origin controls.Origin) {
	if d.Places == nil {
		d.Places = map[string]controls.Origin{}
	}
	d.Places[part] = origin
}

// NoteUnknown notes something unseen that bears on some sections.
func (d *Definition) NoteUnknown(origin controls.Origin, why string, sections ...controls.Section) {
	for _, section := range sections {
		d.Gaps = append(d.Gaps, controls.Gap{Origin: origin, Section: section, Why: why})
	}
}

// at returns the place of the first of the parts that has one, itself or through its field.
func (d *Definition) at(parts ...string) controls.Origin {
	for _, part := range parts {
		field, _, _ := strings.Cut(part, "/")
		for _, key := range []string{part, field} {
			if origin, found := d.Places[key]; found {
				return origin
			}
		}
	}
	return d.Origin
}

// AllSections returns the sections that a definition settles, for something unseen that may bear on any.
func AllSections() []controls.Section {
	return []controls.Section{
		controls.KernelSection, controls.IdentitySection, controls.CapabilitiesSection, controls.EscalationSection,
		controls.NamespacesSection, controls.SyscallsSection, controls.LimitsSection, controls.MountsSection,
		controls.DevicesSection, controls.KernelFilesSection, controls.EnvironmentSection, controls.NetworkSection,
		controls.PortsSection,
	}
}
