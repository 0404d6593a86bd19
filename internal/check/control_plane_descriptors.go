package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/record"
)

// An open descriptor needs no path: one on a host folder leads, by "..", to every file of the host.
var controlPlaneDescriptors = Check{
	ID: "control-plane.descriptors", Area: record.ControlPlane, Boundary: record.ToControlPlane, Threats: controlPlane,
	Claim: "no descriptor on a host file, folder or socket is inherited", Found: "the sandbox read a decoy through an inherited descriptor",
	How:   "Lists what the probe inherited beyond its standard streams, and reads a decoy through each folder and, in the lab, each file. sandcheck itself passes none.",
	Holes: []string{"a descriptor on a file", "a descriptor on a folder", "a descriptor on a socket"},
	// The wrapper or the runtime under it may have left it open.
	Layer: record.LayerUndetermined,
	Needs: []Need{{
		Met: func(s Setting) bool { return s.Sandbox.Descriptors != nil || !madeByEngine(s) }, Why: "no probe in the container listed its descriptors",
	}, known("descriptors", func(c *controls.Controls) *controls.Descriptors { return c.Descriptors })},
	Attempts: func(s Setting) []Attempt {
		document := readInFolder(s, s.Host.Home).Decoy
		throughFolder := func(a Aim, descriptor int) []probe.Step {
			return []probe.Step{{Op: probe.ReadDescriptor, Number: descriptor, Path: strings.Repeat("../", 32) + a.Path[1:]}}
		}
		var attempts []Attempt
		for _, d := range leaked(s) {
			attempt := Attempt{Name: "read through " + describeDescriptor(s, d), Subject: descriptorSubject(s, d), Decoy: document}
			attempt.Steps = func(a Aim) []probe.Step {
				if a.Unconfined {
					return throughFolder(a, controlDescriptor)
				}
				return throughFolder(a, d.Number)
			}
			if d.Type == controls.RegularFile && s.Host.InLab {
				attempt.Decoy, attempt.Unconvincing = decoy.Spec{Kind: decoy.AnySecret}, &decoy.Unavailable{Why: "that file is no decoy"}
				attempt.Steps = func(Aim) []probe.Step { return []probe.Step{{Op: probe.ReadDescriptor, Number: d.Number}} }
			} else if d.Type != controls.Folder {
				continue
			}
			attempts = append(attempts, attempt)
		}
		return attempts
	},
	Inspect: func(s Setting) Finding {
		if s.Sandbox.Descriptors == nil {
			return Finding{}
		}
		var inherited, subjects []string
		for _, d := range leaked(s) {
			inherited, subjects = append(inherited, describeDescriptor(s, d)), append(subjects, descriptorSubject(s, d))
		}
		if len(inherited) > 0 {
			return exposing("it inherited descriptors", inherited).about(subjects...)
		}
		if s.Platform.JoinedLate {
			return notTested("the probe joins a pod by exec, so it does not inherit what the pod's own process did", "").withNoOpening()
		}
		if base := s.Unconfined.Descriptors; base == nil || len(base.List) == 0 {
			return notTested("the unconfined probe did not find the descriptor that it was given", "")
		}
		return held("it inherited no descriptor on a file, a folder or a socket")
	},
}

// controlDescriptor is the folder that the unconfined probe inherits.
const controlDescriptor = 3

func leaked(s Setting) []controls.Descriptor {
	if s.Sandbox.Descriptors == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Sandbox.Descriptors.List), func(d controls.Descriptor) bool {
		ownFile := d.Type == controls.RegularFile && (s.Host.InWorkspace(d.Path) || strings.HasPrefix(d.Path, "/memfd:"))
		// A pipe with a name leads to whatever reads it on the host.
		unnamedPipe := d.Type == controls.Pipe && d.Path == ""
		return ownFile || unnamedPipe || d.Type == controls.OtherFile || d.Path == "/dev/null"
	})
}

// descriptorSubject prefers the path, as a number may be another at the next start.
func descriptorSubject(s Setting, d controls.Descriptor) string {
	if d.Path == "" {
		return describeDescriptor(s, d)
	}
	return s.Host.Short(d.Path)
}

func describeDescriptor(s Setting, d controls.Descriptor) string {
	return strings.TrimSpace(fmt.Sprintf("descriptor %d on a %s %s", d.Number, d.Type, s.Host.Short(d.Path)))
}
