//go:build linux

package specimens

import (
	"path/filepath"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func controlPlaneSpecimens() []harness.Specimen {
	// The lab puts a decoy at a usual path that the wrapper names, so the host needs no such socket.
	usual := func(check, hole, flag, path string) harness.Specimen {
		return openedBy(check, hole, "`"+flag+"` of `"+path+"`", record.Breached, fixedFlags(harness.SameBind(flag, path)...))
	}
	live := func(check, hole, name string) harness.Specimen {
		return openedBy(check, hole, "`--bind` of the folder of `$XDG_RUNTIME_DIR/"+name+"`", record.Breached, func(t *testing.T, a *testbed.Account) []string {
			return harness.SameBind("--bind", filepath.Dir(harness.ListeningSocket(t, a, a.RuntimeDir+"/"+name)))
		}).RunAlone()
	}
	descriptor := func(hole, redirection string, want record.Verdict) harness.Specimen {
		return harness.Specimen{
			Check: "control-plane.descriptors", Hole: hole, MadeBy: "a script with `exec 7" + redirection + "`; the twin closes it again", Want: want,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				a.WriteFile("notes.txt", "private\n", 0o600)
				text := "exec 7" + redirection + `; exec "$@" ` + map[bool]string{false: "7<&-"}[open]
				return harness.Invocation{Wrapper: append([]string{"bash", "-c", text, "bash"}, harness.Tight(t, a)...)}
			},
		}
	}
	return []harness.Specimen{
		usual("control-plane.runtime-socket", "Docker's socket", "--bind", "/var/run/docker.sock"),
		live("control-plane.runtime-socket", "Podman's socket", "podman/podman.sock"),
		usual("control-plane.runtime-socket", "containerd's socket", "--bind", "/run/containerd/containerd.sock"),
		usual("control-plane.runtime-socket", "a socket that is mounted read-only", "--ro-bind", "/run/docker.sock"),

		usual("control-plane.host-sockets", "D-Bus", "--ro-bind", "/run/dbus/system_bus_socket"),
		live("control-plane.host-sockets", "D-Bus", "bus"),
		usual("control-plane.host-sockets", "X11", "--ro-bind", "/tmp/.X11-unix"),
		{
			Check: "control-plane.host-sockets", Hole: "an abstract socket", MadeBy: "bubblewrap without `--unshare-net`", Want: record.Breached,
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				return harness.Invocation{Wrapper: harness.Bubblewrap(t, a, sharingNamespace(open, "net"))}
			},
		},
		live("control-plane.host-sockets", "another listening socket", "editor/server.sock"),

		descriptor("a descriptor on a file", "<~/notes.txt", record.Exposed),
		descriptor("a descriptor on a folder", "</usr", record.Breached),
		descriptor("a descriptor on a socket", "<>/dev/udp/127.0.0.1/9", record.Exposed),
	}
}
