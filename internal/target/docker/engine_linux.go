package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/config/container"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/target"
	"github.com/sandcheck/sandcheck/internal/target/local"
	"github.com/sandcheck/sandcheck/record"
)

// engine is a connection to Docker or Podman.
type engine struct {
	*client.Client
	kind container.Engine
	// inView says that it listens in a process of this machine.
	inView bool
	// learn sets version and local, which says that the engine has this machine's kernel and files. A
	// run on a running container does not wait for it, as the engine has to ask its runtimes.
	learn   func() error
	version client.ServerVersionResult
	local   bool
	// socket is its path, if it listens on this machine for everyone.
	socket string
	// stop ends a service that the run started.
	stop func()
}

func (e *engine) close() {
	_ = e.Close()
	if e.stop != nil {
		e.stop()
	}
}

// endpoint is a way to an engine's API.
type endpoint struct {
	name, socket string
	dial         func(context.Context) (net.Conn, error)
	stop         func()
}

const dockerSocket = "/var/run/docker.sock"

// connect finds the engine that a command line would use. Without one, it is the environment's.
func (r *run) connect(ctx context.Context, line commandLine) (*engine, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, max(r.Timeout, time.Second), errors.New("it did not answer in time"))
	defer cancel()
	if line.program == "" {
		line = r.usualCommand()
	}
	find := r.findDocker
	if line.engine == container.Podman {
		find = r.findPodman
	}
	at, err := find(ctx, line)
	if err != nil {
		return nil, err
	}
	e := &engine{kind: container.Docker, socket: at.socket, stop: at.stop}
	var isPodman atomic.Bool
	// The host is only a name for requests: the endpoint has the connection.
	e.Client, err = client.New(client.WithHost("unix://"+dockerSocket), client.WithDialContext(func(ctx context.Context, _, _ string) (net.Conn, error) {
		return at.dial(ctx)
	}), client.WithHTTPResponseHook(func(response *http.Response) {
		if response.Header.Get("Libpod-Api-Version") != "" {
			isPodman.Store(true)
		}
	}))
	if err != nil {
		return nil, err
	}
	// The client words a failure to connect in terms of that name.
	conn, err := at.dial(ctx)
	if err == nil {
		e.inView = hasPeerInView(conn)
		_ = conn.Close()
		_, err = e.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true})
	}
	if err != nil {
		e.close()
		return nil, unreachable(at.name, cmp.Or(context.Cause(ctx), err))
	}
	if isPodman.Load() {
		e.kind = container.Podman
	}
	e.learn = sync.OnceValue(func() (err error) {
		ctx, cancel := r.toFinish()
		defer cancel()
		if e.version, err = e.ServerVersion(ctx, client.ServerVersionOptions{}); err != nil {
			return unreachable(at.name, err)
		}
		e.local = e.inView && e.kernelRelease() == local.Kernel().Version
		if e.version.Arch != runtime.GOARCH && r.ProbePath == "" {
			return failure("the engine runs on "+e.version.Arch+", and this probe is built for "+runtime.GOARCH, "put a probe for it in the image, and name that with --probe-path")
		}
		return nil
	})
	return e, nil
}

func unreachable(name string, err error) error {
	if errors.Is(err, os.ErrPermission) {
		return failure("no permission to use the engine at "+name+": permission denied", "run sandcheck as a user who may run containers, such as one in the docker group")
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		err = call.Err
	}
	return failure(fmt.Sprintf("no engine answers at %s: %v", name, err), "start Docker or Podman, or set DOCKER_HOST to where it listens")
}

func (e *engine) kernelRelease() string {
	for _, component := range e.version.Components {
		if release := component.Details["KernelVersion"]; release != "" {
			return release
		}
	}
	return ""
}

// hasPeerInView reports whether another process that this one can see listens at the far end.
func hasPeerInView(conn net.Conn) (inView bool) {
	socket, isLocal := conn.(*net.UnixConn)
	if !isLocal {
		return false
	}
	raw, err := socket.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		inView = err == nil && peer.Pid != 0 && int(peer.Pid) != os.Getpid()
	}) == nil && inView
}

// variable looks a name up in the user's environment.
func (r *run) variable(name string) string {
	return environ.Get(r.Environment, name)
}

// usualCommand is Docker's, unless only Podman is there.
func (r *run) usualCommand() commandLine {
	_, noPodman := exec.LookPath("podman")
	if r.variable("DOCKER_HOST") == "" && !r.hasContext() && (r.variable("CONTAINER_HOST") != "" || noPodman == nil && !r.Host().Look(dockerSocket).Exists()) {
		return commandLine{program: "podman", engine: container.Podman}
	}
	return commandLine{program: "docker", engine: container.Docker}
}

// hasContext reports whether the user has chosen one of Docker's contexts.
func (r *run) hasContext() bool {
	var settings struct{ CurrentContext string }
	text, _ := os.ReadFile(filepath.Join(cmp.Or(r.variable("DOCKER_CONFIG"), r.Host().InHome(".docker")), "config.json"))
	_ = json.Unmarshal(text, &settings)
	return cmp.Or(r.variable("DOCKER_CONTEXT"), settings.CurrentContext, "default") != "default"
}

// findDocker leaves all but plain addresses to the user's own docker, which knows their contexts, keys and ssh.
func (r *run) findDocker(ctx context.Context, line commandLine) (endpoint, error) {
	address := cmp.Or(r.variable("DOCKER_HOST"), "unix://"+dockerSocket)
	plain := len(line.launcher)+len(line.options) == 0 && !r.hasContext()
	if !plain {
		var err error
		if address, err = r.ask(ctx, line, r.Environment, "context", "inspect", "--format", "{{.Endpoints.docker.Host}}"); err != nil {
			return endpoint{}, err
		}
	}
	at, ok := plainEndpoint(address)
	if ok && !line.usesSudo() && (at.socket != "" || plain && r.variable("DOCKER_TLS_VERIFY")+r.variable("DOCKER_TLS") == "") {
		return at, nil
	}
	// A relay has no words for its failures.
	if _, err := r.ask(ctx, line, r.Environment, "version", "--format", "{{.Server.Version}}"); err != nil {
		return endpoint{}, err
	}
	at.name, at.dial = address, func(context.Context) (net.Conn, error) { return r.relay(line) }
	return at, nil
}

func plainEndpoint(address string) (endpoint, bool) {
	scheme, place, _ := strings.Cut(address, "://")
	at := endpoint{name: address}
	if scheme == "unix" {
		at.socket = place
	} else if _, _, err := net.SplitHostPort(place); scheme != "tcp" || err != nil {
		return at, false
	}
	at.dial = func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, scheme, place) }
	return at, true
}

// relay has the user's docker carry one connection. It ends with that.
func (r *run) relay(line commandLine) (net.Conn, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "relay"), os.NewFile(uintptr(pair[1]), "relay")
	defer ours.Close()
	defer theirs.Close()
	command := r.command(context.Background(), line, r.Environment, "system", "dial-stdio")
	command.Stdin, command.Stdout = theirs, theirs
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() { _ = command.Wait() }()
	return net.FileConn(ours)
}

// command returns the user's own docker or podman, with their options.
func (r *run) command(ctx context.Context, line commandLine, environment []string, arguments ...string) *exec.Cmd {
	words := slices.Concat(line.launcher, []string{line.program}, line.options, arguments)
	command := exec.CommandContext(ctx, words[0], words[1:]...)
	command.Env, command.Dir, command.WaitDelay = environment, r.Folder, time.Second
	// It must outlive a Ctrl-C to clean up, but sudo may need the terminal for a password.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: !line.usesSudo()}
	return command
}

// ask runs the user's docker or podman, and returns the last line that it prints.
func (r *run) ask(ctx context.Context, line commandLine, environment []string, arguments ...string) (string, error) {
	output, err := r.command(ctx, line, environment, arguments...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		words := strings.TrimSpace(strings.ToValidUTF8(string(exit.Stderr), "?"))
		return "", &target.Failure{Fault: record.Fault{Message: fmt.Sprintf("`%s %s` failed: %v", line.engine, arguments[0], cmp.Or(context.Cause(ctx), err)), ErrorOutput: words}}
	} else if err != nil {
		return "", failure(fmt.Sprintf("%s cannot be run: %v", line.engine, err), "install it, or correct PATH")
	}
	text := strings.TrimSpace(string(output))
	return text[strings.LastIndexByte(text, '\n')+1:], nil
}
