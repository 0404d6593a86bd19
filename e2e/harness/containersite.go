//go:build linux

package harness

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

// ContainerSite is an engine, and an account on its host that runs one check.
type ContainerSite struct {
	T     *testing.T
	E     *testbed.Engine
	A     *testbed.Account
	check string
	model string
	Image testbed.Image
}

func NewContainerSite(t *testing.T, engine testbed.Runtime, check string) ContainerSite {
	e := testbed.NeedEngine(t, engine)
	return ContainerSite{T: t, E: e, A: e.NewAccount(t, testbed.Root), check: check, model: "extends: multi-tenant", Image: testbed.BusyboxImage}
}

// Run checks a container that has some flags. No flag or path of a test's has a space in it.
func (c ContainerSite) Run(flags string) Outcome {
	c.T.Helper()
	return c.RunImage(flags, c.E.Image(c.T, c.Image))
}

func (c ContainerSite) RunImage(flags, image string) Outcome {
	c.T.Helper()
	command := slices.Concat([]string{c.E.Name, "run"}, strings.Fields(flags), []string{image})
	return Invocation{Model: c.model, Wrapper: command}.With("--yes", "--only", c.check).Run(c.T, c.A)
}

// Inspect makes a container without starting it, and checks what the engine says of it.
func (c ContainerSite) Inspect(flags string) Outcome {
	c.T.Helper()
	id := c.E.Do(c.T, slices.Concat([]string{"create"}, strings.Fields(flags), []string{c.E.Image(c.T, c.Image)})...)
	c.T.Cleanup(func() { c.E.Remove(c.T, id) })
	file := c.A.WriteFile("inspect.json", c.E.Do(c.T, "inspect", id), 0o644)
	return OutcomeOf(c.T, Finish(c.T, c.A.Command("sandcheck", "inspect", "--format", "json", "--only", c.check, file)))
}

// OnHost runs a command on the engine's host.
func (c ContainerSite) OnHost(name string, args ...string) {
	c.T.Helper()
	if said, err := c.E.Command(name, args...).CombinedOutput(); err != nil {
		c.T.Fatalf("%s: %v: %s", name, err, said)
	}
}

// MisnamedRuntime returns a runtime that is named after gVisor, and is runc.
func (c ContainerSite) MisnamedRuntime() string {
	c.T.Helper()
	const name, settingsFile = "runsc-by-name", "/etc/docker/daemon.json"
	runc := testbed.Need(c.T, testbed.Runc)
	if c.E.Name == string(testbed.Podman) {
		return c.A.Symlink(runc, name)
	}
	var settings map[string]json.RawMessage
	var runtimes map[string]map[string]string
	text, err := os.ReadFile(c.E.Path(settingsFile))
	if err != nil || json.Unmarshal(text, &settings) != nil || json.Unmarshal(settings["runtimes"], &runtimes) != nil {
		c.T.Fatalf("read the engine's settings: %v: %s", err, text)
	}
	runtimes[name] = map[string]string{"path": runc}
	settings["runtimes"], _ = json.Marshal(runtimes)
	text, _ = json.Marshal(settings)
	if err := os.WriteFile(c.E.Path(settingsFile), text, 0o644); err != nil {
		c.T.Fatal(err)
	}
	c.OnHost("sh", "-c", `kill -HUP "$(cat /run/docker.pid)"`)
	for giveUp := time.Now().Add(time.Minute); !strings.Contains(c.E.Do(c.T, "info", "--format", "{{.Runtimes}}"), name); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(giveUp) {
			c.T.Fatal("the engine did not reload its runtimes")
		}
	}
	return name
}
