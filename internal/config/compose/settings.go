package compose

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	api "github.com/moby/moby/api/types/container"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/container"
)

// settings translates the keys that the engine has under another name.
func (d *draft) settings() error {
	spec, config, host := &d.Spec, &d.Definition.Config, &d.Definition.Host
	*config = api.Config{
		Image: spec.Image, User: spec.User, WorkingDir: spec.WorkingDir, Cmd: spec.Command, Entrypoint: spec.Entrypoint,
		Hostname: spec.Hostname, Domainname: spec.DomainName, Labels: spec.Labels, Tty: spec.Tty, OpenStdin: spec.StdinOpen,
		StopSignal: spec.StopSignal, Healthcheck: health(spec.HealthCheck),
	}
	*host = api.HostConfig{
		Annotations: spec.Annotations, CapAdd: spec.CapAdd, CapDrop: spec.CapDrop, GroupAdd: spec.GroupAdd, Init: spec.Init,
		Privileged: spec.Privileged, ReadonlyRootfs: spec.ReadOnly, Runtime: spec.Runtime, Isolation: api.Isolation(spec.Isolation),
		CgroupnsMode: api.CgroupnsMode(spec.Cgroup), IpcMode: api.IpcMode(spec.Ipc), PidMode: api.PidMode(spec.Pid),
		UTSMode: api.UTSMode(spec.Uts), UsernsMode: api.UsernsMode(spec.UserNSMode), Umask: spec.Umask,
		OomScoreAdj: int(spec.OomScoreAdj), ShmSize: int64(spec.ShmSize), StorageOpt: spec.StorageOpt, Sysctls: spec.Sysctls,
	}
	for part, key := range map[string]string{
		"Image": "image", "User": "user", "CapAdd": "cap_add", "CapDrop": "cap_drop", "GroupAdd": "group_add", "Privileged": "privileged",
		"ReadonlyRootfs": "read_only", "Runtime": "runtime", "CgroupnsMode": "cgroup", "IpcMode": "ipc", "PidMode": "pid", "UTSMode": "uts",
		"UsernsMode": "userns_mode", "StorageOpt": "storage_opt", "Sysctls": "sysctls", "SecurityOpt": "security_opt", "Devices": "devices",
		"DeviceCgroupRules": "device_cgroup_rules", "DeviceRequests": "gpus", "Ulimits": "ulimits", "Memory": "mem_limit",
		"MemorySwap": "memswap_limit", "NanoCPUs": "cpus", "CPUQuota": "cpu_quota", "CpusetCpus": "cpuset", "PidsLimit": "pids_limit",
		"NetworkMode": "network_mode", "Networking": "networks", "PortBindings": "ports",
	} {
		d.note(part, key)
	}
	if spec.Image == "" {
		d.note("Image", "build")
	}
	if len(spec.PreStart)+len(spec.PostStart) > 0 {
		hooks := "post_start"
		if len(spec.PreStart) > 0 {
			hooks = "pre_start"
		}
		d.Definition.NoteUnknown(d.placeOf(hooks), "its "+hooks+" commands may set up a firewall", controls.FirewallSection)
	}
	d.devices()
	return d.securityOptions()
}

func health(check *types.HealthCheckConfig) *api.HealthConfig {
	if check == nil {
		return nil
	}
	if check.Disable {
		return &api.HealthConfig{Test: []string{"NONE"}}
	}
	return &api.HealthConfig{Test: check.Test}
}

// securityOptions does what Compose does itself, and the engine does not know.
func (d *draft) securityOptions() error {
	host := &d.Definition.Host
	for _, option := range d.Spec.SecurityOpt {
		origin := d.place(d.at.child("security_opt").entry(option))
		key, value := container.SplitSecurityOption(option)
		switch {
		case key == "systempaths" && value == "unconfined":
			host.MaskedPaths, host.ReadonlyPaths = []string{}, []string{}
			d.Definition.Places["MaskedPaths"], d.Definition.Places["ReadonlyPaths"] = origin, origin
			continue
		case key == "seccomp" && value != "unconfined" && value != "builtin" && d.live:
			var profile bytes.Buffer
			if file, err := d.open(d.main.Resolve(d.main.Folder, value)); err != nil {
				d.Obstacles = append(d.Obstacles, errorAt(origin, "read the seccomp profile: %w", err))
			} else if json.Compact(&profile, file.Text) != nil {
				d.Obstacles = append(d.Obstacles, errorAt(origin, "the seccomp profile is not JSON"))
			}
			option = "seccomp=" + profile.String()
		}
		d.Definition.Places["SecurityOpt/"+strconv.Itoa(len(host.SecurityOpt))] = origin
		host.SecurityOpt = append(host.SecurityOpt, option)
	}
	return nil
}

func (d *draft) devices() {
	host := &d.Definition.Host
	host.DeviceCgroupRules = d.Spec.DeviceCgroupRules
	for _, device := range d.Spec.Devices {
		// A name such as vendor.example/gpu=0 is one of the Container Device Interface.
		if !strings.HasPrefix(device.Source, "/") && strings.Contains(device.Source, "=") {
			host.DeviceRequests = append(host.DeviceRequests, api.DeviceRequest{Driver: "cdi", DeviceIDs: []string{device.Source}})
			continue
		}
		d.Definition.Places["Devices/"+strconv.Itoa(len(host.Devices))] = d.place(d.at.child("devices").entry(device.Target))
		host.Devices = append(host.Devices, api.DeviceMapping{PathOnHost: device.Source, PathInContainer: device.Target, CgroupPermissions: cmp.Or(device.Permissions, "rwm")})
	}
	request := func(r types.DeviceRequest, capabilities ...string) {
		if r.Count == 0 && len(r.IDs) == 0 {
			r.Count = -1
		}
		host.DeviceRequests = append(host.DeviceRequests, api.DeviceRequest{
			Driver: r.Driver, Count: int(r.Count), DeviceIDs: r.IDs, Options: r.Options, Capabilities: [][]string{append(capabilities, r.Capabilities...)},
		})
	}
	for _, gpu := range d.Spec.Gpus {
		request(gpu, "gpu")
	}
	if deploy := d.Spec.Deploy; deploy != nil && deploy.Resources.Reservations != nil {
		for _, device := range deploy.Resources.Reservations.Devices {
			request(device)
			d.Definition.Places["DeviceRequests"] = d.placeOf("deploy", "resources", "reservations", "devices")
		}
	}
}

func (d *draft) limits() error {
	spec, host := &d.Spec, &d.Definition.Host
	resources := cmp.Or(spec.Deploy, &types.DeployConfig{}).Resources
	limits := cmp.Or(resources.Limits, &types.Resource{})
	for part, key := range map[string]string{"Memory": "memory", "NanoCPUs": "cpus", "PidsLimit": "pids"} {
		if origin, found := d.places[d.at.child("deploy/resources/limits/"+key)]; found && resources.Limits != nil {
			d.Definition.Places[part] = origin
		}
	}
	memory, memoryErr := agreed(d, "mem_limit", spec.MemLimit, limits.MemoryBytes)
	cpus, cpusErr := agreed(d, "cpus", spec.CPUS, float32(limits.NanoCPUs))
	pids, pidsErr := agreed(d, "pids_limit", spec.PidsLimit, limits.Pids)
	host.Memory, host.NanoCPUs = int64(memory), int64(cpus*1e9)
	if pids != 0 {
		host.PidsLimit = &pids
	}
	host.MemoryReservation = int64(cmp.Or(cmp.Or(resources.Reservations, &types.Resource{}).MemoryBytes, spec.MemReservation))
	host.MemorySwap, host.CgroupParent, host.CpusetCpus = int64(spec.MemSwapLimit), spec.CgroupParent, spec.CPUSet
	host.CPUPeriod, host.CPUQuota, host.CPUShares = spec.CPUPeriod, spec.CPUQuota, spec.CPUShares
	host.CPURealtimePeriod, host.CPURealtimeRuntime = spec.CPURTPeriod, spec.CPURTRuntime
	if spec.MemSwappiness != 0 {
		host.MemorySwappiness = new(int64(spec.MemSwappiness))
	}
	if spec.OomKillDisable {
		host.OomKillDisable = new(true)
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Ulimits)) {
		limit := spec.Ulimits[name]
		d.Definition.Places["Ulimits/"+strconv.Itoa(len(host.Ulimits))] = d.placeOf("ulimits", name)
		host.Ulimits = append(host.Ulimits, &api.Ulimit{Name: name, Soft: int64(cmp.Or(limit.Single, limit.Soft)), Hard: int64(cmp.Or(limit.Single, limit.Hard))})
	}
	return cmp.Or(memoryErr, cpusErr, pidsErr)
}

func (d *draft) environment() error {
	d.note("Env", "env_file")
	d.note("Env", "environment")
	values := map[string]string{}
	for _, file := range d.Spec.EnvFiles {
		origin := d.place(d.at.child("env_file").entry(file.Path))
		err := d.readVariables(file.Path, file.Format, d.variable, values)
		switch {
		case errors.Is(err, errExpansion):
			return errorAt(origin, "read the env_file: %w", err)
		case errors.Is(err, fs.ErrNotExist):
			d.noteUnknown("environment", unsettled{origin: origin, why: "an env_file is missing", required: bool(file.Required)})
		case err != nil:
			d.noteUnknown("env_file", unsettled{origin: origin, why: fmt.Sprintf("an env_file cannot be read: %v", err)})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		values[name] = d.given(values[name], d.placeOf("env_file"))
	}
	for _, name := range slices.Sorted(maps.Keys(d.Spec.Environment)) {
		if value := d.Spec.Environment[name]; value != nil {
			values[name] = *value
		} else if passed, set := d.variable(name); set {
			values[name] = d.given(passed, d.placeOf("environment", name))
		} else {
			d.noteUnknown("environment", unsettled{origin: d.placeOf("environment", name), why: whyUnset(name)})
			// A name alone takes the variable away from the image's environment too.
			delete(values, name)
			d.Definition.Config.Env = append(d.Definition.Config.Env, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		d.Definition.Config.Env = append(d.Definition.Config.Env, name+"="+values[name])
	}
	return nil
}

// given returns what the definition holds for a value that comes from outside the Compose file.
func (d *draft) given(marked string, origin controls.Origin) string {
	e := unmark(marked)
	if len(e.unset) > 0 {
		d.noteUnknown("environment", unsettled{origin: origin, why: "a value rests on a variable that is not set"})
	}
	if d.live {
		return e.text
	}
	return withhold(e.text)
}
