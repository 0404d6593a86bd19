package docker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	api "github.com/moby/moby/api/types/container"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/record"
)

// findPodman returns the service that the command line names. A podman that works by itself gets a
// private one with the same options, as only that is sure to have the same containers.
func (r *run) findPodman(ctx context.Context, line commandLine) (endpoint, error) {
	address := cmp.Or(valueAfter(line.options, "--url"), valueAfter(line.launcher, "CONTAINER_HOST"), r.variable("CONTAINER_HOST"))
	if at, ok := plainEndpoint(address); ok {
		return at, nil
	}
	connection := cmp.Or(address, valueAfter(line.options, "--connection"), valueAfter(line.options, "-c"), r.variable("CONTAINER_CONNECTION"))
	switch {
	case connection != "" || slices.Contains(line.options, "--remote") || slices.Contains(line.options, "-r") || filepath.Base(line.program) == "podman-remote":
		return endpoint{}, errors.New("a remote Podman needs a unix:// or tcp:// address in --url or CONTAINER_HOST; forward its socket, or run sandcheck on its machine")
	case line.usesSudo():
		return endpoint{}, errors.New("the service of `sudo podman` would be root's alone; leave sudo out, and run sandcheck itself with it")
	}
	return r.servePodman(ctx, line)
}

// valueAfter returns the value of NAME=VALUE or of NAME VALUE.
func valueAfter(words []string, name string) string {
	for i, word := range words {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			return value
		} else if word == name && i+1 < len(words) {
			return words[i+1]
		}
	}
	return ""
}

// askPodman inspects an object by Podman's own API, which tells more than the one that it shares with Docker.
func (e *engine) askPodman(ctx context.Context, object string, answer any) error {
	web := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return e.Dialer()(ctx) },
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://podman/v4.0.0/libpod/"+object+"/json", nil)
	if err != nil {
		return err
	}
	response, err := web.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return json.NewDecoder(response.Body).Decode(answer)
	case http.StatusNotFound:
		return fmt.Errorf("ask Podman about %s: %w", object, errdefs.ErrNotFound)
	}
	return fmt.Errorf("ask Podman about %s: %s", object, response.Status)
}

// podmanRuntime names the runtime, which the shared API always calls "oci".
func (e *engine) podmanRuntime(ctx context.Context, id string) (string, error) {
	var described struct{ OCIRuntime string }
	if err := e.askPodman(ctx, "containers/"+id, &described); err != nil || described.OCIRuntime == "" {
		return "", cmp.Or(err, errors.New("it names no runtime"))
	}
	return described.OCIRuntime, nil
}

// unnameAnonymous takes the names of a container's own volumes out of its binds, where Podman lists them
// as if the user had asked for them by name.
func (e *engine) unnameAnonymous(ctx context.Context, c api.InspectResponse) error {
	created, _ := time.Parse(time.RFC3339Nano, c.Created)
	for i, bind := range c.HostConfig.Binds {
		name, _, _ := strings.Cut(bind, ":")
		if !isID(name) {
			continue
		}
		var volume struct {
			Anonymous bool
			CreatedAt time.Time
		}
		if err := e.askPodman(ctx, "volumes/"+name, &volume); err != nil {
			return err
		}
		// An older one was made for another container.
		if volume.Anonymous && !volume.CreatedAt.Before(created) {
			c.HostConfig.Binds[i] = strings.TrimPrefix(bind, name)
		}
	}
	return nil
}

// idleSeconds ends a service that was not told of the run's death. It leaves time to answer a question.
const idleSeconds = "900"

func (r *run) servePodman(ctx context.Context, line commandLine) (endpoint, error) {
	path, err := r.Reserve(os.TempDir())
	if err != nil {
		return endpoint{}, err
	}
	life, kill := context.WithCancel(context.Background())
	service := r.command(life, line, r.Environment, "system", "service", "--time", idleSeconds, "unix://"+path)
	var words bytes.Buffer
	service.Stderr, service.SysProcAttr.Pdeathsig = &words, unix.SIGTERM
	// A rootless podman has a child of its own.
	service.Cancel = func() error { return unix.Kill(-service.Process.Pid, unix.SIGKILL) }
	ended := make(chan struct{})
	var ending error
	go func() {
		// The signal comes when the thread that started it ends.
		runtime.LockOSThread()
		defer close(ended)
		ending = service.Run()
	}()
	for {
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", path); err == nil {
			_ = conn.Close()
			break
		}
		select {
		case <-time.After(2 * time.Millisecond):
			continue
		case <-ctx.Done():
		case <-ended:
		}
		kill()
		<-ended
		return endpoint{}, &target.Failure{Fault: record.Fault{
			Message: fmt.Sprintf("no engine answers, as `podman system service` failed: %v", cmp.Or(context.Cause(ctx), ending)), ErrorOutput: strings.TrimSpace(words.String()),
		}}
	}
	// With its name gone, no container that mounts the folder can reach it.
	socket, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	stop := func() { kill(); <-ended; _ = socket.Close() }
	if err := errors.Join(err, os.Remove(path)); err != nil {
		stop()
		return endpoint{}, err
	}
	at, _ := plainEndpoint(fmt.Sprintf("unix:///proc/self/fd/%d", socket.Fd()))
	return endpoint{name: "podman's service", dial: at.dial, stop: stop}, nil
}
