package check

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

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
		origin, _ := c.OriginOf(gap.Section)
		// Nothing but the orchestrator's word can be had for these.
		return origin.Seen != controls.ByEngine && !slices.Contains([]controls.Section{controls.PoliciesSection, controls.TokensSection, controls.PermissionsSection}, gap.Section)
	}))
}
