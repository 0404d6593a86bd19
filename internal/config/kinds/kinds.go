// Package kinds finds configuration files, tells the kind of each from its content, and hands it to
// the reader of that kind.
package kinds

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/config/claude"
	"github.com/sandcheck/sandcheck/internal/config/codex"
	"github.com/sandcheck/sandcheck/internal/config/compose"
	"github.com/sandcheck/sandcheck/internal/config/devcontainer"
	"github.com/sandcheck/sandcheck/internal/config/dockerinspect"
	"github.com/sandcheck/sandcheck/internal/config/kubernetes"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/internal/config/oci"
	"github.com/sandcheck/sandcheck/internal/config/srt"
)

// Kind is one kind of configuration file.
type Kind struct {
	Name string
	// Read is nil for Kubernetes, whose files bear on each other: see package kubernetes.
	Read func(manifest.Source) ([]manifest.Sandbox, error)

	recognises func(manifest.Top) bool
	// homes are patterns for the ends of the paths at which its tool looks for it. They count only
	// where the content leaves the kind open.
	homes []string
	// marks are words that give a broken file of this kind away.
	marks []string
	// inProject means that its tool works on the file's folder, and not on the current one.
	inProject bool
}

func kubernetesKind() Kind {
	return Kind{Name: "Kubernetes manifests", recognises: kubernetes.Recognises}
}

// IsKubernetes reports whether the file holds objects of Kubernetes.
func (k Kind) IsKubernetes() bool { return k.Name == kubernetesKind().Name }

// all has the kinds with the most telling keys first.
func all() []Kind {
	return []Kind{
		kubernetesKind(),
		{
			Name: "OCI config.json", Read: oci.Read, recognises: oci.Recognises,
			marks: []string{`"ociVersion"`},
		},
		{
			Name: "docker inspect output", Read: dockerinspect.Read, recognises: dockerinspect.Recognises,
			marks: []string{`"HostConfig"`},
		},
		{
			Name: "Compose", Read: compose.Read, recognises: compose.Recognises, inProject: true,
			homes: []string{"compose.y*ml", "compose.*.y*ml", "docker-compose*.y*ml", "podman-compose*.y*ml"}, marks: []string{"\nservices:"},
		},
		{
			Name: "devcontainer.json", Read: devcontainer.Read, recognises: devcontainer.Recognises, inProject: true,
			homes: []string{"devcontainer.json", ".devcontainer.json"}, marks: []string{`"runArgs"`, `"remoteUser"`, `"dockerComposeFile"`},
		},
		{
			Name: "Claude Code settings", Read: claude.Read, recognises: claude.Recognises,
			homes: []string{".claude/settings.json", ".claude/settings.local.json", "managed-settings.json"},
			marks: []string{`"allowUnsandboxedCommands"`, `"autoAllowBashIfSandboxed"`, `"excludedCommands"`},
		},
		{
			Name: "srt settings", Read: srt.Read, recognises: srt.Recognises,
			homes: []string{".srt-settings.json", "srt-settings.json", "srt.json"}, marks: []string{`"denyRead"`, `"allowWrite"`, `"deniedDomains"`},
		},
		{
			Name: "Codex config.toml", Read: codex.Read, recognises: codex.Recognises,
			homes: []string{".codex/config.toml"}, marks: []string{"sandbox_mode", "sandbox_workspace_write", "approval_policy"},
		},
	}
}

// Names lists the kinds in a phrase.
func Names() string {
	var names []string
	for _, kind := range all() {
		names = append(names, kind.Name)
	}
	return strings.Join(names[:len(names)-1], ", ") + " and " + names[len(names)-1]
}

// ForeignError says that nothing in a file points to a kind that is known. A search passes over it.
type ForeignError struct{ error }

// Foreign makes a ForeignError.
func Foreign(err error) error { return ForeignError{err} }

// Identify tells the kind of a file.
func Identify(source manifest.Source) (Kind, error) {
	// These may be far too large to outline.
	if kubernetes.Announces(source) {
		return kubernetesKind(), nil
	}
	top, err := Outline(source)
	if err != nil {
		if isSuspect(source) {
			return Kind{}, err
		}
		if what := otherText(source); what != "" {
			return Kind{}, ForeignError{source.Errorf(0, "%s", what)}
		}
		return Kind{}, ForeignError{fmt.Errorf("%w; inspect reads %s", err, Names())}
	}
	if what := otherDocument(top); what != "" {
		return Kind{}, ForeignError{source.Errorf(0, "%s", what)}
	}
	kinds := all()
	if i := slices.IndexFunc(kinds, func(k Kind) bool { return k.recognises(top) }); i >= 0 {
		return kinds[i], nil
	}
	if kind, found := byHome(source); found {
		return kind, nil
	}
	if what := otherText(source); what != "" {
		return Kind{}, ForeignError{source.Errorf(0, "%s", what)}
	}
	return Kind{}, ForeignError{source.Errorf(0, "this is no kind of file that inspect reads; it reads %s", Names())}
}

// isSuspect reports whether a file that cannot be parsed was probably meant to be of a known kind.
func isSuspect(source manifest.Source) bool {
	_, atHome := byHome(source)
	// A manual or a program may quote the marks.
	return atHome || (hasDataName(source.Path) || source.Path == StandardInput) && !isRecords(source) && hasMarks(source.Text)
}

func hasMarks(text []byte) bool {
	lines := "\n" + string(text)
	return slices.ContainsFunc(all(), func(kind Kind) bool {
		return slices.ContainsFunc(kind.marks, func(mark string) bool { return strings.Contains(lines, mark) })
	})
}

func byHome(source manifest.Source) (Kind, bool) {
	name := path.Base(source.Path)
	for _, kind := range all() {
		for _, home := range kind.homes {
			folder, pattern := path.Split(home)
			if matches, _ := path.Match(pattern, name); matches && (folder == "" || folder == path.Base(source.Folder)+"/") {
				return kind, true
			}
		}
	}
	return Kind{}, false
}

// workspace returns the folder on which the file's own tool would work, when started in current.
func (k Kind) workspace(source manifest.Source, current string) string {
	if k.IsKubernetes() {
		// A pod's host is its node, where no path is the user's project.
		return ""
	}
	// A dev container's file may lie one folder further down.
	for _, folder := range []string{source.Folder, path.Dir(source.Folder)} {
		name, project := path.Base(folder), path.Dir(folder)
		isSettings := folder == source.Folder && (name == ".claude" || name == ".codex")
		// Those in the home folder are the user's, for every project.
		if name == ".devcontainer" || isSettings && project != source.Home {
			return project
		}
	}
	if k.inProject {
		return source.Folder
	}
	return current
}
