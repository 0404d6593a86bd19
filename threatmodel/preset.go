package threatmodel

import (
	"fmt"
	"slices"
)

// currentVersion is the newest version of the file format that this package reads.
const currentVersion = 1

// Presets lists the presets, each stricter than the one before.
func Presets() []Preset { return []Preset{CodingAgent, Evaluation, MultiTenant} }

// Threats lists the threats in the order in which reports show them.
func Threats() []Threat {
	return []Threat{
		GeneratedCode, ShellAccess, PackageInstall, CodeExecution, CompromisedTool,
		CrossTenant, HostEscape, ControlPlane, InternalServices,
	}
}

// Builtin returns the model of a file that only extends p. The caller may change it.
func Builtin(p Preset) (*Model, error) {
	if !slices.Contains(Presets(), p) {
		return nil, fmt.Errorf("unknown preset %s; %s", quote(string(p)), suggest(string(p), Presets()))
	}
	return preset(p), nil
}

func preset(p Preset) *Model {
	m := &Model{
		Version:   currentVersion,
		Extends:   p,
		Threats:   map[Threat]bool{},
		Assumed:   Threats(),
		Workspace: ".",
		Require: Requirements{
			Isolation:    AnyIsolation,
			NonRoot:      true,
			ReadOnlyRoot: true,
			Capabilities: []string{},
			NoNewPrivs:   true,
		},
	}
	for _, t := range Threats() {
		m.Threats[t] = t != CrossTenant || p == MultiTenant
	}
	if p != CodingAgent {
		m.Require.Isolation = Namespaces
		m.Require.SyscallFilter = true
		m.Require.ResourceLimits = true
		m.Require.PinnedImage = true
	}
	if p == MultiTenant {
		m.Require.Isolation = UserSpaceKernel
	}
	return m
}
