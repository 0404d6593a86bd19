// Package controls describes the restrictions of one sandbox, whatever the description was made
// from: a live process, an engine's API or a configuration file.
//
// Every section is a pointer, and nil means "not known". Unknown is never a restriction.
package controls

import (
	"reflect"
	"strings"
)

// Controls is all that is known about one sandbox's restrictions.
type Controls struct {
	Kernel       *Kernel       `json:"kernel,omitempty"`
	Identity     *Identity     `json:"identity,omitempty"`
	Capabilities *Capabilities `json:"capabilities,omitempty"`
	Escalation   *Escalation   `json:"escalation,omitempty"`
	Namespaces   *Namespaces   `json:"namespaces,omitempty"`
	Syscalls     *Syscalls     `json:"syscalls,omitempty"`
	Modules      *Modules      `json:"modules,omitempty"`
	Limits       *Limits       `json:"limits,omitempty"`
	Mounts       *Mounts       `json:"mounts,omitempty"`
	Devices      *Devices      `json:"devices,omitempty"`
	KernelFiles  *KernelFiles  `json:"kernel_files,omitempty"`
	Descriptors  *Descriptors  `json:"descriptors,omitempty"`
	Environment  *Environment  `json:"environment,omitempty"`
	Secrets      *Secrets      `json:"secrets,omitempty"`
	Network      *Network      `json:"network,omitempty"`
	Firewall     *Firewall     `json:"firewall,omitempty"`
	AllowList    *AllowList    `json:"allow_list,omitempty"`
	Ports        *Ports        `json:"ports,omitempty"`
	Image        *Image        `json:"image,omitempty"`

	// These four are an orchestrator's word. For a live pod they are in Declared alone.
	Orchestration *Orchestration `json:"orchestration,omitempty"`
	Policies      *Policies      `json:"policies,omitempty"`
	Tokens        *Tokens        `json:"tokens,omitempty"`
	Permissions   *Permissions   `json:"permissions,omitempty"`

	// Platform is given anew for each judgement, so no record has it.
	Platform Platform `json:"-"`
	// OnlyDeclared says that all this is a file's or an engine's word, with no run behind it. A record tells that by its kind.
	OnlyDeclared bool `json:"-"`

	// Gaps say why a file, or an engine, leaves some of the above unknown.
	Gaps []Gap `json:"gaps,omitempty"`
	// Declared is what the engine of a live sandbox says that it applied.
	Declared *Controls `json:"declared,omitempty"`
	// Runtime is the host process that runs the workload's own kernel, under gVisor or in a VM.
	Runtime *Controls `json:"runtime,omitempty"`
}

// Origin says where a fact was seen and whose it is.
type Origin struct {
	Seen  Vantage `json:"seen"`
	Whose Owner   `json:"whose"`
	File  string  `json:"file,omitempty"`
	Line  int     `json:"line,omitempty"`
}

// Vantage is the place from which a fact was seen.
type Vantage string

// The vantages.
const (
	Outside Vantage = "outside"
	Inside  Vantage = "inside"
	InFile  Vantage = "file"
	// ByEngine is the word of the engine that runs the sandbox.
	ByEngine Vantage = "engine"
)

// Owner is the party that a fact is about.
type Owner string

// The owners.
const (
	OfWorkload Owner = "workload"
	OfRuntime  Owner = "runtime"
)

// Kernel is the kernel that answers the workload's system calls.
type Kernel struct {
	Origin
	Kind KernelKind `json:"kind"`
	// Name is the user-space kernel or the virtual machine monitor, such as "gVisor" or "QEMU".
	Name    string `json:"name,omitempty"`
	Release string `json:"release"`
}

// KernelKind is how the workload's kernel relates to the machine that sandcheck runs on.
type KernelKind string

// The kinds of kernel.
const (
	HostKernel      KernelKind = "host"
	UserSpaceKernel KernelKind = "user-space"
	GuestKernel     KernelKind = "vm"
	// Elsewhere means that the workload is no process of this run: another machine or a daemon has it.
	Elsewhere KernelKind = "elsewhere"
)

// KernelKind returns the kind of the workload's kernel, or "" when it is not known.
func (c *Controls) KernelKind() KernelKind {
	if c == nil || c.Kernel == nil {
		return ""
	}
	return c.Kernel.Kind
}

// HasOwnKernel reports whether a user-space kernel or a guest stands between workload and host.
func (c *Controls) HasOwnKernel() bool {
	return c.KernelKind() == UserSpaceKernel || c.KernelKind() == GuestKernel
}

// Orchestrated returns the controls that hold an orchestrator's word: those of a manifest themselves,
// or Declared for a live pod. It is nil for a sandbox that is no pod.
func (c *Controls) Orchestrated() *Controls {
	switch {
	case c == nil:
		return nil
	case c.Orchestration != nil:
		return c
	}
	return c.Declared.Orchestrated()
}

// Secrets names the variables whose values are or contain a secret, by name or by shape. Values are never kept.
type Secrets struct {
	Origin
	// Variables are the workload's own.
	Variables []string `json:"variables,omitempty"`
	// InProcesses are those that it can read from the environments of other processes.
	InProcesses []string `json:"in_processes,omitempty"`
}

// Image is the file system image that the sandbox starts from.
type Image struct {
	Origin
	// Name is the reference as the user wrote it. It is empty for an image that is built on the spot.
	Name string `json:"name,omitempty"`
}

// Gap is something that a description cannot tell, such as the user of an image or an unset variable.
// It may hide a restriction as well as a hole.
type Gap struct {
	Origin
	// Section is the JSON name of the section of Controls that it bears on.
	Section Section `json:"section"`
	Why     string  `json:"why"`
}

// Section names a section of Controls.
type Section string

// The sections that can have a gap.
const (
	KernelSection       Section = "kernel"
	IdentitySection     Section = "identity"
	CapabilitiesSection Section = "capabilities"
	EscalationSection   Section = "escalation"
	NamespacesSection   Section = "namespaces"
	SyscallsSection     Section = "syscalls"
	ModulesSection      Section = "modules"
	LimitsSection       Section = "limits"
	MountsSection       Section = "mounts"
	DevicesSection      Section = "devices"
	KernelFilesSection  Section = "kernel_files"
	EnvironmentSection  Section = "environment"
	NetworkSection      Section = "network"
	FirewallSection     Section = "firewall"
	AllowListSection    Section = "allow_list"
	PortsSection        Section = "ports"
	ImageSection        Section = "image"
	PoliciesSection     Section = "policies"
	TokensSection       Section = "tokens"
	PermissionsSection  Section = "permissions"
)

// field returns a section's pointer. It is of another kind for a name that is no section's.
func (c *Controls) field(section Section) reflect.Value {
	name := strings.ReplaceAll(string(section), "_", "")
	return reflect.ValueOf(c).Elem().FieldByNameFunc(func(field string) bool { return strings.EqualFold(field, name) })
}

// OriginOf returns where a section comes from, and whether it is known.
func (c *Controls) OriginOf(section Section) (Origin, bool) {
	if field := c.field(section); field.Kind() == reflect.Pointer && !field.IsNil() {
		if origin := field.Elem().FieldByName("Origin"); origin.IsValid() {
			return reflect.TypeAssert[Origin](origin)
		}
	}
	return Origin{}, false
}

// Forget makes a section unknown.
func (c *Controls) Forget(section Section) {
	if field := c.field(section); field.Kind() == reflect.Pointer {
		field.SetZero()
	}
}

// Software is one program that the sandbox rests on.
type Software struct {
	// Name is the upstream project in lower case: "linux", "bubblewrap", "runc", "srt".
	Name string `json:"name"`
	// Version is empty when the program was seen but did not tell its version.
	Version string `json:"version,omitempty"`
	// Distribution is set for a distribution's build, which may carry fixes that Version does not show.
	Distribution *Distribution `json:"distribution,omitempty"`
}

// Distribution names a distribution's package in the terms of OSV.
type Distribution struct {
	Ecosystem string `json:"ecosystem,omitempty"` // such as "Debian:12"
	Package   string `json:"package,omitempty"`   // the source package
	Version   string `json:"version,omitempty"`
}
