// Package version tells which build of sandcheck is running.
package version

import (
	"cmp"
	"runtime/debug"
	"slices"
	"sync"
)

// Module is sandcheck's path as a Go module.
const Module = "github.com/sandcheck/sandcheck"

// Unstamped is the version of a build that the toolchain gave none.
const Unstamped = "devel"

// buildInfo is parsed once, as every record asks for it.
var buildInfo = sync.OnceValue(func() *debug.BuildInfo {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(info, &debug.BuildInfo{})
})

// String returns the version of the sandcheck in this program, which may be someone else's.
func String() string { return In(buildInfo()) }

// In returns the version of the sandcheck in a build, as the Go toolchain stamped it.
func In(build *debug.BuildInfo) string {
	module := &build.Main
	if i := slices.IndexFunc(build.Deps, func(m *debug.Module) bool { return m.Path == Module }); i >= 0 {
		module = cmp.Or(build.Deps[i].Replace, build.Deps[i])
	}
	if module.Version == "" || module.Version == "(devel)" {
		return Unstamped
	}
	return module.Version
}

// Commit returns the commit that was built, or "" for a build that was not made in a clone.
func Commit() string {
	for _, setting := range buildInfo().Settings {
		if setting.Key == "vcs.revision" {
			return setting.Value
		}
	}
	return ""
}
