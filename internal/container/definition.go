// Package container describes a container of Docker or Podman in the terms of their API, whatever it
// was written as: flags, a Compose service or the output of `docker inspect`. It does no I/O.
package container

import (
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

	// Origin is where the definition as a whole stands. Places has its parts, by the names of the fields
	// of Config and Host ("User", "CapAdd"), and with the index for one of a list ("Binds/2", "Mounts/0").
	Origin controls.Origin
	Places map[string]controls.Origin
	// Gaps are what the source left open, beyond what Controls finds for itself.
	Gaps []controls.Gap
}
