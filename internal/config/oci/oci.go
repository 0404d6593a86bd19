// Package oci reads the config.json of an OCI runtime bundle, as runc and crun apply it.
package oci

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/record"
)

// Recognises reports whether a file looks like a bundle's configuration, or like an image's, which
// has the same name and which Read explains.
func Recognises(top manifest.Top) bool {
	return top.Syntax == manifest.SyntaxJSON && !top.List &&
		(top.Has("ociVersion") || top.Has("process", "root") || top.HasBelow("rootfs", "diff_ids"))
}

// Read returns the one container that the configuration describes.
func Read(source manifest.Source) ([]manifest.Sandbox, error) {
	b := &bundle{source: source, Sandbox: manifest.Sandbox{Dialect: record.OCI, Controls: &controls.Controls{}}}
	err := b.checkKeys()
	if err != nil {
		return nil, err
	}
	if b.json, err = manifest.ParseJSON(source); err != nil {
		return nil, err
	}
	if b.spec, err = manifest.Decode[specs.Spec](b.json); err != nil {
		return nil, err
	}
	switch spec := &b.spec; {
	case spec.Linux == nil && (spec.Windows != nil || spec.Solaris != nil || spec.ZOS != nil || spec.FreeBSD != nil):
		return nil, source.Errorf(0, "this container is not for Linux, and sandcheck can judge no other kind")
	case spec.Process == nil || spec.Root == nil:
		return nil, source.Errorf(0, `a bundle needs both "process" and "root" to run: give its whole config.json`)
	case spec.Linux == nil:
		spec.Linux = &specs.Linux{}
	}
	if err := b.readNamespaces(); err != nil {
		return nil, err
	}
	// The later ones build on the earlier.
	b.readKernel()
	b.readNetwork()
	b.readIdentity()
	b.readCapabilities()
	b.readConfinement()
	b.readEnvironment()
	b.readLimits()
	b.readMounts()
	b.readKernelFiles()
	b.readDevices()
	return []manifest.Sandbox{b.Sandbox}, nil
}

type bundle struct {
	manifest.Sandbox
	source manifest.Source
	json   *manifest.JSON
	spec   specs.Spec
}

func (b *bundle) at(pointer string, args ...any) controls.Origin {
	return b.source.At(b.json.Line(pointer, args...))
}

func (b *bundle) noteUnknown(at controls.Origin, why string, sections ...controls.Section) {
	for _, section := range sections {
		b.Controls.Gaps = append(b.Controls.Gaps, controls.Gap{Origin: at, Section: section, Why: why})
	}
}

func (b *bundle) assume(format string, args ...any) {
	b.Assumptions = append(b.Assumptions, fmt.Sprintf(format, args...))
}

func (b *bundle) readKernel() {
	if b.spec.VM != nil {
		b.noteUnknown(b.at("/vm"), "only some runtimes start the VM that the file describes, and the file does not name its runtime", controls.KernelSection)
		return
	}
	b.Controls.Kernel = &controls.Kernel{Origin: b.at("/ociVersion"), Kind: controls.HostKernel}
	b.assume("the runtime shares the host's kernel, as runc and crun do; the file does not name it")
}

func (b *bundle) readEnvironment() {
	environment := &controls.Environment{Origin: b.at("/process/env")}
	secrets := &controls.Secrets{Origin: environment.Origin}
	for _, variable := range b.spec.Process.Env {
		if name, value, _ := strings.Cut(variable, "="); value != "" {
			environment.Names = append(environment.Names, name)
			if secret.Holds(name, value) {
				b.Secrets, secrets.Variables = append(b.Secrets, value), append(secrets.Variables, name)
			}
		}
	}
	slices.Sort(environment.Names)
	environment.Names = slices.Compact(environment.Names)
	b.Controls.Environment, b.Controls.Secrets = environment, secrets
}
