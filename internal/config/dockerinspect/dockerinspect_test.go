package dockerinspect

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/manifest"
	"github.com/sandcheck/sandcheck/record"
)

const fromDocker = `{
  "Id": "0a", "Name": "/agent", "Image": "sha256:ab",
  "Config": {"User": "", "Image": "box:1", "Env": ["TOKEN=hunter2-value", "EMPTY="]},
  "HostConfig": {
    "Privileged": true,
    "NetworkMode": "host", "LxcConf": [], "ConsoleSize": [0, 0], "Dns": [""],
    "Binds": [
      "/srv:/srv:ro",
      "/run/docker.sock:/run/docker.sock"
    ]
  },
  "Mounts": [
    {"Source": "/etc", "Destination": "/borrowed", "RW": true}
  ]
}`

const fromPodman = `{"Id": "0b", "Name": "rootless", "OCIRuntime": "runsc", "ImageDigest": "sha256:cd",` +
	` "StaticDir": "/home/u/.local/share/containers/storage/x", "EffectiveCaps": null, "BoundingCaps": ["CAP_KILL"],` +
	` "Config": {"User": "app", "Entrypoint": "", "StopSignal": 15},` +
	` "HostConfig": {"NetworkMode": "pasta", "CgroupMode": "private", "LogConfig": {"Size": "0B"}, "PidsLimit": 0,` +
	` "Ulimits": [{"Name": "RLIMIT_CPU", "Soft": 5, "Hard": 9}], "PortBindings": {"80/tcp": [{"HostIp": "", "HostPort": "80"}]}}}`

func read(text string) ([]manifest.Sandbox, error) {
	return Read(manifest.Source{Path: "c.json", Text: []byte(text)})
}

func readOne(t *testing.T, text string) manifest.Sandbox {
	t.Helper()
	sandboxes, err := read(text)
	if err != nil || len(sandboxes) != 1 {
		t.Fatalf("%d sandboxes: %v", len(sandboxes), err)
	}
	return sandboxes[0]
}

func TestDockersFactsHaveTheirLines(t *testing.T) {
	s := readOne(t, fromDocker)
	c := s.Controls
	want := []controls.Mount{
		{Path: "/", Line: 4}, {Path: "/borrowed", Source: "/etc", Line: 13},
		{Path: "/run/docker.sock", Source: "/run/docker.sock", Line: 9}, {Path: "/srv", Source: "/srv", ReadOnly: true, Line: 8},
	}
	if !slices.Equal(c.Mounts.List, want) {
		t.Errorf("mounts: %+v", c.Mounts.List)
	}
	got := fmt.Sprintln(s.Name, s.Dialect, s.Digest, *c.Identity.HostUID, c.Capabilities.Line, c.Network.Reach, c.Network.Line, c.Environment.Names, s.Secrets)
	if got != "agent docker sha256:ab 0 5 host 6 [TOKEN] [hunter2-value]\n" {
		t.Error(got)
	}
	if text, _ := json.Marshal(c); strings.Contains(string(text), "hunter2") {
		t.Errorf("a value is in the controls: %s", text)
	}
}

func TestPodmansOwnFields(t *testing.T) {
	s := readOne(t, fromPodman)
	c := s.Controls
	got := fmt.Sprintln(s.Digest, c.Kernel.Kind, c.Capabilities.Held(), c.Capabilities.Bounding, c.Namespaces.Private, c.Network.Reach, c.Limits.List, c.Ports.List)
	if s.Dialect != record.Podman || got != "sha256:cd user-space [] [CAP_KILL] [cgroup ipc mnt net pid user uts] all [{cpu RLIMIT_CPU 9}] [{tcp 80 0.0.0.0 1}]\n" {
		t.Error(s.Dialect, got)
	}
}

func TestSeveralContainers(t *testing.T) {
	for name, text := range map[string]string{
		"a list":       "[" + fromPodman + ",\n" + fromDocker + "]",
		"JSON Lines":   fromPodman + "\r\n" + fromDocker + "\n\n",
		"two lists":    "[" + fromPodman + "]\n[" + fromDocker + "]",
		"with comment": "[" + fromPodman + ",\n" + fromDocker + "] // saved",
	} {
		sandboxes, err := read(text)
		if err != nil || len(sandboxes) != 2 || sandboxes[0].Name != "rootless" || sandboxes[1].Controls.Capabilities.Line != 6 {
			t.Errorf("%s: %+v, %v", name, sandboxes, err)
		}
	}
}

func TestWhatIsNoContainer(t *testing.T) {
	for text, want := range map[string]string{
		`[{"Id": "a", "RepoTags": [], "Config": {}}]`: "c.json:1: this describes an image",
		`[{"Name": "n", "IPAM": {}}]`:                 "a network",
		fromPodman + "\n" + `{"Mountpoint": "/v"}`:    "c.json:2: this describes a volume",
		fromPodman + "\n" + `{"Id": `:                 "line 3",
		`[]`:                                          "lists no container",
		`[1]`:                                         "not an object",
		`{"Id": "a", "State": {}}`:                    "lacks a container's Config",
		`{"Config": {}, "HostConfig": {"Privileged": "yes"}}`: "container's HostConfig.Privileged cannot be a JSON string",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
