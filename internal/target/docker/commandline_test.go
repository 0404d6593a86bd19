package docker

import (
	"strings"
	"testing"
)

func TestRunCommandsAreToldFromWrappers(t *testing.T) {
	for command, arguments := range map[string]string{
		"docker run box":                                     "box",
		"/usr/bin/podman container run -it box":              "-it box",
		"docker -H tcp://engine.test:2376 --tls run box":     "box",
		"docker --context run run box":                       "box",
		"docker -Hunix:///run/d.sock run box":                "box",
		"sudo -u docker env -u X A=b podman --root=/r run b": "b",
		"docker exec -i box":                                 "",
		"docker compose run agent":                           "",
		"docker -H":                                          "",
		"ssh host docker run box":                            "",
		"env":                                                "",
		"":                                                   "",
	} {
		line, _ := splitCommand(strings.Fields(command))
		if got := strings.Join(line.arguments, " "); got != arguments || IsRun(strings.Fields(command)) != (arguments != "") {
			t.Errorf("%q has the arguments %q, want %q", command, got, arguments)
		}
	}
}
