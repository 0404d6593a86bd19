package docker

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/config/container"
)

// commandLine is a `docker run` command line in its parts.
type commandLine struct {
	// launcher is what starts the engine's command: env or sudo, with their arguments.
	launcher []string
	program  string
	engine   container.Engine
	// options stand between the program and "run", and arguments after that.
	options, arguments []string
}

// IsRun tells a command line that has Docker or Podman run a container from any other wrapper.
func IsRun(command []string) bool {
	_, ok := splitCommand(command)
	return ok
}

func splitCommand(command []string) (line commandLine, ok bool) {
	at := 0
	for at < len(command) && launcherOperands(command[at]) != nil {
		operands := launcherOperands(command[at])
		for at++; at < len(command) && (strings.HasPrefix(command[at], "-") || strings.Contains(command[at], "=")); at++ {
			if slices.Contains(operands, command[at]) {
				at++
			}
		}
	}
	if at >= len(command) {
		return line, false
	}
	line = commandLine{launcher: command[:at], program: command[at]}
	switch filepath.Base(line.program) {
	case "docker":
		line.engine = container.Docker
	case "podman", "podman-remote":
		line.engine = container.Podman
	default:
		return commandLine{}, false
	}
	rest := command[at+1:]
	for at = 0; at < len(rest) && strings.HasPrefix(rest[at], "-"); at++ {
		if !strings.Contains(rest[at], "=") && !isSwitch(rest[at]) && (len(rest[at]) == 2 || strings.HasPrefix(rest[at], "--")) {
			at++
		}
	}
	line.options, rest = rest[:min(at, len(rest))], rest[min(at, len(rest)):]
	if len(rest) > 0 && rest[0] == "container" {
		rest = rest[1:]
	}
	if len(rest) == 0 || rest[0] != "run" {
		return commandLine{}, false
	}
	line.arguments = rest[1:]
	return line, true
}

// launcherOperands returns the options of a launcher that take the next word, and nil for any other program.
func launcherOperands(program string) []string {
	switch filepath.Base(program) {
	case "env":
		return []string{"-u", "--unset", "-C", "--chdir"}
	case "sudo":
		return []string{"-u", "--user", "-g", "--group", "-D", "--chdir"}
	}
	return nil
}

// isSwitch reports whether an option of docker or podman itself has no value.
func isSwitch(option string) bool {
	return slices.Contains([]string{"-D", "--debug", "--tls", "--tlsverify", "-r", "--remote", "--syslog", "--noout", "--transient-store"}, option)
}

func (l commandLine) usesSudo() bool {
	return slices.ContainsFunc(l.launcher, func(word string) bool { return filepath.Base(word) == "sudo" })
}
