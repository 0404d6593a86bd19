package container

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"

	"github.com/sandcheck/sandcheck/controls"
)

// FromInspect returns the definition of a container that an engine made, as it took effect. It is for
// judging: make a copy from the response itself. The response does not tell Networks and Remapped, so
// whoever can ask the engine sets them.
func FromInspect(engine Engine, response api.InspectResponse) Definition {
	return FromInspectAt(engine, response, func(string) controls.Origin {
		return controls.Origin{Seen: controls.ByEngine, Whose: controls.OfWorkload}
	})
}

// FromInspectAt also asks where each part stands, by its JSON pointer in the response.
func FromInspectAt(engine Engine, response api.InspectResponse, at func(pointer string) controls.Origin) Definition {
	d := Definition{Engine: engine, Origin: at("")}
	if response.Config != nil {
		d.Config, d.UserKnown = *response.Config, true
	}
	if response.HostConfig != nil {
		d.Host = *response.HostConfig
	}
	for field := range strings.FieldsSeq("User Image Env") {
		d.Place(field, at("/Config/"+field))
	}
	for field := range strings.FieldsSeq("Privileged ReadonlyRootfs CapAdd SecurityOpt Runtime PidMode IpcMode UTSMode NetworkMode" +
		" CgroupnsMode Memory Ulimits Devices DeviceCgroupRules PortBindings PublishAllPorts Binds Mounts Tmpfs MaskedPaths") {
		d.Place(field, at("/HostConfig/"+field))
	}
	if settings := response.NetworkSettings; settings != nil {
		d.Networking.EndpointsConfig = settings.Networks
		d.takePorts(settings.Ports)
	}
	d.takeMounts(response.Mounts, at)
	if response.AppArmorProfile != "" {
		d.Host.SecurityOpt = slices.Clip(d.Host.SecurityOpt)
		d.Place(add(&d.Host.SecurityOpt, "SecurityOpt", "apparmor="+response.AppArmorProfile), at("/AppArmorProfile"))
	}
	if engine == Podman {
		d.restateCapabilities()
		d.podmansWord = true
	}
	return d
}

// Recall takes what Podman may misreport from the whole command that made the container, if that is
// a run or create command.
func (d *Definition) Recall(command []string, origin controls.Origin) {
	verb := slices.IndexFunc(command, func(word string) bool { return word == "run" || word == "create" })
	if !d.podmansWord || verb < 0 {
		return
	}
	run, err := ParseRun(Podman, command[verb+1:], Surroundings{})
	if err != nil {
		return
	}
	d.podmansWord = false
	if mode := run.Definition.Host.IpcMode; mode != "" {
		d.Host.IpcMode = mode
		d.Place("IpcMode", origin)
	}
	for _, flag := range run.Flags {
		if flag.Name == "seccomp-policy" {
			d.noteUnknownFlag(flag, origin)
		}
	}
	for _, bind := range run.Definition.Host.Binds {
		// Podman reports an overlay only once it is mounted, and then by a folder of its own.
		if source, target, options := splitBind(bind); slices.Contains(options, "O") {
			d.NoteUnknown(origin, "the overlay at "+target+" shows "+source, controls.MountsSection)
		}
	}
	d.Host.SecurityOpt = slices.Clip(d.Host.SecurityOpt)
	for _, option := range run.Definition.Host.SecurityOpt {
		if key, _ := SplitSecurityOption(option); key == "unmask" || key == "systempaths" {
			d.Place(add(&d.Host.SecurityOpt, "SecurityOpt", option), origin)
		}
	}
}

// takePorts prefers the addresses that were bound, as an engine can have a default of its own.
func (d *Definition) takePorts(bound network.PortMap) {
	bound = maps.Clone(bound)
	maps.DeleteFunc(bound, func(_ network.Port, bindings []network.PortBinding) bool { return len(bindings) == 0 })
	if len(bound) > 0 {
		d.Host.PortBindings, d.Host.PublishAllPorts = bound, false
	}
}

// takeMounts adds the mounts that were made without being asked for: the image's and other containers'.
func (d *Definition) takeMounts(points []api.MountPoint, at func(string) controls.Origin) {
	for i := range d.Host.Binds {
		d.Place("Binds/"+strconv.Itoa(i), at("/HostConfig/Binds/"+strconv.Itoa(i)))
	}
	for i := range d.Host.Mounts {
		d.Place("Mounts/"+strconv.Itoa(i), at("/HostConfig/Mounts/"+strconv.Itoa(i)))
	}
	if len(points) > 0 {
		d.Config.Volumes = nil
		// Podman lists another container's volumes, and leaves out its binds.
		if d.Engine != Podman {
			d.Host.VolumesFrom = nil
		}
	}
	d.volumeDrivers = map[string]string{}
	asked := map[string]bool{}
	for _, m := range d.Controls().Mounts.List {
		asked[m.Path] = true
	}
	d.Host.Mounts = slices.Clip(d.Host.Mounts)
	for i, point := range points {
		d.volumeDrivers[path.Clean(point.Destination)] = point.Driver
		if asked[path.Clean(point.Destination)] {
			continue
		}
		m := mount.Mount{Type: point.Type, Source: point.Source, Target: point.Destination, ReadOnly: !point.RW}
		if point.Name != "" {
			m.Type, m.Source = mount.TypeVolume, point.Name
			m.VolumeOptions = &mount.VolumeOptions{DriverConfig: &mount.Driver{Name: point.Driver}}
		} else if m.Type == "" {
			m.Type = mount.TypeBind
		}
		d.Place(add(&d.Host.Mounts, "Mounts", m), at("/Mounts/"+strconv.Itoa(i)))
	}
}

// restateCapabilities allows for older Podman, which reports the difference from Docker's defaults and
// not from its own. That shows in its dropping one that only Docker has. Where nothing shows it, root
// with no drops is given the larger set, so that no process is blamed for what it was granted.
func (d *Definition) restateCapabilities() {
	user, _, _ := strings.Cut(cmp.Or(d.Config.User, "root"), ":")
	uid, known := parseID(user)
	isRoot := known && uid == 0
	extras := capabilitySet(dockerExtras)
	kept := without(extras, capabilityNames(d.Host.CapDrop))
	addedAll := len(d.Host.CapAdd) > len(capabilitySet(everything))/2
	if len(kept) < len(extras) || addedAll || isRoot && len(d.Host.CapDrop) == 0 {
		d.Host.CapAdd = slices.Clip(d.Host.CapAdd)
		for _, name := range kept {
			d.Host.CapAdd = append(d.Host.CapAdd, string(name))
		}
	}
	if !isRoot && len(without(d.bounding(), capabilityNames(d.Host.CapAdd))) > 0 {
		d.NoteUnknown(d.at("CapAdd"), "Podman does not report which of its default capabilities it handed to the user", controls.CapabilitiesSection)
	}
}
