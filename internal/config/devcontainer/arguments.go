package devcontainer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/container"
)

// arguments are properties as the flags of `docker run` that the tools make of them.
type arguments struct {
	variables        variables
	words, unsettled []string
	lines            []int
}

func (a *arguments) add(line int, text string) {
	word, unsettled := a.variables.expand(text)
	a.words, a.unsettled, a.lines = append(a.words, word), append(a.unsettled, unsettled), append(a.lines, line)
}

// apply adds the file's settings to a definition, in the order in which the tools pass them.
func (r *reader) apply(d *container.Definition) error {
	before, own, after := r.arguments(), r.arguments(), r.arguments()
	if err := r.addMounts(before); err != nil {
		return err
	}
	r.addVariables(before, "containerEnv", r.ContainerEnv)
	if r.ContainerUser != "" {
		before.add(r.json.Line("/containerUser"), "--user="+string(r.ContainerUser))
	}
	if !r.usesCompose() {
		r.addPorts(before)
		for i, argument := range r.RunArgs {
			own.add(r.json.Line("/runArgs/%d", i), argument)
		}
	}
	r.addPrivileges(after)
	// The agent is started as the editor's own processes are.
	r.addVariables(after, "remoteEnv", r.RemoteEnv)
	if r.RemoteUser != "" {
		after.add(r.json.Line("/remoteUser"), "--user="+string(r.RemoteUser))
	}
	for _, a := range []*arguments{before, own, after} {
		err := d.Apply(a.words, container.Surroundings{
			Folder: r.variables.local, Variable: r.variables.lookUp,
			Place:     func(i int) controls.Origin { return r.source.At(a.lines[i]) },
			Unsettled: func(i int) string { return a.unsettled[i] },
		})
		if wrong, ok := errors.AsType[*container.ArgumentError](err); ok {
			return r.source.Errorf(a.lines[wrong.Index], "%w", err)
		}
	}
	return nil
}

func (r *reader) arguments() *arguments { return &arguments{variables: r.variables} }

func (r *reader) addMounts(a *arguments) error {
	switch line := r.json.Line("/workspaceMount"); {
	case r.usesCompose():
	case r.WorkspaceMount == nil:
		a.add(line, container.MountFlag("type=bind", "source="+r.variables.local, "target="+defaultFolder(r.variables.local)).Word())
	case *r.WorkspaceMount != "":
		a.add(line, "--mount="+*r.WorkspaceMount)
	}
	for i, written := range r.Mounts {
		var text string
		var object struct{ Type, Source, Target string }
		switch line := r.json.Line("/mounts/%d", i); {
		case json.Unmarshal(written, &text) == nil && text != "":
			a.add(line, "--mount="+text)
		case json.Unmarshal(written, &object) == nil:
			a.add(line, container.MountFlag("type="+cmp.Or(object.Type, "volume"), "source="+object.Source, "target="+object.Target).Word())
		default:
			return r.source.Errorf(line, "a mount must be a string as for --mount, or an object with type, source and target")
		}
	}
	return nil
}

func defaultFolder(local string) string { return path.Join("/workspaces", path.Base(local)) }

func (r *reader) addVariables(a *arguments, property string, values map[string]scalar) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		a.add(r.json.Line("/%s/%s", property, pointerKey(name)), "--env="+name+"="+string(values[name]))
	}
}

func pointerKey(key string) string {
	return strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}

func (r *reader) addPorts(a *arguments) {
	for i, written := range r.AppPort {
		var port string
		// A number is published on the loopback, and a string is handed to the engine as it is.
		if json.Unmarshal(written, &port) != nil {
			port = fmt.Sprintf("127.0.0.1:%s:%[1]s", string(written))
		}
		a.add(r.json.Line("/appPort/%d", i), "--publish="+port)
	}
}

func (r *reader) addPrivileges(a *arguments) {
	if r.Privileged {
		a.add(r.json.Line("/privileged"), "--privileged")
	}
	if gpu := r.HostRequirements.GPU; gpu != "" && gpu != "false" {
		a.add(r.json.Line("/hostRequirements/gpu"), "--gpus=all")
	}
	for i, capability := range r.CapAdd {
		a.add(r.json.Line("/capAdd/%d", i), "--cap-add="+capability)
	}
	for i, option := range r.SecurityOpt {
		a.add(r.json.Line("/securityOpt/%d", i), "--security-opt="+option)
	}
}
