// Package environ reads and changes an environment that is a list of NAME=VALUE, as os.Environ gives.
package environ

import (
	"slices"
	"strings"
)

// Lookup returns a variable's value. The last of several counts, as it does for os/exec.
func Lookup(environment []string, name string) (value string, set bool) {
	for _, entry := range slices.Backward(environment) {
		if value, set = strings.CutPrefix(entry, name+"="); set && name != "" {
			return value, true
		}
	}
	return "", false
}

// Get returns a variable's value, or "" if it is not set.
func Get(environment []string, name string) string {
	value, _ := Lookup(environment, name)
	return value
}

// With returns a copy of an environment in which the added entries replace any of their names.
func With(environment, added []string) []string {
	environment = slices.Clone(environment)
	for _, entry := range added {
		name, _, _ := strings.Cut(entry, "=")
		environment = append(slices.DeleteFunc(environment, func(old string) bool { return strings.HasPrefix(old, name+"=") }), entry)
	}
	return environment
}
