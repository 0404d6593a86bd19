package container

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	api "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"

	"github.com/sandcheck/sandcheck/controls"
)

// Surroundings are what an engine's client takes from where it runs. Each may be left out.
type Surroundings struct {
	// Folder is where relative host paths start.
	Folder string
	// Variable looks up the environment, for -e NAME.
	Variable func(name string) (value string, set bool)
	// Place says where an argument stands.
	Place func(index int) controls.Origin
	// Unsettled says why an argument's text is not known, or returns "". Such a flag makes a Gap.
	Unsettled func(index int) (why string)
}

func (s Surroundings) about(index int, otherwise controls.Origin) (origin controls.Origin, unsettled string) {
	origin = otherwise
	if s.Place != nil {
		origin = s.Place(index)
	}
	if s.Unsettled != nil {
		unsettled = s.Unsettled(index)
	}
	return origin, unsettled
}

// Run is a run command. Its Definition has what bears on the controls, and is not enough to make the container.
type Run struct {
	Definition Definition
	Image      string
	Command    []string
	Flags      []Flag
}

// ParseRun reads the arguments after `docker run` or `podman run`.
func ParseRun(engine Engine, arguments []string, surroundings Surroundings) (Run, error) {
	flags, next, err := scan(arguments, 0, true)
	if err != nil {
		return Run{}, err
	}
	if next == len(arguments) {
		return Run{}, fmt.Errorf("read the %s run command: it names no image; put one after the flags", engine)
	}
	run := Run{Definition: Definition{Engine: engine}, Image: arguments[next], Command: arguments[next+1:], Flags: flags}
	d := &run.Definition
	d.Origin = controls.Origin{Seen: controls.ByEngine, Whose: controls.OfWorkload}
	d.Config.Image, d.Config.Cmd = run.Image, run.Command
	if last(flags, "rootfs") == "true" {
		folder, options, _ := strings.Cut(run.Image, ":")
		d.Config.Image = ""
		d.Host.Binds = []string{hostPath(surroundings.Folder, folder) + ":/:" + options}
	}
	return run, d.applyAll(flags, surroundings)
}

// Apply adds flags, with no image after them, to the definition. Its errors are of type *ArgumentError.
func (d *Definition) Apply(arguments []string, surroundings Surroundings) error {
	var flags []Flag
	for start := 0; start < len(arguments); {
		more, next, err := scan(arguments, start, false)
		if err != nil {
			return err
		}
		if flags, start = append(flags, more...), next+1; next < len(arguments) {
			origin, unsettled := surroundings.about(next, d.Origin)
			if unsettled == "" {
				return &ArgumentError{next, errors.New("read the flags: this argument is neither a flag nor a flag's value")}
			}
			d.NoteUnknown(origin, unsettled, AllSections()...)
		}
	}
	return d.applyAll(flags, surroundings)
}

func (d *Definition) applyAll(flags []Flag, surroundings Surroundings) error {
	for _, flag := range flags {
		origin, unsettled := surroundings.about(flag.Index+flag.Count-1, d.Origin)
		if unsettled != "" {
			d.NoteUnknown(origin, unsettled, sectionsOf(flag)...)
			// These two have a way to be unknown, which is truer than their defaults.
			if flag.Name != "user" && flag.Name != "network" {
				continue
			}
		}
		for _, flag.Value = range d.values(flag) {
			part, err := d.apply(flag, origin, surroundings)
			if err != nil {
				return &ArgumentError{flag.Index, fmt.Errorf("read --%s: %w", flag.Name, err)}
			}
			if field, _, _ := strings.Cut(part, "/"); field != "" {
				d.Place(field, origin)
				d.Place(part, origin)
			}
		}
	}
	if d.Engine == Podman && d.Host.ReadonlyRootfs && last(flags, "read-only-tmpfs") != "false" {
		for _, folder := range []string{"/run", "/tmp", "/var/tmp"} {
			if _, taken := d.Host.Tmpfs[folder]; !taken {
				d.addTmpfs(folder)
			}
		}
	}
	return nil
}

// values splits the lists that Podman lets one flag hold.
func (d *Definition) values(flag Flag) []string {
	if d.Engine == Podman && listed(" cap-add cap-drop device publish ulimit ", flag.Name) {
		return strings.Split(flag.Value, ",")
	}
	return []string{flag.Value}
}

// add appends to one of the definition's lists, and returns the new part's name.
func add[T any](list *[]T, field string, value T) string {
	*list = append(*list, value)
	return field + "/" + strconv.Itoa(len(*list)-1)
}

// apply returns the name of the part that the flag set, if any.
func (d *Definition) apply(flag Flag, origin controls.Origin, surroundings Surroundings) (part string, err error) {
	host, value := &d.Host, flag.Value
	switch flag.Name {
	case "user":
		d.Config.User, part = value, "User"
	case "privileged":
		host.Privileged, part = value == "true", "Privileged"
	case "read-only":
		host.ReadonlyRootfs, part = value == "true", "ReadonlyRootfs"
	case "publish-all":
		host.PublishAllPorts, part = value == "true", "PublishAllPorts"
	case "runtime":
		host.Runtime, part = value, "Runtime"
	case "pid":
		host.PidMode, part = api.PidMode(value), "PidMode"
	case "ipc":
		host.IpcMode, part = api.IpcMode(value), "IpcMode"
	case "uts":
		host.UTSMode, part = api.UTSMode(value), "UTSMode"
	case "cgroupns":
		host.CgroupnsMode, part = api.CgroupnsMode(value), "CgroupnsMode"
	case "userns":
		host.UsernsMode, part = api.UsernsMode(value), "UsernsMode"
	case "uidmap", "subuidname":
		host.UsernsMode, part = "private", "UsernsMode"
	case "cap-add":
		part = add(&host.CapAdd, "CapAdd", value)
	case "cap-drop":
		part = add(&host.CapDrop, "CapDrop", value)
	case "security-opt":
		part = add(&host.SecurityOpt, "SecurityOpt", value)
	case "volumes-from":
		part = add(&host.VolumesFrom, "VolumesFrom", value)
	case "volume-driver":
		host.VolumeDriver = value
	case "device-cgroup-rule":
		part = add(&host.DeviceCgroupRules, "DeviceCgroupRules", value)
	case "gpus":
		part = add(&host.DeviceRequests, "DeviceRequests", api.DeviceRequest{Capabilities: [][]string{{"gpu"}}})
	case "device":
		part = add(&host.Devices, "Devices", parseDevice(value))
	case "network":
		return "NetworkMode", d.addNetwork(value)
	case "publish":
		return "PortBindings", d.Publish(value, origin)
	case "tmpfs":
		part = d.addTmpfs(value)
	case "volume":
		return d.addVolume(value, surroundings.Folder)
	case "mount":
		parsed, err := parseMount(value, surroundings.Folder)
		return add(&host.Mounts, "Mounts", parsed), err
	case "use-api-socket":
		if value == "true" {
			const socket = "/var/run/docker.sock"
			part = add(&host.Mounts, "Mounts", mount.Mount{Type: mount.TypeBind, Source: socket, Target: socket})
		}
	case "env":
		part = d.addVariable(value, origin, surroundings)
	default:
		d.noteUnknownFlag(flag, origin)
		return d.applyLimit(flag.Name, value)
	}
	return part, nil
}

// noteUnknownFlag notes the flags whose effect lies outside the command.
func (d *Definition) noteUnknownFlag(flag Flag, origin controls.Origin) {
	switch {
	case flag.Unknown:
		d.NoteUnknown(origin, fmt.Sprintf("the flag --%s is unknown", flag.Name), AllSections()...)
	case listed(" module hooks-dir runtime-flag ", flag.Name):
		d.NoteUnknown(origin, fmt.Sprintf("--%s can change any setting", flag.Name), AllSections()...)
	case flag.Name == "env-file":
		d.NoteUnknown(origin, fmt.Sprintf("the variables in %s are not read", flag.Value), controls.EnvironmentSection)
	case flag.Name == "env-host" && flag.Value == "true":
		d.NoteUnknown(origin, "--env-host passes on every variable of the host", controls.EnvironmentSection)
	case flag.Name == "seccomp-policy" && flag.Value == "image":
		d.NoteUnknown(origin, "its seccomp profile is its image's, and may allow any call", controls.SyscallsSection)
	case flag.Name == "secret":
		d.NoteUnknown(origin, "--secret adds a file or a variable", controls.EnvironmentSection, controls.MountsSection)
	case flag.Name == "cgroup-parent", flag.Name == "cgroup-conf", flag.Name == "cgroups" && flag.Value == "disabled":
		d.NoteUnknown(origin, fmt.Sprintf("--%s can change the limits", flag.Name), controls.LimitsSection)
	case flag.Name == "pod", flag.Name == "pod-id-file":
		const pod = "container:its pod"
		d.Host.NetworkMode, d.Host.IpcMode, d.Host.UTSMode = pod, pod, pod
		d.NoteUnknown(origin, "its pod has settings of its own", controls.IdentitySection, controls.LimitsSection, controls.MountsSection, controls.DevicesSection)
	}
}

func (d *Definition) applyLimit(name, value string) (part string, err error) {
	host := &d.Host
	switch name {
	case "memory":
		host.Memory, err = units.RAMInBytes(value)
		part = "Memory"
	case "cpus":
		var cpus float64
		cpus, err = strconv.ParseFloat(value, 64)
		host.NanoCPUs, part = int64(math.Round(cpus*1e9)), "NanoCPUs"
	case "cpu-quota":
		host.CPUQuota, err = strconv.ParseInt(value, 0, 64)
		part = "CPUQuota"
	case "cpu-period":
		host.CPUPeriod, err = strconv.ParseInt(value, 0, 64)
	case "cpuset-cpus":
		host.CpusetCpus, part = value, "CpusetCpus"
	case "pids-limit":
		host.PidsLimit, part = new(int64), "PidsLimit"
		*host.PidsLimit, err = strconv.ParseInt(value, 0, 64)
	case "ulimit":
		// The others bound nothing that is judged, and Podman has more spellings of them than the library.
		if resource, amounts, _ := strings.Cut(value, "="); rlimitResource(rlimitName(resource)) != "" {
			var limit *api.Ulimit
			if limit, err = units.ParseUlimit("nproc=" + amounts); err == nil {
				limit.Name = resource
				part = add(&host.Ulimits, "Ulimits", limit)
			}
		}
	}
	if err != nil {
		return "", fmt.Errorf("%q is not an amount", value)
	}
	return part, nil
}

func (d *Definition) addVariable(variable string, origin controls.Origin, surroundings Surroundings) string {
	if !strings.Contains(variable, "=") {
		value, set := "", false
		if surroundings.Variable != nil {
			value, set = surroundings.Variable(variable)
		}
		if !set {
			d.NoteUnknown(origin, variable+" is passed on from the host, and is not set here", controls.EnvironmentSection)
			return ""
		}
		variable += "=" + value
	}
	return add(&d.Config.Env, "Env", variable)
}

func (d *Definition) addNetwork(value string) error {
	names := []string{value}
	if name, _, _ := strings.Cut(value, ":"); strings.Contains(name, "=") {
		names[0] = ""
		for option := range strings.SplitSeq(value, ",") {
			if name, found := strings.CutPrefix(option, "name="); found {
				names[0] = name
			}
		}
		if names[0] == "" {
			return errors.New("it has options but no name; add name=NETWORK")
		}
	} else if d.Engine == Podman && name != "container" && name != "ns" {
		names = strings.Split(name, ",")
	}
	for _, name := range names {
		d.Host.NetworkMode = cmp.Or(d.Host.NetworkMode, api.NetworkMode(name))
		if d.Networking.EndpointsConfig == nil {
			d.Networking.EndpointsConfig = map[string]*network.EndpointSettings{}
		}
		d.Networking.EndpointsConfig[name] = &network.EndpointSettings{}
	}
	return nil
}
