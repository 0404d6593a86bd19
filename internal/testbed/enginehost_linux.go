package testbed

import (
	"fmt"
	"os/exec"
	"testing"
)

// FarHost makes a Host that is joined to the engine's host, and that containers reach through their bridge.
func (e *Engine) FarHost(t testing.TB) *Host {
	t.Helper()
	return farHostFrom(t, e.Command)
}

// NewAccount makes an account whose commands run on the engine's host. An ordinary one is in the
// socket's group until the test sets its Groups to nil.
func (e *Engine) NewAccount(t testing.TB, r Role) *Account {
	t.Helper()
	a := e.newAccount(t, r)
	if e.Name == string(Podman) {
		a.Env = append(a.Env, "DOCKER_HOST=unix://"+e.Socket)
		if r == Ordinary {
			a.Env = append(a.Env, "CONTAINER_HOST=unix://"+e.Socket)
		}
	}
	return a
}

// RootlessAccount makes an ordinary account with a rootless Podman of its own, which has BusyboxImage
// and no API service. Its containers need --network none or --network host. Only Podman's host has one.
func (e *Engine) RootlessAccount(t testing.TB) *Account {
	t.Helper()
	Need(t, Newuidmap)
	a := NewAccount(t, Ordinary)
	a.Groups = nil
	a.enter = func() []string { return e.enter(a.UID, a.GID) }
	store := a.scratch()
	a.Env = append(a.Env, "XDG_DATA_HOME="+store, "XDG_CONFIG_HOME="+store)
	a.WriteFile(store+"/containers/containers.conf", fmt.Sprintf("[network]\nnetwork_config_dir = %q\n", store+"/networks"), 0o644)
	_, err := e.importImage(BusyboxImage, a.Command, store)
	a.check(err)
	return a
}

// RemoteAccount makes root's account on another machine, which reaches the engine over TCP. The two
// share no home, network, IPC or processes.
func (e *Engine) RemoteAccount(t testing.TB) *Account {
	t.Helper()
	client := e.FarHost(t)
	address := client.NearAddr.String() + ":2375"
	startUntilCleanup(t, e.Command(Need(t, Socat), "-t60", "TCP-LISTEN:2375,fork,bind="+client.NearAddr.String(), "UNIX-CONNECT:"+e.Socket))

	a := newAccount(t, Root, "/run/remote-homes")
	a.enter = func() []string {
		return client.Command(Need(t, Unshare), "--pid", "--ipc", "--mount-proc", "--kill-child").Args
	}
	a.Env = append(a.Env, "DOCKER_HOST=tcp://"+address, "TMPDIR="+a.Mkdir("tmp"))
	if e.Name == string(Podman) {
		a.Env = append(a.Env, "CONTAINER_HOST=tcp://"+address)
	}
	a.check(await(func() *exec.Cmd { return client.Command(string(Socat), "/dev/null", "TCP:"+address) }))
	return a
}
