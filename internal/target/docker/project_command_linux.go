package docker

import (
	"path"
	"slices"
	"strings"

	api "github.com/moby/moby/api/types/container"

	"github.com/sandcheck/sandcheck/internal/config/compose"
)

// script returns what a command has a shell run, if that is what it does.
func script(command []string) (text string, isScript bool) {
	if len(command) < 3 || !slices.Contains([]string{"sh", "bash", "ash", "dash"}, path.Base(command[0])) || !strings.HasPrefix(command[1], "-") || !strings.HasSuffix(command[1], "c") {
		return "", false
	}
	return command[2], true
}

// onlyWaits reports whether a command does no more than keep its container alive.
func onlyWaits(command []string) bool {
	if text, isScript := script(command); isScript {
		return !strings.ContainsAny(strings.TrimSpace(text), ";&|\n`$") && onlyWaits(strings.Fields(strings.TrimPrefix(text, "exec ")))
	}
	return len(command) == 0 || slices.Contains([]string{"tail", "sleep", "cat"}, path.Base(command[0])) ||
		len(command) == 1 && slices.Contains([]string{"sh", "bash"}, path.Base(command[0]))
}

// keepsCommand reports whether the probe must start beside the service's own command, as the tools
// of the Inspect framework do: that may set up the sandbox, and does not pass on arguments.
func keepsCommand(s *compose.Service) bool {
	whole := slices.Concat(s.Spec.Entrypoint, s.Spec.Command)
	if onlyWaits(whole) || passesOn(whole) {
		return false
	}
	_, isScript := script(whole)
	return isScript && len(s.Spec.Entrypoint) > 0 || s.MayFilter() && !onlyWaits(s.Spec.Command)
}

// runProbe makes the agent's service start the probe, where it can.
func (c *projectCopy) runProbe(config *api.Config, probe []string) {
	whole := slices.Concat(config.Entrypoint, config.Cmd)
	switch {
	case keepsCommand(c.agent):
	case config.Entrypoint != nil && (len(config.Entrypoint) == 0 || onlyWaits(whole)):
		// The image's own entrypoint must not come back.
		config.Entrypoint, config.Cmd = probe[:1], probe[1:]
		c.run.Deviate("the probe took the place of the service's entrypoint and command")
	case passesOn(config.Cmd):
		config.Cmd = slices.Concat(config.Cmd, probe)
	default:
		config.Cmd = probe
		c.run.Deviate("the probe took the place of the service's command")
	}
}
