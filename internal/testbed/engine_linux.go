package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Engine is a real dockerd, or Podman with its API service, that all of a package's tests share.
//
// It has a host of its own, so that its firewall rules and sockets disturb no other test: a network
// with HostAddr and no way out, its own /run, and a private sub-tree of the cgroups. That host shares
// /home, /tmp, /var/tmp and the processes with the throwaway host.
type Engine struct {
	Name   string // "docker" or "podman", which is also its client program
	Socket string // on its host, at the usual path

	ownHost
	start  func() error
	images sync.Map // from Image to a func() (string, error) that makes it once
}

const dockerConfig = `{
	"bip": "198.18.1.1/24",
	"default-address-pools": [{"base": "198.18.128.0/17", "size": 24}],
	"group": "extra",
	"runtimes": {"runsc": {"path": %q}}
}`

const podmanConfig = `[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
[engine.runtimes]
runsc = [%q]
[network]
network_backend = "cni"
network_config_dir = "/run/podman-networks"
default_subnet = "198.18.3.0/24"
default_subnet_pools = [{base = "198.18.128.0/17", size = 24}]
`

const subordinateIDs = "tester:200000:65536\n"

// Debian's runsc starts under an engine only with its own network stack off.
const runscScript = "#!/bin/sh\nexec %s --platform=ptrace --ignore-cgroups --network=host \"$@\"\n"

var engines = sync.OnceValue(func() map[Runtime]*Engine {
	all := map[Runtime]*Engine{Docker: {Socket: "/run/docker.sock"}, Podman: {Socket: "/run/podman/podman.sock"}}
	for kind, e := range all {
		e.Name, e.folder = string(kind), filepath.Join(hostFolder, string(kind))
		e.start = sync.OnceValue(e.boot)
	}
	return all
})

// NeedEngine returns Docker or Podman, which its first call starts. It needs root.
func NeedEngine(t testing.TB, kind Runtime) *Engine {
	t.Helper()
	NeedHost(t)
	needRoot(t)
	for _, r := range []Runtime{kind, IP, Unshare, Busybox} {
		Need(t, r)
	}
	e := engines()[kind]
	if err := e.start(); err != nil {
		lacking(t, fmt.Sprintf("start %s: %v", kind, err))
	}
	return e
}

// EachEngine runs a subtest for Docker and one for Podman, side by side. Unless the calling test is
// parallel, each has its engine to itself.
func EachEngine(t *testing.T, test func(t *testing.T, e *Engine)) {
	t.Helper()
	for _, kind := range []Runtime{Docker, Podman} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, NeedEngine(t, kind))
		})
	}
}

func currentRunc() string { return filepath.Join(runtimesFolder(), "runc/bin/runc") }

// HasOldRunc reports whether Docker has to make do with Debian 12's runc, which has a published escape.
func (e *Engine) HasOldRunc() bool {
	_, err := os.Stat(currentRunc())
	return e.Name == string(Docker) && err != nil
}

func (e *Engine) boot() error {
	runsc := e.folder + "/runsc"
	etc := map[string]string{"docker/daemon.json": fmt.Sprintf(dockerConfig, runsc)}
	daemon := "PATH=" + filepath.Dir(currentRunc()) + ":$PATH exec dockerd"
	if e.Name == string(Podman) {
		etc = map[string]string{
			"containers/containers.conf": fmt.Sprintf(podmanConfig, runsc),
			"containers/registries.conf": fmt.Sprintf("[[registry]]\nlocation = %q\ninsecure = true\n", registryAddress),
			"subuid":                     subordinateIDs,
			"subgid":                     subordinateIDs,
		}
		daemon = "mkdir -p /run/podman; exec podman system service --time 0 unix://" + e.Socket
	}
	if err := e.makeHost(etc); err != nil {
		return err
	}
	realRunsc, _ := lookPath(runtimePath(), string(Runsc)) // The tests that use it ask for it.
	log := e.folder + "/log"
	err := errors.Join(
		os.WriteFile(runsc, fmt.Appendf(nil, runscScript, realRunsc), 0o755),
		e.Command("sh", "-c", daemon+" >"+log+" 2>&1").Start(),
		e.serveRegistry(),
	)
	if err != nil {
		return err
	}
	if err := await(func() *exec.Cmd { return e.Command(e.Name, "-H", "unix://"+e.Socket, "version") }); err != nil {
		said, _ := os.ReadFile(log)
		return fmt.Errorf("%w\n%s", err, said)
	}
	socket := e.Path(e.Socket)
	if err := errors.Join(os.Chown(socket, 0, extraGroup), os.Chmod(socket, 0o660)); err != nil {
		return err
	}
	// Podman makes its bridge and its rules for the first container. Later tests all meet the same host.
	image, err := e.image(BusyboxImage)
	if err == nil {
		_, err = output(e.Command(e.Name, "run", "--rm", image, "true"))
	}
	return err
}

// await repeats a command until it succeeds.
func await(command func() *exec.Cmd) error {
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if _, err := output(command()); err == nil || time.Now().After(giveUp) {
			return err
		}
	}
}

// output returns what a command prints, trimmed, and puts its complaints in the error.
func output(cmd *exec.Cmd) (string, error) {
	var complaints strings.Builder
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &complaints)
	}
	return strings.TrimSpace(string(printed)), nil
}

// Do runs the engine's client as root, and returns its trimmed output. A failure ends the test.
func (e *Engine) Do(t testing.TB, args ...string) string {
	t.Helper()
	printed, err := output(e.Command(e.Name, args...))
	if err != nil {
		t.Fatal(err)
	}
	return printed
}

// Start runs a container until the end of the test, and returns its name. The arguments are those of `run`.
func (e *Engine) Start(t testing.TB, args ...string) string {
	t.Helper()
	name := fmt.Sprint("users-container-", serial.Add(1))
	t.Cleanup(func() { e.Remove(t, name) })
	e.Do(t, append([]string{"run", "--detach", "--name", name}, args...)...)
	return name
}

// Remove removes a container at once, with its anonymous volumes, if it is still there.
func (e *Engine) Remove(t testing.TB, container string) {
	t.Helper()
	args := []string{"rm", "--force", "--volumes"}
	if e.Name == string(Podman) {
		args = append(args, "--time", "0", "--ignore")
	}
	// On a busy machine Podman may give up waiting for the processes to end.
	if err := await(func() *exec.Cmd { return e.Command(e.Name, append(args, container)...) }); err != nil {
		t.Fatal(err)
	}
}

// Network makes a bridge network until the end of the test, and returns its name.
func (e *Engine) Network(t testing.TB, flags ...string) string {
	t.Helper()
	name := fmt.Sprint("users-network-", serial.Add(1))
	e.Do(t, slices.Concat([]string{"network", "create"}, flags, []string{name})...)
	t.Cleanup(func() { e.Do(t, "network", "rm", name) })
	return name
}

// Contents lists the engine's containers, networks, volumes and images, sorted, one a line. Only a
// test that has the engine to itself can compare two lists, and it asks for its images first.
func (e *Engine) Contents(t testing.TB) []string {
	t.Helper()
	var all []string
	for _, list := range [][]string{
		{"ps", "--all", "--format", "container {{.Names}}"},
		{"network", "ls", "--format", "network {{.Name}}"},
		{"volume", "ls", "--format", "volume {{.Name}}"},
		{"images", "--all", "--format", "image {{.Repository}}:{{.Tag}} {{.ID}}"},
	} {
		all = append(all, strings.FieldsFunc(e.Do(t, list...), func(r rune) bool { return r == '\n' })...)
	}
	slices.Sort(all)
	return all
}
