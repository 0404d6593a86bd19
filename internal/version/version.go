// Package version tells which build of sandcheck is running.
package version

import (
	"runtime/debug"
	"slices"
	"sync"
)

// buildInfo is parsed once, as every record asks for it.
var buildInfo = sync.OnceValues(debug.ReadBuildInfo)

// String returns the module's version as the Go toolchain stamped it.
func String() string {
	if info, ok := buildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// Commit returns the commit that was built, or "" for a build that was not made in a clone.
func Commit() string {
	info, ok := buildInfo()
	if !ok {
		return ""
	}
	i := slices.IndexFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "vcs.revision" })
	if i < 0 {
		return ""
	}
	return info.Settings[i].Value
}
