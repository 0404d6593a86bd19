package dockerinspect

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/record"
)

// inspected has only the fields that bear on the controls, as engines and versions disagree on the
// types of many others.
type inspected struct {
	Name, Image, AppArmorProfile, HostsPath string
	ImageManifestDescriptor                 struct{ Digest string }
	Config                                  *struct {
		User, Image     string
		Env             []string
		Volumes         map[string]struct{}
		NetworkDisabled bool
		CreateCommand   []string
	}
	HostConfig *struct {
		api.HostConfig
		CgroupMode api.CgroupnsMode
		// These hide the fields of the same names.
		DNS                                      json.RawMessage `json:"Dns"`
		LogConfig, ConsoleSize, Umask, Isolation json.RawMessage
	}
	Mounts          []api.MountPoint
	NetworkSettings struct {
		Ports    network.PortMap
		Networks map[string]struct{}
	}

	// Podman's own.
	OCIRuntime, ImageDigest, StaticDir, Rootfs string
	EffectiveCaps, BoundingCaps                []controls.Capability
}

func (c *inspected) sandbox(at func(pointer string) controls.Origin) manifest.Sandbox {
	engine := container.Docker
	if c.OCIRuntime != "" || c.HostConfig.Runtime == "oci" {
		engine = container.Podman
	}
	d := container.FromInspectAt(engine, c.response(), at)
	d.Remapped = c.remapped()
	if c.OCIRuntime != "" {
		d.Place("Runtime", at("/OCIRuntime"))
	}
	if c.Rootfs != "" {
		d.NoteUnknown(at("/Rootfs"), "its root is the host's folder "+c.Rootfs, controls.MountsSection)
	}
	d.Recall(c.Config.CreateCommand, at("/Config/CreateCommand"))
	declared := d.Controls()
	if c.BoundingCaps != nil {
		held := declared.Capabilities
		held.Bounding, held.Effective, held.Permitted = c.BoundingCaps, c.EffectiveCaps, c.EffectiveCaps
		declared.Gaps = slices.DeleteFunc(declared.Gaps, func(g controls.Gap) bool { return g.Section == controls.CapabilitiesSection })
	}
	return manifest.Sandbox{
		Name: strings.TrimPrefix(c.Name, "/"), Dialect: record.Dialect(engine), Controls: declared,
		Digest: cmp.Or(c.ImageDigest, c.ImageManifestDescriptor.Digest, c.Image), Secrets: d.Values(),
		Assumptions: []string{"The engine has its default seccomp profile, and named volumes are folders of its own."},
	}
}

func (c *inspected) response() api.InspectResponse {
	host := c.HostConfig.HostConfig
	host.CgroupnsMode = cmp.Or(host.CgroupnsMode, c.HostConfig.CgroupMode)
	host.Runtime = cmp.Or(c.OCIRuntime, host.Runtime)
	settings := &api.NetworkSettings{Ports: c.NetworkSettings.Ports, Networks: map[string]*network.EndpointSettings{}}
	for name := range c.NetworkSettings.Networks {
		settings.Networks[name] = &network.EndpointSettings{}
	}
	return api.InspectResponse{
		Config: &api.Config{
			User: c.Config.User, Image: c.Config.Image, Env: c.Config.Env, Volumes: c.Config.Volumes, NetworkDisabled: c.Config.NetworkDisabled,
		},
		HostConfig: &host, NetworkSettings: settings, Mounts: c.Mounts, AppArmorProfile: c.AppArmorProfile,
	}
}

// remapped goes by where the engine keeps its files: in a home folder if it is rootless, and in a
// folder named UID.GID if Docker remaps users.
func (c *inspected) remapped() *bool {
	folder := cmp.Or(c.StaticDir, c.HostsPath)
	byIDs, _ := path.Match("/var/lib/docker/[1-9]*.*/containers/*/hosts", folder)
	switch {
	case byIDs, strings.Contains(folder, "/.local/share/"):
		return new(true)
	case controls.Within(folder, "/var/lib/containers"):
		return new(false)
	}
	return nil
}
