// Package devcontainer reads devcontainer.json, as the Development Containers specification defines it.
package devcontainer

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/compose"
	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/record"
)

// Recognises reports whether a file is a devcontainer.json.
func Recognises(top manifest.Top) bool {
	if top.Syntax != manifest.SyntaxJSON || top.List {
		return false
	}
	return top.HasAny("dockerComposeFile", "dockerFile", "runArgs", "remoteUser", "containerUser", "workspaceMount") ||
		top.HasBelow("build", "dockerfile") || top.Has("image") && hasOnlyOwnKeys(top) ||
		strings.TrimPrefix(top.Name, ".") == "devcontainer.json"
}

// hasOnlyOwnKeys tells a file with little but an image from the many others that have such a key.
func hasOnlyOwnKeys(top manifest.Top) bool {
	if top.HasAny("features", "customizations", "forwardPorts", "postCreateCommand", "postStartCommand", "containerEnv", "remoteEnv",
		"capAdd", "securityOpt", "appPort", "workspaceFolder", "initializeCommand", "onCreateCommand", "hostRequirements", "overrideCommand") {
		return true
	}
	for key, below := range top.Keys {
		if !slices.Contains([]string{"$schema", "name", "image", "mounts", "privileged", "init"}, key) || key == "image" && len(below) > 0 {
			return false
		}
	}
	return true
}

type reader struct {
	file
	source      manifest.Source
	json        *manifest.JSON
	variables   variables
	assumptions []string
	secrets     []string
	// service is nil unless the container comes from Compose.
	service *compose.Service
}

// Read returns the one container that the editor attaches to.
func Read(source manifest.Source) ([]manifest.Sandbox, error) {
	r, err := newReader(source)
	if err != nil {
		return nil, err
	}
	d, err := r.definition()
	if err != nil {
		return nil, err
	}
	if err := r.apply(&d); err != nil {
		return nil, err
	}
	r.noteUnknownFeatures(&d)
	declared := d.Controls()
	r.noteUnknownFirewall(declared)
	r.addForwardedPorts(declared.Ports)
	if r.service != nil {
		declared = r.service.Complete(declared)
	}
	if r.InitializeCommand != "" {
		r.assume("The initializeCommand on line %d runs on the host, outside the sandbox, and is taken to be harmless.", r.json.Line("/initializeCommand"))
	}
	r.assume("The image's devcontainer.metadata label adds no user, mount or privilege.")
	r.assume("The editor forwards no agent socket or credential helper.")
	return []manifest.Sandbox{{
		Name: r.Service, Dialect: record.DevContainer, Controls: declared, Assumptions: r.assumptions, Secrets: append(r.secrets, d.Values()...),
	}}, nil
}

func newReader(source manifest.Source) (r *reader, err error) {
	r = &reader{source: source, variables: variables{lookUp: source.Variable, local: localFolder(source)}}
	if r.json, err = manifest.ParseJSON(source); err != nil {
		return nil, err
	}
	if r.file, err = manifest.Decode[file](r.json); err != nil {
		return nil, err
	}
	if source.Variable == nil {
		r.variables.lookUp = func(string) (string, bool) { return "", false }
	}
	inside := defaultFolder(r.variables.local)
	if r.usesCompose() {
		inside = "/"
	}
	if folder, unsettled := r.variables.expand(cmp.Or(r.WorkspaceFolder, inside)); unsettled == "" {
		r.variables.inside = folder
	}
	return r, nil
}

// localFolder returns the folder that an editor would open to find the file.
func localFolder(source manifest.Source) string {
	for _, folder := range []string{source.Folder, path.Dir(source.Folder)} {
		if path.Base(folder) == ".devcontainer" {
			return path.Dir(folder)
		}
	}
	if strings.HasSuffix(source.Path, ".devcontainer.json") {
		return source.Folder
	}
	return cmp.Or(source.Workspace, source.Folder)
}

func (r *reader) usesCompose() bool { return len(r.DockerComposeFile) > 0 }

func (r *reader) assume(format string, args ...any) {
	r.assumptions = append(r.assumptions, fmt.Sprintf(format, args...))
}

func (r *reader) definition() (container.Definition, error) {
	d := container.Definition{Engine: container.Docker, Origin: r.source.At(r.json.Line(""))}
	switch {
	case r.usesCompose():
		return r.loadService()
	case r.Build != nil && r.Image == "":
		d.Place("Image", r.source.At(r.json.Line("/build")))
	case r.DockerFile != "":
		d.Place("Image", r.source.At(r.json.Line("/dockerFile")))
	case r.Image != "":
		origin := r.source.At(r.json.Line("/image"))
		if image, unsettled := r.variables.expand(r.Image); unsettled != "" {
			d.NoteUnknown(origin, unsettled, controls.ImageSection)
		} else {
			d.Config.Image = image
			d.Place("Image", origin)
		}
	default:
		return d, r.source.Errorf(0, "it names no container; add image, build or dockerComposeFile")
	}
	r.assume("The engine is Docker, run by root, with its default settings.")
	return d, nil
}

func (r *reader) noteUnknownFeatures(d *container.Definition) {
	for _, id := range slices.Sorted(maps.Keys(r.Features)) {
		origin, effect := r.source.At(r.json.Line("/features/%s", pointerKey(id))), "can add privileges, mounts and variables"
		switch {
		case strings.Contains(id, "docker-in-docker"):
			effect = "usually makes the container privileged"
		case strings.Contains(id, "docker-outside-of-docker"), strings.Contains(id, "docker-from-docker"):
			effect = "usually mounts the host's engine socket"
		case strings.Contains(id, "firewall"):
			d.NoteUnknown(origin, fmt.Sprintf("the feature %s may set up a firewall", id), controls.FirewallSection)
		}
		d.NoteUnknown(origin, fmt.Sprintf("the feature %s %s", id, effect), controls.CapabilitiesSection, controls.EscalationSection,
			controls.SyscallsSection, controls.MountsSection, controls.DevicesSection, controls.KernelFilesSection, controls.EnvironmentSection)
	}
}

// noteUnknownFirewall names the commands that could set up a firewall, in place of the general note.
func (r *reader) noteUnknownFirewall(c *controls.Controls) {
	if !slices.Contains(c.Capabilities.Bounding, "CAP_NET_ADMIN") || c.Network.NoDirectRoute() {
		return
	}
	var gaps []controls.Gap
	for property, command := range map[string]scalar{
		"onCreateCommand": r.OnCreateCommand, "updateContentCommand": r.UpdateContentCommand, "postCreateCommand": r.PostCreateCommand,
		"postStartCommand": r.PostStartCommand, "postAttachCommand": r.PostAttachCommand,
	} {
		if command != "" {
			gaps = append(gaps, controls.Gap{
				Origin: r.source.At(r.json.Line("/%s", property)), Section: controls.FirewallSection,
				Why: "it has NET_ADMIN, so " + property + " may set up a firewall",
			})
		}
	}
	if len(gaps) > 0 {
		slices.SortFunc(gaps, func(a, b controls.Gap) int { return cmp.Or(a.Line-b.Line, cmp.Compare(a.Why, b.Why)) })
		c.Gaps = append(slices.DeleteFunc(c.Gaps, func(g controls.Gap) bool { return g.Section == controls.FirewallSection }), gaps...)
	}
}

// addForwardedPorts adds those that the editor carries to the host's loopback, whatever the network.
func (r *reader) addForwardedPorts(ports *controls.Ports) {
	for i, written := range r.ForwardPorts {
		// Any other host in HOST:PORT is another container.
		if number, err := strconv.ParseUint(strings.TrimPrefix(string(written), "localhost:"), 10, 16); err == nil && ports != nil {
			ports.List = append(ports.List, controls.Port{
				Protocol: controls.TCP, Number: uint16(number), HostAddress: netip.AddrFrom4([4]byte{127, 0, 0, 1}), Line: r.json.Line("/forwardPorts/%d", i),
			})
		}
	}
}
