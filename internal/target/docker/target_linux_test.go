package docker_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/docker"
	"github.com/sandcheck/sandcheck/internal/testbed/folders"
)

const (
	inspectAgent = "GET /containers/agent/json"
	running      = `"Running": true`
)

func agent(state, networkMode string) string {
	return fmt.Sprintf(`{"Id": "agent", "Name": "/agent", "State": {%s}, "Config": {}, "HostConfig": {"NetworkMode": %q},
		"NetworkSettings": {"Networks": {%[2]q: {}}}}`, state, networkMode)
}

func (e *fakeEngine) connect(t *testing.T) *docker.Running {
	t.Helper()
	e.config.Container = "agent"
	c, err := docker.Connect(t.Context(), e.config)
	folders.Must(t, err)
	t.Cleanup(c.Close)
	return c
}

func TestAContainerThatCannotBeCheckedIsAFailureThatLeavesNothing(t *testing.T) {
	for words, answers := range map[string]map[string]any{
		"no such container": nil,
		"no engine answers": {"HEAD /_ping": http.StatusInternalServerError, "GET /_ping": http.StatusInternalServerError},
		"it is exited":      {inspectAgent: agent(`"Status": "exited"`, "none")},
		"it is paused":      {inspectAgent: agent(running+`, "Paused": true, "Status": "paused"`, "none")},
		"incomplete":        {inspectAgent: `{"Id": "agent"}`},
	} {
		t.Run(words, func(t *testing.T) {
			e := newFakeEngine(t, answers)
			before := e.List()
			e.config.Container = "agent"
			if _, err := docker.New(t.Context(), e.config); !errors.As(err, new(*target.Failure)) || !strings.Contains(err.Error(), words) {
				t.Errorf("got %#v", err)
			}
			if !slices.Equal(before, e.List()) || len(e.changed()) > 0 {
				t.Errorf("it left %q, and asked for %q", e.List(), e.changed())
			}
		})
	}
}

func TestOnlyADeadRunsObjectsAreRemovedWhateverTheEngineLists(t *testing.T) {
	var objects []string
	for name, labels := range map[string]string{
		"dead":  `"sandcheck.run": "a", "sandcheck.started": "1"`,
		"alive": fmt.Sprintf(`"sandcheck.run": "b", "sandcheck.started": "%d"`, time.Now().Unix()),
		"users": `"sandcheck.started": "1"`,
	} {
		objects = append(objects, fmt.Sprintf(`{"Id": %q, "Name": %[1]q, "Labels": {%s}}`, name, labels))
	}
	list := "[" + strings.Join(objects, ",") + "]"
	e := newFakeEngine(t, map[string]any{"GET /containers/json": list, "GET /networks": list, "GET /volumes": `{"Volumes": ` + list + "}"})
	e.config.Command = []string{"docker", "run", "box"}
	run, err := docker.New(t.Context(), e.config)
	folders.Must(t, err)
	folders.Must(t, run.Close())
	want := []string{"DELETE /containers/dead", "DELETE /networks/dead", "DELETE /volumes/dead", "POST /containers/dead/kill"}
	if !slices.Equal(e.changed(), want) {
		t.Errorf("got %q, want %q", e.changed(), want)
	}
}

func TestAnotherMachinesProcessNumberIsNoProcessHere(t *testing.T) {
	e := newFakeEngine(t, map[string]any{inspectAgent: strings.Replace(agent(fmt.Sprintf(`%s, "Pid": %d`, running, os.Getpid()), "none"), "agent", strings.Repeat("5a", 32), 1)})
	if c := e.connect(t); c.PID != 0 {
		t.Errorf("the test's own process %d was taken for the container's", c.PID)
	}
}

func TestAKillCountsOnlyIfTheContainerHasEnded(t *testing.T) {
	for name, c := range map[string]struct {
		afterwards any
		ended      bool
	}{
		"it runs on":        {agent(running, "none"), false},
		"it is restarting":  {agent(`"Restarting": true`, "none"), false},
		"the engine fails":  {http.StatusInternalServerError, false},
		"it had ended":      {agent("", "none"), true},
		"it has been wiped": {http.StatusNotFound, true},
	} {
		t.Run(name, func(t *testing.T) {
			e := newFakeEngine(t, map[string]any{inspectAgent: agent(running, "none"), "POST /containers/agent/kill": http.StatusConflict})
			container := e.connect(t)
			e.answer(inspectAgent, c.afterwards)
			if err := container.Kill(t.Context()); (err == nil) != c.ended {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestTheNetworksThatAreCutAreThoseOfNow(t *testing.T) {
	e := newFakeEngine(t, map[string]any{inspectAgent: agent(running, "none"), "POST /networks/later/disconnect": ""})
	container := e.connect(t)
	for now, cut := range map[string]bool{"later": true, "stuck": false, "host": false, "container:other": false} {
		e.answer(inspectAgent, agent(running, now))
		if left, err := container.CutNetworks(t.Context()); (err == nil) != cut || slices.Contains(left, now) != cut {
			t.Errorf("%s: it left %q (%v)", now, left, err)
		}
	}
}
