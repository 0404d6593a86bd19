// Package wrapper describes the sandboxes that agents' own tools put round a command. On Linux, srt,
// Claude Code and Codex all make theirs with bubblewrap, out of the user's own files and identity.
package wrapper

import (
	"fmt"
	"slices"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/config/tree"
	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/record"
)

// Sandbox is a sandbox whose description is being put together.
type Sandbox struct {
	manifest.Sandbox
	Source manifest.Source
}

// Unconfined describes a command that runs with no sandbox, as a line of the file says.
func Unconfined(source manifest.Source, dialect record.Dialect, line int) *Sandbox {
	at := source.At(line)
	s := &Sandbox{Source: source, Sandbox: manifest.Sandbox{Dialect: dialect, Controls: &controls.Controls{
		Kernel:     &controls.Kernel{Origin: at, Kind: controls.HostKernel},
		Escalation: &controls.Escalation{Origin: at},
		Namespaces: namespaces(at),
		Syscalls:   &controls.Syscalls{Origin: at},
		Modules:    &controls.Modules{Origin: at},
		Limits:     &controls.Limits{Origin: at},
		Mounts:     &controls.Mounts{Origin: at, List: []controls.Mount{{Path: "/", Source: "/", Line: line}}},
		Network:    &controls.Network{Origin: at, Reach: controls.SharesHosts},
		Ports:      &controls.Ports{Origin: at},
	}}}
	s.NoteUnknown(line, "it depends on the user who starts the tool",
		controls.IdentitySection, controls.CapabilitiesSection, controls.DevicesSection, controls.KernelFilesSection)
	s.NoteUnknown(line, "commands inherit the environment in which the tool is started", controls.EnvironmentSection)
	s.Assume("the tool is started in the workspace, and not inside a container or another sandbox")
	return s
}

// Confine puts the command into bubblewrap, with a /dev of its own and no capabilities. It has its
// own user, mount and PID namespaces, and those named.
func (s *Sandbox) Confine(line int, more ...controls.Namespace) {
	at, c := s.Source.At(line), s.Controls
	c.Namespaces = namespaces(at, append(more, controls.UserNamespace, controls.MountNamespace, controls.PIDNamespace)...)
	c.Escalation = &controls.Escalation{Origin: at, NoNewPrivs: true}
	c.Capabilities = &controls.Capabilities{Origin: at}
	c.Devices = &controls.Devices{Origin: at}
	s.Settle(controls.CapabilitiesSection, controls.DevicesSection)
	s.Assume("the tool runs on Linux; on macOS and Windows, other means than namespaces enforce its rules")
	s.Assume("the paths that the rules name exist, and are not links")
}

func namespaces(at controls.Origin, private ...controls.Namespace) *controls.Namespaces {
	n := &controls.Namespaces{Origin: at}
	for _, kind := range []controls.Namespace{
		controls.UserNamespace, controls.MountNamespace, controls.PIDNamespace, controls.NetworkNamespace,
		controls.IPCNamespace, controls.UTSNamespace, controls.CgroupNamespace,
	} {
		if slices.Contains(private, kind) {
			n.Private = append(n.Private, kind)
		} else {
			n.Shared = append(n.Shared, kind)
		}
	}
	return n
}

// Filter adds the tool's own system-call filter.
func (s *Sandbox) Filter(line int) {
	s.Controls.Syscalls = &controls.Syscalls{Origin: s.Source.At(line), Filters: 1}
	s.NoteUnknown(line, "the filter is built into the tool, and the file does not say which calls it stops", controls.SyscallsSection)
}

// Assume records a default that was taken for something outside the file.
func (s *Sandbox) Assume(format string, args ...any) {
	s.Assumptions = append(s.Assumptions, fmt.Sprintf(format, args...))
}

// NoteUnknown records why sections are unknown, or may be other than they say.
func (s *Sandbox) NoteUnknown(line int, why string, sections ...controls.Section) {
	for _, section := range sections {
		s.Controls.Gaps = append(s.Controls.Gaps, controls.Gap{Origin: s.Source.At(line), Section: section, Why: why})
	}
}

// Settle withdraws the notes that sections are unknown.
func (s *Sandbox) Settle(sections ...controls.Section) {
	s.Controls.Gaps = slices.DeleteFunc(s.Controls.Gaps, func(gap controls.Gap) bool { return slices.Contains(sections, gap.Section) })
}

// NoteUnknownKeys marks sections as unknown for each key of a mapping that was not read, since a later
// version of the tool may loosen the sandbox by it.
func (s *Sandbox) NoteUnknownKeys(mapping *tree.Value, sections ...controls.Section) {
	for _, member := range mapping.Unknown() {
		s.NoteUnknown(member.Line, fmt.Sprintf("sandcheck does not know the key %q, which is misspelt or new", member.Name()), sections...)
	}
}

// Boundary returns the sections that together keep a command in.
func Boundary() []controls.Section {
	return []controls.Section{controls.NamespacesSection, controls.MountsSection, controls.NetworkSection}
}

// SetVariables adds variables that the file gives to every command.
func (s *Sandbox) SetVariables(line int, variables []*tree.Value) {
	environment := &controls.Environment{Origin: s.Source.At(line)}
	secrets := &controls.Secrets{Origin: environment.Origin}
	for _, variable := range variables {
		// People write numbers and booleans without quotes.
		if variable.Kind == tree.Number || variable.Kind == tree.Boolean || variable.Text() != "" {
			environment.Names = append(environment.Names, variable.Key)
		}
		if variable.Kind == tree.Text && secret.Holds(variable.Key, variable.Text()) {
			s.Secrets, secrets.Variables = append(s.Secrets, variable.Text()), append(secrets.Variables, variable.Key)
		}
	}
	slices.Sort(environment.Names)
	environment.Names = slices.Compact(environment.Names)
	s.Controls.Environment, s.Controls.Secrets = environment, secrets
}
