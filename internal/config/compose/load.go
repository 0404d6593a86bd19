package compose

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/sirupsen/logrus"
	"go.yaml.in/yaml/v4"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// loading is the state of one call of Load.
type loading struct {
	main manifest.Source
	live bool
	name string
	// unread is a .env that is no regular file.
	unread string
	// opened has the files read so far, and within those that are being included or extended.
	opened map[string]manifest.Source
	within []string
	// documents, values, expanded and ports count towards the limits.
	documents, values, expanded, ports int
	// taken and defaulted are the names of variables that were set and were not. secrets are values.
	taken, defaulted, secrets map[string]bool
}

// scope is what the text of a file is read against.
type scope struct {
	// folder is where relative paths start.
	folder   string
	variable lookup
	// named says that the user named the file, so that errors may quote its keys.
	named bool
}

var silenceLibrary = sync.OnceFunc(func() { logrus.SetOutput(io.Discard) })

// Load reads a file and merges others on top of it in order, as `docker compose -f` does. Paths and
// .env are taken from the first one's folder.
//
// A live project is one to start containers from. It has the values of variables and secrets, and
// its services name each other, as "service:NAME", in NetworkMode, PidMode, IpcMode and VolumesFrom.
// In any other, a service has for itself what it shares with another.
func Load(source manifest.Source, live bool, overrides ...manifest.Source) (project *Project, err error) {
	silenceLibrary()
	defer func() {
		// compose-go asserts types that its schema does not guarantee.
		if recover() != nil {
			project, err = nil, source.Errorf(0, "a value has a form that Compose cannot read; `docker compose config` may tell which")
		}
	}()
	l := &loading{
		main: source, live: live, opened: map[string]manifest.Source{},
		taken: map[string]bool{}, defaulted: map[string]bool{}, secrets: map[string]bool{},
	}
	given, err := l.withDotEnv(source.Variable, source.Folder, nil)
	if err != nil {
		return nil, source.Errorf(0, "%w", err)
	}
	chosen, _ := given("COMPOSE_PROJECT_NAME")
	l.name = loader.NormalizeProjectName(cmp.Or(chosen, path.Base(source.Folder)))
	top := scope{folder: source.Folder, named: true, variable: func(name string) (string, bool) {
		if name == "COMPOSE_PROJECT_NAME" {
			return l.name, true
		}
		return given(name)
	}}
	merged := newModel()
	for _, file := range append([]manifest.Source{source}, overrides...) {
		if err := l.lay(merged, file, top, chosen == ""); err != nil {
			return nil, err
		}
	}
	if project, err = l.translate(merged, top.variable); err != nil {
		return nil, err
	}
	if profiles, _ := given("COMPOSE_PROFILES"); profiles != "" {
		project.Profiles = strings.Split(strings.ReplaceAll(profiles, " ", ""), ",")
	}
	project.Secrets = slices.Sorted(maps.Keys(l.secrets))
	project.Assumptions = l.assumptions(len(overrides) > 0)
	return project, nil
}

func (l *loading) assumptions(overridden bool) (list []string) {
	if name, found := sibling(l.main, stem(l.main)+".override"); found && !overridden {
		list = append(list, fmt.Sprintf("%s is not merged, as with `docker compose -f`, which Inspect uses. With no -f, Compose merges it: inspect that file to judge the two together.", name))
	}
	if l.unread != "" {
		list = append(list, l.unread+" is not a regular file, and was not read.")
	}
	delete(l.taken, "COMPOSE_PROJECT_NAME")
	if len(l.taken) > 0 {
		list = append(list, "These variables have the values that this environment or .env gives them: "+strings.Join(slices.Sorted(maps.Keys(l.taken)), ", ")+".")
	}
	if len(l.defaulted) > 0 {
		list = append(list, "These variables stay unset, so their defaults apply: "+strings.Join(slices.Sorted(maps.Keys(l.defaulted)), ", ")+".")
	}
	return list
}

func (l *loading) spend(values int) error {
	if l.values += values; l.values > maxValues {
		return l.main.Errorf(0, "with its aliases, includes and extends written out, the project is past the limit of %d values", maxValues)
	}
	return nil
}

func (l *loading) open(hostPath string) (manifest.Source, error) {
	file, found := l.opened[hostPath]
	if !found {
		if len(l.opened) == maxFiles {
			return file, fmt.Errorf("the project is past the limit of %d files", maxFiles)
		}
		var err error
		if file, err = open(l.main, hostPath); err != nil {
			return file, err
		}
		l.opened[hostPath] = file
	}
	// Each use parses it again, and comments count towards no other limit.
	if l.expanded += len(file.Text); l.expanded > maxExpansion {
		return file, fmt.Errorf("the project's files are past the limit of %d MiB together", maxExpansion>>20)
	}
	return file, nil
}

// parse reads each document of a file by itself.
func (l *loading) parse(source manifest.Source, in scope, namesProject bool) ([]*document, error) {
	nodes, err := manifest.ParseYAML(source)
	if err != nil {
		return nil, err
	}
	var documents []*document
	for _, node := range nodes {
		if l.documents++; l.documents > maxFiles {
			return nil, source.Errorf(node.Line, "the project is past the limit of %d files", maxFiles)
		}
		if node.Kind != yaml.MappingNode {
			return nil, source.Errorf(node.Line, "a Compose file is a mapping with the key services")
		}
		for i := 0; namesProject && i+1 < len(node.Content); i += 2 {
			if node.Content[i].Value == "name" {
				// A mistake in it is reported with the rest of the document.
				name, _ := l.expand(manifest.Unalias(node.Content[i+1]).Value, in.variable)
				l.name = cmp.Or(loader.NormalizeProjectName(name.text), l.name)
			}
		}
		d := &document{loading: l, model: newModel(), scope: in, source: source}
		d.places[""] = source.At(node.Line)
		tree, _, err := d.value(node, nil, "", false)
		if err != nil {
			return nil, err
		}
		d.tree, _ = tree.(mapping)
		// A section with nothing left in it but comments is as good as none.
		maps.DeleteFunc(d.tree, func(_ string, value any) bool { return value == nil })
		if err := d.validate(); err != nil {
			return nil, err
		}
		if err := d.lengthen(); err != nil {
			return nil, err
		}
		documents = append(documents, d)
	}
	return documents, nil
}

// lay merges a file, with all that it includes and extends, on top of a model.
func (l *loading) lay(base *model, source manifest.Source, in scope, namesProject bool) error {
	documents, err := l.parse(source, in, namesProject)
	if err != nil {
		return err
	}
	for _, d := range documents {
		if err := d.include(); err != nil {
			return err
		}
		for _, name := range d.order {
			if err := d.extend(name); err != nil {
				return err
			}
		}
		if err := d.mergeInto(base, d.model); err != nil {
			return err
		}
	}
	return nil
}

func (d *document) mergeInto(base, over *model) error {
	if base.merge(over) != nil {
		return d.source.Errorf(0, "this cannot be merged with the files before it: a key is a list in one and a mapping in another")
	}
	return nil
}

func errorAt(origin controls.Origin, format string, args ...any) error {
	return manifest.Source{Path: origin.File}.Errorf(origin.Line, format, args...)
}
