package compose

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/interpolation"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/tree"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v4"

	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

// document turns one YAML document into a model, with its variables filled in.
type document struct {
	*loading
	*model
	scope
	source manifest.Source
}

// withheld stands for a value of the environment that was not written in the Compose file itself.
const withheld = "withheld"

// value converts a node. It is not known if it is, or is an entry of a list that holds, an unset variable.
func (d *document) value(node *yaml.Node, keys []string, at address, listed bool) (value any, known bool, err error) {
	if err := d.spend(1); err != nil {
		return nil, false, err
	}
	switch node.Kind {
	case yaml.MappingNode:
		return d.mapping(node, keys, at, listed)
	case yaml.SequenceNode:
		list := make([]any, 0, len(node.Content))
		for _, item := range node.Content {
			if item.Tag == "!reset" {
				continue
			}
			itemAt := at.child(strconv.Itoa(len(list)))
			d.places[itemAt] = d.source.At(item.Line)
			value, known, err := d.value(manifest.Unalias(item), append(keys, tree.PathMatchList), itemAt, true)
			if err != nil {
				return nil, false, err
			} else if known {
				list = append(list, value)
			}
		}
		return list, true, nil
	}
	return d.scalar(node, keys, at, listed)
}

func (d *document) mapping(node *yaml.Node, keys []string, at address, listed bool) (value any, known bool, err error) {
	entries, err := manifest.YAMLEntries(d.source, node)
	if err != nil {
		return nil, false, err
	}
	converted, complete := make(mapping, len(entries)), true
	for _, entry := range entries {
		key := entry.Key.Value
		inService := len(keys) == 2 && keys[0] == "services"
		if len(keys) == 0 && (key == "version" || strings.HasPrefix(key, "x-")) || inService && strings.HasPrefix(key, "x-") && key != "x-default" && key != "x-local" {
			continue
		}
		if len(keys) == 1 && keys[0] == "services" {
			d.order = append(d.order, key)
		}
		below := append(keys, key) //nolint:gocritic // each level's keys are done with before the next's are written
		if tag := entry.Value.Tag; (tag == "!reset" || tag == "!override") && !listed {
			d.resets = append(d.resets, slices.Clone(below))
			if tag == "!reset" {
				continue
			}
		}
		d.places[at.child(key)] = d.source.At(entry.Key.Line)
		value, known, err := d.value(entry.Value, below, at.child(key), listed)
		if err != nil {
			return nil, false, err
		} else if known {
			converted[key] = value
		}
		complete = complete && known
	}
	// These make no sense, or another one, without one of their parts.
	whole := listed || len(keys) > 2 && slices.Contains([]string{"extends", "ulimits", "depends_on"}, keys[2])
	return converted, complete || !whole, nil
}

func (d *document) scalar(node *yaml.Node, keys []string, at address, listed bool) (value any, known bool, err error) {
	plain := *node
	if plain.Tag == "!override" {
		plain.Tag = ""
	}
	switch plain.ShortTag() {
	case "!!null":
		return nil, true, nil
	case "!!bool", "!!int", "!!float":
		if plain.Decode(&value) != nil {
			return nil, false, d.source.Errorf(node.Line, "this value is not of the type that its tag names")
		}
		return value, true, nil
	}
	text := node.Value
	if strings.Contains(text, "$") {
		if text, known, err = d.interpolate(node, keys, at, listed); !known {
			return nil, false, err
		}
	}
	cast := castFor(keys)
	if cast == nil {
		return text, true, nil
	}
	if value, err = cast(text); err != nil {
		wanted := "a number"
		if _, err := cast("true"); err == nil {
			wanted = "true or false"
		}
		return nil, false, d.source.Errorf(node.Line, "%s must be %s", keys[len(keys)-1], wanted)
	}
	return value, true, nil
}

func (d *document) interpolate(node *yaml.Node, keys []string, at address, listed bool) (text string, known bool, err error) {
	e, err := d.expand(node.Value, d.variable)
	if err != nil {
		return "", false, d.source.Errorf(node.Line, "%w", err)
	}
	open := unsettled{at: at, origin: d.source.At(node.Line), required: e.required, listed: listed}
	switch {
	case len(e.unset) > 0:
		open.why = whyUnset(e.unset[0])
		d.unknowns = append(d.unknowns, open)
	case e.perSample != "":
		open.why, open.guessed = fmt.Sprintf("Inspect sets %s for each sample, and only its default is known", e.perSample), true
		d.unknowns = append(d.unknowns, open)
	}
	ofService := len(keys) > 2 && keys[0] == "services"
	if ofService && keys[2] == "environment" && !d.live {
		name, _, assigned := strings.Cut(node.Value, "=")
		switch {
		case len(e.unset) > 0 && !listed:
			return "", true, nil
		case !listed:
			return withhold(e.text), true, nil
		case assigned && !strings.Contains(name, "$"):
			return name + "=" + withhold(strings.TrimPrefix(e.text, name+"=")), true, nil
		}
		// The name itself comes from a variable.
		name, value, _ := strings.Cut(e.text, "=")
		return name + "=" + withhold(value), len(e.unset) == 0, nil
	}
	// A run goes on as Compose does where no control is at stake, and says so.
	blank := d.live && ofService && slices.Contains([]string{"environment", "command", "entrypoint", "labels", "healthcheck"}, keys[2])
	return e.text, len(e.unset) == 0 || blank, nil
}

func withhold(value string) string {
	if value == "" {
		return ""
	}
	return withheld
}

func whyUnset(name string) string {
	if strings.HasPrefix(name, samplePrefix) {
		return fmt.Sprintf("Inspect sets %s for each sample, and it is not set here", name)
	}
	return fmt.Sprintf("the variable %s is not set", name)
}

// casts has compose-go's conversions of text by the last key of their patterns, since trying each
// pattern on each value is slow.
var casts = sync.OnceValue(func() map[string]map[tree.Path]interpolation.Cast {
	byKey := map[string]map[tree.Path]interpolation.Cast{}
	for pattern, cast := range loader.ToOptions(&types.ConfigDetails{}, nil).Interpolate.TypeCastMapping {
		if byKey[pattern.Last()] == nil {
			byKey[pattern.Last()] = map[tree.Path]interpolation.Cast{}
		}
		byKey[pattern.Last()][pattern] = cast
	}
	return byKey
})

func castFor(keys []string) interpolation.Cast {
	if len(keys) < 3 {
		return nil
	}
	last := keys[len(keys)-1]
	if keys[len(keys)-2] == "ulimits" {
		last = tree.PathMatchAll
	}
	candidates := casts()[last]
	if candidates == nil {
		return nil
	}
	var path tree.Path
	for _, key := range keys {
		path = path.Next(key)
	}
	for pattern, cast := range candidates {
		if path.Matches(pattern) {
			return cast
		}
	}
	return nil
}
