package compose

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/override"
	"github.com/compose-spec/compose-go/v2/transform"
	"github.com/compose-spec/compose-go/v2/types"
)

// lengthen gives each value its long form, and each path its place on the host. It comes before any
// merging, while a path still has its folder and an entry of a list its line.
func (d *document) lengthen() error {
	for _, name := range d.order {
		service, _ := d.section("services")[name].(mapping)
		at := serviceAddress(name)
		for _, key := range []string{"build", "configs", "depends_on", "devices", "dns", "env_file", "gpus", "label_file", "models", "networks", "secrets", "ulimits", "volumes"} {
			if service[key] == nil {
				continue
			}
			// One key at a time is much faster than the whole tree, and tells which one is wrong.
			part := mapping{key: service[key]}
			whole, err := transform.Canonical(mapping{"services": mapping{name: part}}, false)
			if err != nil {
				return d.source.Errorf(d.place(at.child(key)).Line, "an entry of %s is malformed%s", key, formOf(key))
			}
			service[key] = part[key]
			d.settleEntries(key, service[key], at.child(key))
			if list, _ := part[key].([]any); len(list) > 1 {
				if _, err := override.EnforceUnicity(whole); err != nil {
					return d.source.Errorf(d.place(at.child(key)).Line, "an entry of %s has no target", key)
				}
				service[key] = part[key]
			}
		}
		if err := d.settleLists(service, at); err != nil {
			return err
		}
	}
	for _, kind := range []string{"networks", "volumes", "secrets", "configs"} {
		for _, resource := range d.section(kind) {
			resource, _ := resource.(mapping)
			if external, old := resource["external"].(mapping); old {
				resource["external"] = true
				if name, named := external["name"]; named {
					resource["name"] = name
				}
			}
			d.resolve(resource, "file")
			if options, _ := resource["driver_opts"].(mapping); kind == "volumes" && isBind(fmt.Sprint(options["o"])) {
				d.resolve(options, "device")
			}
		}
	}
	return nil
}

func formOf(key string) string {
	if key == "volumes" || key == "devices" {
		return "; write SOURCE:TARGET or SOURCE:TARGET:OPTIONS"
	}
	return ""
}

func (d *document) resolve(in mapping, key string) {
	if name, ok := in[key].(string); ok {
		in[key] = d.source.Resolve(d.folder, name)
	}
}

// settleEntries resolves the paths in a list of mappings, and notes each entry's line by its target.
func (d *document) settleEntries(key string, value any, at address) {
	list, _ := value.([]any)
	for i, item := range list {
		entry, _ := item.(mapping)
		identity := "target"
		switch key {
		case "volumes":
			if entry["type"] == types.VolumeTypeBind {
				d.resolve(entry, "source")
			}
			if target, ok := entry["target"].(string); ok {
				entry["target"] = path.Clean(target)
			}
		case "env_file":
			d.resolve(entry, "path")
			identity = "path"
		case "secrets", "configs":
			identity = "source"
		case "devices":
			if entry["target"] == nil {
				entry["target"] = entry["source"]
			}
		}
		if target, ok := entry[identity].(string); ok {
			d.places[at.entry(target)] = d.place(at.child(strconv.Itoa(i)))
		}
	}
}

// settleLists does the same for lists of text. Ports stay short, since a range may be long.
func (d *document) settleLists(service mapping, at address) error {
	for _, key := range []string{"ports", "tmpfs", "security_opt"} {
		list, _ := service[key].([]any)
		for i, item := range list {
			origin := d.place(at.child(key).child(strconv.Itoa(i)))
			if key == "ports" {
				ports, err := parsePorts(item)
				if err != nil {
					return d.source.Errorf(origin.Line, "this port is malformed; write [[ADDRESS:]HOST_PORT:]PORT[/PROTOCOL]")
				}
				if d.ports += len(ports); d.ports > maxPorts {
					return d.source.Errorf(origin.Line, "the project is past the limit of %d published ports", maxPorts)
				}
			}
			d.places[at.child(key).entry(fmt.Sprint(item))] = origin
		}
	}
	return nil
}

func isBind(mountOptions string) bool {
	return hasOption(mountOptions, "bind") || hasOption(mountOptions, "rbind")
}

func hasOption(mountOptions, option string) bool {
	return strings.Contains(","+strings.ReplaceAll(mountOptions, " ", "")+",", ","+option+",")
}
