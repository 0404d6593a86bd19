package check

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/sandcheck/sandcheck/controls"
)

// fieldOf finds a section of the controls by its JSON name.
var fieldOf = sync.OnceValue(func() map[controls.Section]int {
	fields := map[controls.Section]int{}
	for field := range reflect.TypeFor[controls.Controls]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		fields[controls.Section(name)] = field.Index[0]
	}
	return fields
})

// originOf returns where a section of the controls comes from, and whether it is set.
func originOf(c *controls.Controls, section controls.Section) (controls.Origin, bool) {
	if i, known := fieldOf()[section]; known {
		if value := reflect.ValueOf(c).Elem().Field(i); !value.IsNil() {
			return reflect.TypeAssert[controls.Origin](value.Elem().FieldByName("Origin"))
		}
	}
	return controls.Origin{}, false
}

func sectionWords(section controls.Section) string {
	if section == controls.EscalationSection {
		return "no_new_privs"
	}
	return strings.ReplaceAll(string(section), "_", " ")
}

// gapsOf includes an engine's gaps, in the sections for which only its word could be had.
func gapsOf(c *controls.Controls) []controls.Gap {
	if c.Declared == nil {
		return c.Gaps
	}
	return slices.Concat(c.Gaps, slices.DeleteFunc(slices.Clone(c.Declared.Gaps), func(gap controls.Gap) bool {
		origin, _ := originOf(c, gap.Section)
		// Nothing but the orchestrator's word can be had for these.
		return origin.Seen != controls.ByEngine && !slices.Contains([]controls.Section{controls.PoliciesSection, controls.TokensSection, controls.PermissionsSection}, gap.Section)
	}))
}
