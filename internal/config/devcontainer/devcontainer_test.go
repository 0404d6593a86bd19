package devcontainer

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
)

func readIn(folder, text string) ([]manifest.Sandbox, error) {
	return Read(manifest.Source{
		Path: "devcontainer.json", Text: []byte(text), Folder: manifest.HostPath(folder), Home: "/home/u", Workspace: "/elsewhere",
		Variable: func(name string) (string, bool) {
			value, set := map[string]string{"HOME": "/home/u", "TOKEN": "hunter2-value"}[name]
			return value, set
		},
	})
}

func read(t *testing.T, text string) manifest.Sandbox {
	t.Helper()
	sandboxes, err := readIn("/src/app/.devcontainer", text)
	if err != nil {
		t.Fatal(err)
	}
	return sandboxes[0]
}

func gapLines(c *controls.Controls, section controls.Section) (lines []int) {
	for _, gap := range c.Gaps {
		if gap.Section == section {
			lines = append(lines, gap.Line)
		}
	}
	return lines
}

func TestEveryFactHasItsLine(t *testing.T) {
	s := read(t, `{ // a comment
	"build": {"dockerfile": "Dockerfile"},
	"runArgs": ["--cap-add=NET_ADMIN",
		"--memory", "1g", "--user", "0"],
	"containerUser": "root", "remoteUser": "1000",
	"mounts": [
		"source=${localEnv:HOME}${localEnv:USERPROFILE}/.ssh,target=${containerWorkspaceFolder}/.ssh,type=bind,readonly",
		{"source": "history-${devcontainerId}", "target": "/history", "type": "volume"},
		"source=${localEnv:CACHE:/var/a:b},target=/cache,type=bind",
	],
	"appPort": [3000, "8000:80"],
	"forwardPorts": [9000, "db:5432"],
	"containerEnv": {"KEY": "${localEnv:TOKEN}", "GONE": "1"},
	"remoteEnv": {"GONE": null, "PATH": "${containerEnv:PATH}:/opt"},
	"securityOpt": ["seccomp=unconfined"],
	"postStartCommand": ["sudo", "firewall.sh"],
	"initializeCommand": "true",
}`)
	c := s.Controls
	want := []controls.Mount{
		{Path: "/", Line: 1}, {Path: "/cache", Source: "/var/a:b", Line: 9},
		{Path: "/history", Type: "volume", Volume: "history-${devcontainerId}", Line: 8},
		{Path: "/workspaces/app", Source: "/src/app", Line: 1}, {Path: "/workspaces/app/.ssh", Source: "/home/u/.ssh", ReadOnly: true, Line: 7},
	}
	if !slices.Equal(c.Mounts.List, want) {
		t.Errorf("mounts: %+v", c.Mounts.List)
	}
	for got, want := range map[string]string{
		fmt.Sprint(c.Identity.UID, c.Identity.Line, c.Capabilities.Held()): "1000 5 []",
		fmt.Sprint(c.Limits.List, c.Limits.Line):                           "[{memory memory.max 1073741824}] 4",
		fmt.Sprint(c.Ports.List):                                           "[{tcp 80 0.0.0.0 11} {tcp 3000 127.0.0.1 11} {tcp 9000 127.0.0.1 12}]",
		fmt.Sprint(c.Environment.Names):                                    "[KEY PATH]",
		fmt.Sprint(c.Syscalls.Filters, c.Syscalls.Line, c.Image.Line):      "0 15 2",
		fmt.Sprint(len(c.Gaps), gapLines(c, controls.FirewallSection)):     "1 [16]",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if text, _ := json.Marshal(c); strings.Contains(string(text), "hunter2") || !slices.Contains(s.Secrets, "hunter2-value") {
		t.Errorf("secrets %q, controls %s", s.Secrets, text)
	}
	if !strings.Contains(strings.Join(s.Assumptions, " "), "initializeCommand on line 17") {
		t.Error(s.Assumptions)
	}
}

func TestWhatTheFileCannotTell(t *testing.T) {
	for property, section := range map[string]controls.Section{
		`"mounts": ["source=${localEnv:UNSET}/x,target=/x,type=bind"]`: controls.MountsSection,
		`"runArgs": ["--memory", "${localEnv:UNSET}"]`:                 controls.LimitsSection,
		`"runArgs": ["--network=${localEnv:UNSET}"]`:                   controls.NetworkSection,
		`"runArgs": ["${localEnv:UNSET}", "--rm"]`:                     controls.NamespacesSection,
		`"runArgs": ["--new", "value"]`:                                controls.SyscallsSection,
		`"containerEnv": {"KEY": "${localEnv:UNSET}"}`:                 controls.EnvironmentSection,
		`"remoteUser": "node"`:                                         controls.IdentitySection,
		`"features": {"example.test/features/node:1": {}}`:             controls.CapabilitiesSection,
		`"privileged": true, "postCreateCommand": "setup.sh"`:          controls.FirewallSection,
	} {
		c := read(t, "{\"image\": \"box\", \"containerUser\": \"0\",\n"+property+"}").Controls
		if !slices.Contains(gapLines(c, section), 2) || len(c.Mounts.List) != 2 {
			t.Errorf("%s: gaps %+v, mounts %+v", property, c.Gaps, c.Mounts.List)
		}
	}
	if c := read(t, `{"image": "box", "containerUser": "0", "postCreateCommand": "setup.sh", "workspaceMount": ""}`).Controls; len(c.Gaps) > 0 || len(c.Mounts.List) > 1 {
		t.Errorf("gaps %+v, mounts %+v", c.Gaps, c.Mounts.List)
	}
}

func TestComposeServiceWithTheFilesOwnSettings(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"base.yml": "services:\n  db: {image: db}\n  app:\n    image: box\n    user: '0'\n    volumes:\n      - /srv:/srv\n",
		"more.yml": "services:\n  app:\n    network_mode: none\n",
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	sandboxes, err := readIn(folder, `{"dockerComposeFile": ["base.yml", "more.yml"], "service": "app",
		"remoteUser": "7", "mounts": ["type=bind,src=/etc,dst=/x"], "runArgs": ["--privileged"]}`)
	if err != nil {
		t.Fatal(err)
	}
	c := sandboxes[0].Controls
	if c.Identity.UID != 7 || c.Network.Reach != controls.ReachesNothing || c.Network.File != "more.yml" || c.Capabilities.Privileged {
		t.Errorf("%+v %+v %+v", c.Identity, c.Network, c.Capabilities)
	}
	if m := c.Mounts.List; len(m) != 3 || m[1].Line != 7 || m[2].File != "devcontainer.json" || m[2].Line != 2 {
		t.Errorf("%+v", c.Mounts)
	}
	if _, err := readIn(folder, `{"dockerComposeFile": "base.yml", "service": "web"}`); err == nil || !strings.Contains(err.Error(), "db, app") {
		t.Error(err)
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"name": "x"}`: "names no container",
		"{\"image\": \"box\",\n\"runArgs\": [\"--network none\"]}": ":2: read --network: a space",
		"{\"image\": \"box\",\n\"runArgs\": [\"--rm\", \"box\"]}":  ":2: read the flags",
		`{"image": "box", "runArgs": "--rm"}`:                      "runArgs cannot be a JSON string",
		`{"image": "box", "mounts": [1]}`:                          "a mount must be",
		`{"dockerComposeFile": "c.yml"}`:                           "add service",
		`{"dockerComposeFile": ".", "service": "a"}`:               "not a regular file",
	} {
		if _, err := readIn(t.TempDir(), text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
