package container

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/report/secret"
)

// Controls returns what the definition declares, with its engine's defaults.
//
// Three things depend on the host or the image and are not settled: the group where none is named
// (HostGID is nil), a namespace that is neither Private nor Shared, and which of all capabilities the
// engine itself has to give.
func (d Definition) Controls() *controls.Controls {
	d.Gaps = slices.Clone(d.Gaps)
	c := &controls.Controls{
		Kernel: d.kernel(), Identity: d.identity(), Namespaces: d.namespaces(), Syscalls: d.syscalls(),
		Mounts: d.mounts(), Environment: d.environment(), Secrets: d.secrets(), Network: d.network(),
	}
	c.Capabilities = d.capabilities(c.Identity)
	c.Limits = d.limits(c.Identity, c.Capabilities)
	c.Devices = d.devices(c.Mounts)
	c.KernelFiles = d.kernelFiles(c.Identity, c.Mounts)
	c.Ports = d.ports(c.Network)
	noNewPrivileges, _ := strconv.ParseBool(d.securityOption("no-new-privileges"))
	c.Escalation = &controls.Escalation{Origin: d.securityPlace("no-new-privileges"), NoNewPrivs: noNewPrivileges}
	if profile := d.securityOption("apparmor"); profile != "" {
		c.Modules = &controls.Modules{Origin: d.securityPlace("apparmor"), AppArmor: profile}
	}
	if _, placed := d.Places["Image"]; placed || d.Config.Image != "" {
		c.Image = &controls.Image{Origin: d.at("Image"), Name: d.Config.Image}
	}
	c.Gaps = d.Gaps
	return c
}

// SplitSecurityOption takes apart an entry of SecurityOpt. A key alone is set to true.
func SplitSecurityOption(option string) (key, value string) {
	if end := strings.IndexAny(option, "=:"); end >= 0 {
		return option[:end], option[end+1:]
	}
	return option, "true"
}

func (d *Definition) securityOptions(name string) (values []string) {
	for _, option := range d.Host.SecurityOpt {
		if key, value := SplitSecurityOption(option); key == name {
			values = append(values, value)
		}
	}
	return values
}

// securityOption returns the last value of an option, which is the one that counts.
func (d *Definition) securityOption(name string) string {
	if values := d.securityOptions(name); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (d *Definition) hasWritableCgroups() bool {
	writable, _ := strconv.ParseBool(d.securityOption("writable-cgroups"))
	return writable
}

func (d *Definition) securityPlace(name string) controls.Origin {
	for i, option := range slices.Backward(d.Host.SecurityOpt) {
		if key, _ := SplitSecurityOption(option); key == name {
			return d.at("SecurityOpt/" + strconv.Itoa(i))
		}
	}
	return d.Origin
}

func (d *Definition) kernel() *controls.Kernel {
	kernel := &controls.Kernel{Origin: d.at("Runtime"), Kind: controls.HostKernel}
	runtime := strings.ToLower(path.Base(d.Host.Runtime))
	named := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(runtime, name) })
	}
	switch {
	case named("runsc", "gvisor"):
		kernel.Kind, kernel.Name = controls.UserSpaceKernel, "gVisor"
	case named("kata", "firecracker", "krun", "crun-vm"):
		kernel.Kind, kernel.Name = controls.GuestKernel, runtime
	case d.Host.Runtime != "" && runtime != "oci" && !named("runc", "crun", "youki", "nvidia"):
		d.NoteUnknown(kernel.Origin, fmt.Sprintf("the runtime %s is unknown", d.Host.Runtime), controls.KernelSection)
	}
	return kernel
}

func parseID(name string) (id uint32, known bool) {
	number, err := strconv.ParseUint(name, 10, 32)
	if err != nil {
		return 0, name == "root"
	}
	return uint32(number), true
}

func (d *Definition) identity() *controls.Identity {
	origin := d.at("User")
	user, group, _ := strings.Cut(d.Config.User, ":")
	if user == "" && d.UserKnown {
		user = "root"
	}
	uid, known := parseID(user)
	if !known {
		why := "its user is set by the image"
		if user != "" {
			why = fmt.Sprintf("the number of the user %s is set by the image", user)
		}
		d.NoteUnknown(origin, why, controls.IdentitySection)
		return nil
	}
	gid, groupKnown := parseID(group)
	identity := &controls.Identity{Origin: origin, UID: uid, GID: gid}
	if d.sharesUserNamespace() {
		if identity.HostUID = &uid; groupKnown {
			identity.HostGID = &gid
		}
	}
	return identity
}

func (d *Definition) hasUserNamespace() bool {
	mode := string(d.Host.UsernsMode)
	if _, joins := joined(mode); joins {
		return false
	}
	// Rootless Podman's "host" is the namespace of its user's other containers.
	return mode != "" && mode != "host" || d.Remapped != nil && *d.Remapped && (mode == "" || d.Engine == Podman) || d.Host.Runtime == "sysbox-runc"
}

func (d *Definition) sharesUserNamespace() bool {
	_, joins := joined(string(d.Host.UsernsMode))
	return !joins && !d.hasUserNamespace() && (d.Engine != Podman || d.Remapped != nil)
}

func (d *Definition) namespaces() *controls.Namespaces {
	n := &controls.Namespaces{Origin: d.Origin, Private: []controls.Namespace{controls.MountNamespace}}
	if d.hasUserNamespace() {
		n.Private = append(n.Private, controls.UserNamespace)
	} else if d.sharesUserNamespace() {
		n.Shared = append(n.Shared, controls.UserNamespace)
	}
	for _, namespace := range slices.Backward([]struct {
		kind        controls.Namespace
		field, mode string
	}{
		{controls.PIDNamespace, "PidMode", string(d.Host.PidMode)},
		{controls.NetworkNamespace, "NetworkMode", string(d.Host.NetworkMode)},
		{controls.IPCNamespace, "IpcMode", string(d.Host.IpcMode)},
		{controls.UTSNamespace, "UTSMode", string(d.Host.UTSMode)},
		{controls.CgroupNamespace, "CgroupnsMode", string(d.Host.CgroupnsMode)},
	}) {
		other, joins := joined(namespace.mode)
		switch {
		case joins:
			d.NoteUnknown(d.at(namespace.field), fmt.Sprintf("it has the %s namespace of %s, which may be the host's", namespace.kind, other), controls.NamespacesSection)
		case namespace.mode == "host":
			n.Origin, n.Shared = d.at(namespace.field), append(n.Shared, namespace.kind)
		case namespace.mode == "shareable" && d.podmansWord:
			d.NoteUnknown(d.at(namespace.field), "older Podman calls the host's IPC namespace shareable too", controls.NamespacesSection)
		case namespace.kind == controls.CgroupNamespace && namespace.mode == "":
			// The default goes by the host's version of cgroups.
		default:
			n.Private = append(n.Private, namespace.kind)
		}
	}
	slices.Sort(n.Private)
	slices.Sort(n.Shared)
	return n
}

func (d *Definition) syscalls() *controls.Syscalls {
	origin, profile := d.securityPlace("seccomp"), d.securityOption("seccomp")
	switch {
	case profile == "unconfined":
		return &controls.Syscalls{Origin: origin}
	case d.Host.Privileged && profile == "":
		return &controls.Syscalls{Origin: d.at("Privileged")}
	case d.Host.Privileged:
		d.NoteUnknown(origin, "whether a privileged container gets its seccomp profile goes by the engine's version", controls.SyscallsSection)
		return nil
	case profile != "" && profile != "builtin":
		d.NoteUnknown(origin, "its seccomp profile is its own, and may allow any call", controls.SyscallsSection)
	}
	return &controls.Syscalls{Origin: origin, Filters: 1}
}

func (d *Definition) variables() map[string]string {
	values := map[string]string{}
	for _, variable := range d.Config.Env {
		name, value, _ := strings.Cut(variable, "=")
		if values[name] = value; value == "" {
			delete(values, name)
		}
	}
	return values
}

func (d *Definition) environment() *controls.Environment {
	return &controls.Environment{Origin: d.at("Env"), Names: slices.Sorted(maps.Keys(d.variables()))}
}

func (d *Definition) secrets() *controls.Secrets {
	values := d.variables()
	maps.DeleteFunc(values, func(name, value string) bool { return !secret.Holds(name, value) })
	return &controls.Secrets{Origin: d.at("Env"), Variables: slices.Sorted(maps.Keys(values))}
}

// Values returns the values of the variables, which must not reach a record. Unless its name looks
// secret it spares one that a report has cause to show for itself: a plain word, as in Podman's
// container=podman, the host name or a mounted path.
func (d Definition) Values() []string {
	d.Gaps = nil
	var values []string
	mounts := d.mounts().List
	for _, variable := range d.Config.Env {
		name, value, _ := strings.Cut(variable, "=")
		plain := name == "HOSTNAME" || strings.TrimFunc(value, unicode.IsLower) == "" || slices.ContainsFunc(mounts, func(m controls.Mount) bool {
			return controls.Within(m.Path, value) || controls.Within(m.Source, value)
		})
		if value != "" && (!plain || secret.Named(name)) {
			values = append(values, value)
		}
	}
	return values
}
