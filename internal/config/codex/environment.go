package codex

import (
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/tree"
	"github.com/sandcheck/sandcheck/internal/config/wrapper"
)

// applyEnvironment reads shell_environment_policy. Codex inherits, excludes, sets, and then keeps
// only what is included, so an exclusion does not touch what the file sets.
func (c settings) applyEnvironment(s *wrapper.Sandbox) {
	policy := c.get("shell_environment_policy")
	included := policy.Get("include_only").Texts()
	for _, filter := range policy.Get("filters").Members() {
		if filter.OneOf("include", "exclude") == "include" {
			included = append(included, filter.Key)
		}
	}
	inherit := policy.Get("inherit").OneOf("all", "core", "none")
	closed := inherit == "core" || inherit == "none"
	if set := policy.Get("set"); set.IsSet() || closed {
		s.SetVariables(set.Line, slices.DeleteFunc(slices.Clone(set.Members()), func(variable *tree.Value) bool {
			return len(included) > 0 && !slices.ContainsFunc(included, func(pattern string) bool {
				matches, _ := path.Match(strings.ToUpper(pattern), strings.ToUpper(variable.Key))
				return matches
			})
		}))
	}
	// A shell's profile may export anything.
	if !policy.Get("experimental_use_profile").IsTrue() && closed {
		s.Settle(controls.EnvironmentSection)
	}
	policy.Pass(tree.List, "exclude")
	policy.Pass(tree.Boolean, "ignore_default_excludes")
	s.NoteUnknownKeys(policy, controls.EnvironmentSection)
}
