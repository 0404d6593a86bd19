package manifest

import (
	"path"
	"path/filepath"
	"strings"
)

// HostPath gives an absolute path of any system the form that controls have: C:\src becomes /c/src,
// which is also how Docker writes it.
func HostPath(name string) string {
	if hasDrive(name) {
		name = "/" + strings.ToLower(name[:1]) + "/" + strings.ReplaceAll(name[2:], `\`, "/")
	}
	return path.Clean(filepath.ToSlash(name))
}

func hasDrive(name string) bool {
	return len(name) > 2 && name[1] == ':' && (name[2] == '\\' || name[2] == '/') && 'a' <= name[0]|0x20 && name[0]|0x20 <= 'z'
}

// Resolve returns the host path that a file means by a name: "~" is the home folder, and a relative
// name starts at base.
func (s Source) Resolve(base, name string) string {
	switch {
	case name == "~" || strings.HasPrefix(name, "~/"):
		return path.Join(s.Home, name[1:])
	case path.IsAbs(name) || hasDrive(name):
		return HostPath(name)
	}
	return path.Join(base, name)
}
