package docker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
)

// The labels on all that a run makes. They tell the next run whether that one is still alive.
const (
	runLabel     = "sandcheck.run"
	machineLabel = "sandcheck.machine"
	// viewLabel tells the users, boots and PID namespaces apart in which processLabel means something.
	viewLabel    = "sandcheck.view"
	processLabel = "sandcheck.process"
	startedLabel = "sandcheck.started"
)

// longestRun is when a run that cannot be seen from here is taken for dead.
const longestRun = 24 * time.Hour

func labelsOf(id string) map[string]string {
	view, birth := process.Own()
	return map[string]string{
		runLabel: id, machineLabel: machineName(), viewLabel: view,
		processLabel: birth, startedLabel: strconv.FormatInt(time.Now().Unix(), 10),
	}
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

func machineName() string {
	id, _ := os.ReadFile("/etc/machine-id")
	name, _ := os.Hostname()
	return digest(string(id), name)
}

// isAbandoned reports whether the run that set these labels is known to be over.
func isAbandoned(labels map[string]string) bool {
	seconds, err := strconv.ParseInt(labels[startedLabel], 10, 64)
	if err != nil {
		return false
	}
	if ended, known := process.HasEnded(labels[viewLabel], labels[processLabel]); known {
		return ended
	}
	age := time.Since(time.Unix(seconds, 0))
	var system unix.Sysinfo_t
	beforeBoot := labels[machineLabel] == machineName() && unix.Sysinfo(&system) == nil && age > time.Duration(system.Uptime)*time.Second
	return beforeBoot || age > longestRun
}

// removeLabelled removes the containers, networks and volumes with a label that are chosen by their others.
func (r *run) removeLabelled(label string, chosen func(labels map[string]string) bool) error {
	ctx, cancel := r.toFinish()
	defer cancel()
	filters := client.Filters{}.Add("label", label)
	isOurs := func(labels map[string]string) bool {
		name, value, hasValue := strings.Cut(label, "=")
		return labels[name] != "" && (!hasValue || labels[name] == value) && chosen(labels)
	}
	containers, err := r.engine.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: filters})
	if err != nil {
		return err
	}
	var problems []error
	for _, c := range containers.Items {
		if isOurs(c.Labels) {
			problems = append(problems, r.engine.remove(ctx, c.ID))
		}
	}
	networks, err := r.engine.NetworkList(ctx, client.NetworkListOptions{Filters: filters})
	problems = append(problems, err)
	for _, n := range networks.Items {
		if isOurs(n.Labels) {
			_, err := r.engine.NetworkRemove(ctx, n.ID, client.NetworkRemoveOptions{})
			problems = append(problems, err)
		}
	}
	volumes, err := r.engine.VolumeList(ctx, client.VolumeListOptions{Filters: filters})
	problems = append(problems, err)
	for _, v := range volumes.Items {
		if isOurs(v.Labels) {
			_, err := r.engine.VolumeRemove(ctx, v.Name, client.VolumeRemoveOptions{})
			problems = append(problems, err)
		}
	}
	return errors.Join(slices.DeleteFunc(problems, errdefs.IsNotFound)...)
}

// remove kills a container, and removes it with its anonymous volumes.
func (e *engine) remove(ctx context.Context, id string) error {
	// Podman's removal would first wait for it to stop by itself.
	_, _ = e.ContainerKill(ctx, id, client.ContainerKillOptions{Signal: "KILL"})
	for {
		_, err := e.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		if errdefs.IsNotFound(err) {
			return nil
		} else if !errdefs.IsConflict(err) || ctx.Err() != nil {
			return err
		}
		// Another run is removing it too.
		time.Sleep(50 * time.Millisecond)
	}
}

func (r *run) scratchName(purpose string) string { return "sandcheck-" + r.id + "-" + digest(purpose) }

// scratchVolume returns the run's own volume for a purpose, which it makes at the first call.
func (r *run) scratchVolume(purpose string) (string, error) {
	name := r.scratchName(purpose)
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, made := r.scratch[name]; made {
		return name, nil
	}
	ctx, cancel := r.toFinish()
	defer cancel()
	r.made.Store(true)
	if _, err := r.engine.VolumeCreate(ctx, client.VolumeCreateOptions{Name: name, Labels: r.labels}); err != nil {
		return "", fmt.Errorf("make a scratch volume: %w", err)
	}
	r.scratch[name] = purpose
	return name, nil
}
