package container

import (
	"cmp"
	"path"
	"slices"
	"strings"

	api "github.com/moby/moby/api/types/container"

	"github.com/sandcheck/sandcheck/controls"
)

// parseDevice reads HOST[:INSIDE][:PERMISSIONS].
func parseDevice(value string) api.DeviceMapping {
	parts := strings.Split(value, ":")
	device := api.DeviceMapping{PathOnHost: parts[0], PathInContainer: parts[0], CgroupPermissions: "rwm"}
	for _, part := range parts[1:] {
		if path.IsAbs(part) {
			device.PathInContainer = part
		} else {
			device.CgroupPermissions = part
		}
	}
	return device
}

// devices lists those beyond the harmless ones that every container has, by their paths on the host.
// A definition has no device numbers, so they stay 0.
func (d *Definition) devices(mounts *controls.Mounts) *controls.Devices {
	devices := &controls.Devices{Origin: d.at("Devices", "DeviceRequests")}
	if d.Host.Privileged {
		devices.Origin, devices.List = d.at("Privileged"), []controls.Device{{Path: "/dev/*", Type: controls.OtherFile, Writable: true}}
		return devices
	}
	for _, device := range d.Host.Devices {
		name, kind := path.Clean(device.PathOnHost), controls.CharDevice
		if listed(" /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx ", name) {
			continue
		}
		if slices.ContainsFunc(strings.Fields("sd vd xvd nvme mmcblk loop dm- md mapper/ disk/"), func(disk string) bool { return strings.HasPrefix(name, "/dev/"+disk) }) {
			kind = controls.BlockDevice
		}
		devices.List = append(devices.List, controls.Device{Path: name, Type: kind, Writable: strings.Contains(cmp.Or(device.CgroupPermissions, "w"), "w")})
	}
	for _, request := range d.Host.DeviceRequests {
		name := "/dev/nvidia*"
		if request.Driver == "cdi" {
			name = strings.Join(request.DeviceIDs, ",")
		}
		devices.List = append(devices.List, controls.Device{Path: name, Type: controls.CharDevice, Writable: true})
	}
	if strings.Contains(d.Host.Runtime, "nvidia") && len(d.Host.DeviceRequests) == 0 {
		d.NoteUnknown(d.at("Runtime"), "its runtime adds the GPUs that NVIDIA_VISIBLE_DEVICES names, which an image may set", controls.DevicesSection)
	}
	if len(d.Host.DeviceCgroupRules) > 0 {
		d.NoteUnknown(d.at("DeviceCgroupRules"), "rules let it open devices by number: "+strings.Join(d.Host.DeviceCgroupRules, ", "), controls.DevicesSection)
	}
	if slices.ContainsFunc(mounts.List, func(m controls.Mount) bool {
		return m.Source == "/" || controls.Within(m.Source, "/dev") && !controls.Within(m.Source, "/dev/shm") && m.Source != "/dev/null"
	}) {
		d.NoteUnknown(mounts.Origin, "a mount shows devices of the host, and only the engine's device rules keep them shut", controls.DevicesSection)
	}
	return devices
}

// kernelFiles lists those that the engine's masks or a mount leave open to root.
func (d *Definition) kernelFiles(user *controls.Identity, mounts *controls.Mounts) *controls.KernelFiles {
	files := &controls.KernelFiles{Origin: d.at("MaskedPaths", "SecurityOpt")}
	if d.Host.Privileged {
		files.Origin = d.at("Privileged")
	} else if d.podmansWord && d.securityOption("unmask") == "" {
		d.NoteUnknown(files.Origin, "older Podman does not report what it unmasked", controls.KernelFilesSection)
	}
	for _, name := range slices.Concat(controls.KernelSwitches(), controls.KernelSecrets()) {
		isSecret := slices.Contains(controls.KernelSecrets(), name)
		if d.leavesOpen(name, isSecret) {
			files.List = append(files.List, controls.KernelFile{Path: name, Readable: true, Writable: !isSecret})
		}
		for _, inside := range mounts.Showing(name) {
			if m, _ := mounts.At(inside); isSecret || !m.ReadOnly {
				files.List = append(files.List, controls.KernelFile{Path: inside, Readable: true, Writable: !isSecret})
			}
		}
	}
	if len(files.List) > 0 && (d.hasUserNamespace() || user != nil && user.UID != 0) {
		files.List = nil
		d.NoteUnknown(files.Origin, "kernel files are unmasked, and only their modes keep its user out", controls.KernelFilesSection)
	}
	return files
}

func (d *Definition) leavesOpen(name string, isSecret bool) bool {
	covers := func(pattern string) bool {
		for above := name; above != "/"; above = path.Dir(above) {
			if matches, _ := path.Match(pattern, above); matches {
				return true
			}
		}
		return false
	}
	unmasked := strings.Split(strings.Join(d.securityOptions("unmask"), ":"), ":")
	switch {
	case d.Host.Privileged:
		return true
	case controls.Within(name, "/sys"):
		// It is mounted read-only, whatever the masks. Both engines can lift that for the cgroups.
		return controls.Within(name, "/sys/fs/cgroup") && (d.hasWritableCgroups() || slices.Contains(unmasked, "ALL") || slices.Contains(unmasked, "/sys/fs/cgroup"))
	case d.securityOption("systempaths") == "unconfined",
		slices.ContainsFunc(unmasked, func(pattern string) bool { return strings.EqualFold(pattern, "all") || covers(pattern) }):
		return true
	case isSecret:
		return d.Host.MaskedPaths != nil && !slices.ContainsFunc(d.Host.MaskedPaths, covers)
	}
	return d.Host.ReadonlyPaths != nil && !slices.ContainsFunc(slices.Concat(d.Host.ReadonlyPaths, d.Host.MaskedPaths), covers)
}
