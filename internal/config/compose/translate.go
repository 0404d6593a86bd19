package compose

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/container"
)

// translation turns the merged model into a project.
type translation struct {
	*loading
	*model
	variable lookup
	declared types.Project
	// unknownsOf has the unsettled values by the service or resource that they are about, such as "networks/back".
	unknownsOf map[address][]unsettled
	// incomplete says that a file is missing, which may define what the others refer to.
	incomplete bool
	// published counts ports again, since extends multiplies them.
	published int
}

// draft is one service while it is translated.
type draft struct {
	*translation
	*Service
	at  address
	raw mapping
}

func (l *loading) translate(m *model, variable lookup) (*Project, error) {
	t := &translation{loading: l, model: m, variable: variable, unknownsOf: map[address][]unsettled{}}
	project := &Project{Name: l.name, Networks: map[string]types.NetworkConfig{}, Volumes: map[string]types.VolumeConfig{}}
	for _, d := range m.unknowns {
		keys := strings.SplitN(string(d.at), "/", 3)
		owner := address(strings.Join(keys[:min(2, len(keys))], "/"))
		if d.at.within(includeAddress) {
			owner, t.incomplete = includeAddress, true
			for _, section := range allSections() {
				project.Gaps = append(project.Gaps, controls.Gap{Origin: d.origin, Section: section, Why: d.why})
			}
		}
		t.unknownsOf[owner] = append(t.unknownsOf[owner], d)
	}
	if len(m.section("services")) == 0 && !t.incomplete {
		return nil, l.main.Errorf(0, "this Compose file has no services")
	}
	if err := t.readResources(project); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, name := range m.order {
		raw, defined := m.section("services")[name].(mapping)
		if seen[name] || !defined {
			continue
		}
		seen[name] = true
		d := &draft{translation: t, Service: &Service{Name: name}, at: serviceAddress(name), raw: raw}
		if err := d.translate(); err != nil {
			return nil, err
		}
		project.Services = append(project.Services, d.Service)
	}
	return project, t.connect(project)
}

func (t *translation) readResources(project *Project) error {
	for _, part := range []struct {
		kind string
		into any
	}{{"networks", &t.declared.Networks}, {"volumes", &t.declared.Volumes}, {"secrets", &t.declared.Secrets}, {"configs", &t.declared.Configs}} {
		section := t.section(part.kind)
		for key, value := range section {
			resource, _ := value.(mapping)
			if resource == nil {
				resource = mapping{}
			}
			if resource["name"] == nil {
				resource["name"] = t.name + "_" + key
				if resource["external"] == true {
					resource["name"] = key
				}
			}
			section[key] = resource
		}
		if len(section) > 0 && loader.Transform(section, part.into) != nil {
			return errorAt(t.place(address(part.kind)), "one of the %s has a value that Compose cannot read", part.kind)
		}
	}
	networks := types.Networks{"default": {Name: t.name + "_default"}}
	maps.Copy(networks, t.declared.Networks)
	t.declared.Networks = networks
	for _, network := range t.declared.Networks {
		project.Networks[network.Name] = network
	}
	for _, volume := range t.declared.Volumes {
		project.Volumes[volume.Name] = volume
	}
	return nil
}

func (d *draft) translate() error {
	d.Definition = container.Definition{Engine: container.Docker, Origin: d.place(d.at), Places: map[string]controls.Origin{}}
	d.Default, d.Local = isTruthy(d.raw["x-default"]), isTruthy(d.raw["x-local"])
	if err := d.decode(); err != nil {
		return err
	}
	for _, value := range d.unknownsOf[d.at] {
		key, _, _ := strings.Cut(strings.TrimPrefix(string(value.at), string(d.at)+"/"), "/")
		d.noteUnknown(key, value)
	}
	for _, value := range d.unknownsOf[includeAddress] {
		d.Definition.NoteUnknown(value.origin, value.why, allSections()...)
		d.Obstacles = append(d.Obstacles, errorAt(value.origin, "%s", value.why))
	}
	if d.Spec.Provider != nil {
		d.noteUnknown("extends", unsettled{origin: d.placeOf("provider"), why: "the service is made by a provider's program"})
	} else if _, named := d.places[d.at.child("image")]; !named && d.Spec.Build == nil && !d.lacksBase() {
		d.noteUnknown("extends", unsettled{origin: d.Definition.Origin, why: "the service has no image or build, so another file must have the rest of it"})
	}
	for _, step := range []func() error{d.settings, d.limits, d.environment, d.mounts, d.secretFiles, d.publish, d.networks} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// isTruthy reads a mark as Inspect does, which is by Python's truth.
func isTruthy(value any) bool {
	return value != nil && value != false && value != "" && value != 0
}

// lacksBase reports whether the service builds on a file that was not read.
func (d *draft) lacksBase() bool { return slices.Contains(d.Unknown, controls.SyscallsSection) }

// specFields has the index of each field of a service by its key.
var specFields = sync.OnceValue(func() map[string][]int {
	fields := map[string][]int{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[types.ServiceConfig]()) {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		fields[key] = field.Index
	}
	return fields
})

// decode fills Spec a key at a time, which is several times faster and tells which key is wrong.
func (d *draft) decode() error {
	d.Spec.Name = d.Name
	spec := reflect.ValueOf(&d.Spec).Elem()
	for _, key := range slices.Sorted(maps.Keys(d.raw)) {
		index, known := specFields()[key]
		if !known || key == "ports" || d.raw[key] == nil {
			continue
		}
		field, value := spec.FieldByIndex(index), reflect.ValueOf(d.raw[key])
		if value.Type() == field.Type() {
			field.Set(value)
		} else if loader.Transform(d.raw[key], field.Addr().Interface()) != nil {
			// The library's error quotes the value, which may be a variable's.
			return errorAt(d.placeOf(key), "%s has a number, size, duration or quotation that Compose cannot read", key)
		}
	}
	return nil
}

func (d *draft) placeOf(keys ...string) controls.Origin {
	return d.place(d.at.child(strings.Join(keys, "/")))
}

// note gives a part of the definition the place of a key, if the service has that key.
func (d *draft) note(part, key string) {
	if d.raw[key] != nil {
		d.Definition.Places[part] = d.placeOf(key)
	}
}

// uses records that the service rests on a top-level resource, and reports whether that is defined.
func (d *draft) uses(kind, name string, origin controls.Origin) (defined bool, err error) {
	for _, value := range d.unknownsOf[address(kind).child(name)] {
		if !strings.Contains(string(value.at), "/labels") {
			d.noteUnknown(kind, value)
		}
	}
	if _, defined = d.section(kind)[name]; defined || kind == "networks" && name == "default" {
		return true, nil
	}
	if !d.incomplete && !d.lacksBase() {
		return false, errorAt(origin, "this is not defined under the top-level key %s", kind)
	}
	d.noteUnknown(kind, unsettled{origin: origin, why: fmt.Sprintf("one of its %s is defined in a file that was not read", kind)})
	return false, nil
}

// agreed returns a limit that has an older key and a newer one.
func agreed[T comparable](d *draft, key string, older, newer T) (T, error) {
	var none T
	if older != none && newer != none && older != newer {
		return none, errorAt(d.placeOf(key), "%s and deploy.resources differ; keep one of them", key)
	}
	return cmp.Or(newer, older), nil
}
