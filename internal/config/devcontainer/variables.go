package devcontainer

import (
	"cmp"
	"path"
	"strings"
)

// variables fills in ${...} as the specification says.
type variables struct {
	lookUp func(name string) (value string, set bool)
	// local and inside are the workspace's folder on the host and in the container.
	local, inside string
}

// expand leaves a variable that has no value as it is written, and says so.
func (v variables) expand(text string) (expanded, unsettled string) {
	var result strings.Builder
	for rest := text; ; {
		before, after, opens := strings.Cut(rest, "${")
		reference, after, closes := strings.Cut(after, "}")
		if !opens || !closes {
			return result.String() + rest, unsettled
		}
		value, known := v.value(reference, text)
		if !known {
			value = "${" + reference + "}"
			unsettled = cmp.Or(unsettled, value+" has no value here")
		}
		result.WriteString(before + value)
		rest = after
	}
}

func (v variables) value(reference, text string) (value string, known bool) {
	switch kind, argument, _ := strings.Cut(reference, ":"); kind {
	case "localWorkspaceFolder":
		return v.local, true
	case "localWorkspaceFolderBasename":
		return path.Base(v.local), true
	case "containerWorkspaceFolder":
		return v.inside, v.inside != ""
	case "containerWorkspaceFolderBasename":
		return path.Base(v.inside), v.inside != ""
	case "devcontainerId", "containerEnv":
		// The first only tells one container's volumes from another's, and the second brings in nothing of the host.
		return "${" + reference + "}", true
	case "localEnv", "env":
		name, otherwise, hasDefault := strings.Cut(argument, ":")
		if value, set := v.lookUp(name); set {
			return value, true
		}
		// The usual way to name the home folder on any system puts these two side by side, and one is empty.
		twin := map[string]string{"HOME": "USERPROFILE", "USERPROFILE": "HOME"}[name]
		_, twinSet := v.lookUp(twin)
		return otherwise, hasDefault || twin != "" && twinSet && strings.Contains(text, ":"+twin+"}")
	}
	return "", false
}
