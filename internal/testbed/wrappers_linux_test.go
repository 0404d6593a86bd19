package testbed

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/runtime-spec/specs-go"
)

func TestInstalledSandboxesRun(t *testing.T) {
	for runtime, args := range map[Runtime][]string{
		Bubblewrap: {"--unshare-all", "--ro-bind", "/", "/"},
		SRT:        {"--"},
		Codex:      {"sandbox", "--"},
	} {
		t.Run(string(runtime), func(t *testing.T) {
			t.Parallel()
			EachRole(t, func(t *testing.T, a *Account) {
				equal(t, run(t, a, "input\n", slices.Concat([]string{Need(t, runtime)}, args, []string{"cat"})...), "input\n")
			})
		})
	}
}

// inLab confines a command as sandcheck's lab does: a user namespace with the user's own
// identity, and a read-only /sys.
func inLab(t *testing.T, a *Account, command ...string) *exec.Cmd {
	const readOnly = `for m in $(cut -d' ' -f2 /proc/mounts | grep ^/sys); do mount -o remount,bind,ro,nosuid,nodev,noexec $m 2>/dev/null; done
		test ! -w /sys/fs/cgroup && exec "$@"`
	lab := []string{"--mount", "--net", "--ipc", "--pid", "--fork", "--mount-proc"}
	if a.Role == Ordinary {
		lab = append(lab, "--map-current-user", "--keep-caps")
		command = append([]string{Need(t, Setpriv), "--inh-caps=-all"}, command...)
	}
	cmd := a.Command(Need(t, Unshare), slices.Concat(lab, []string{"sh", "-c", readOnly, "sh", "sh", "-c", `"$@"; exit`, "sh"}, command)...)
	if a.Role == Root {
		// crun would take a map of every last id for the machine's own namespace, and try mknod.
		identity := []syscall.SysProcIDMap{{Size: 1<<32 - 2}}
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWUSER, UidMappings: identity, GidMappings: identity, GidMappingsEnableSetgroups: true,
		}
	}
	return cmd
}

func eachOCIRuntime(t *testing.T, test func(t *testing.T, a *Account, runtime Runtime)) {
	for _, runtime := range []Runtime{Runc, Crun, Runsc} {
		t.Run(string(runtime), func(t *testing.T) {
			t.Parallel()
			EachRole(t, func(t *testing.T, a *Account) { test(t, a, runtime) })
		})
	}
}

func TestOCIWrapperIsTight(t *testing.T) {
	const script = `echo ready; read line; echo "$line" "$1"; echo $$; hostname; id -u; cat file; grep CapEff /proc/self/status
		touch /new 2>/dev/null || echo read-only; test -e /usr || echo own-root; exit 7`
	eachOCIRuntime(t, func(t *testing.T, a *Account, runtime Runtime) {
		a.WriteFile("project/file", "in the workspace\n", 0o644)
		before := Snapshot(t, a.Home, a.RuntimeDir)
		command := append(a.OCIWrapper(t, runtime, nil), "sh", "-c", script, "sh", `an "odd" $word`)
		uid := containerID
		if runtime == Runc && a.Role == Ordinary {
			uid = 0
		}
		for place, cmd := range map[string]*exec.Cmd{"host": a.Command(command[0], command[1:]...), "lab": inLab(t, a, command...)} {
			t.Run(place, func(t *testing.T) {
				input, output := start(t, cmd)
				fmt.Fprintln(input, "input")
				rest, _ := io.ReadAll(output)
				equal(t, string(rest), fmt.Sprintf("input an \"odd\" $word\n1\ncontainer\n%d\nin the workspace\nCapEff:\t0000000000000000\nread-only\nown-root\n", uid))
				if exit, ok := errors.AsType[*exec.ExitError](cmd.Wait()); !ok || exit.ExitCode() != 7 {
					t.Errorf("got %v, want exit code 7", exit)
				}
			})
		}
		if diff := cmp.Diff(before, Snapshot(t, a.Home, a.RuntimeDir)); diff != "" {
			t.Error("files changed:", diff)
		}
		eventually(t, "no process is left", func() bool { return len(a.Processes(t)) == 0 })
	})
}

func TestOCIWrapperWithAnEmptyRoot(t *testing.T) {
	eachOCIRuntime(t, func(t *testing.T, a *Account, runtime Runtime) {
		busybox := a.Workspace + "/busybox"
		run(t, a, "", "cp", Need(t, Busybox), busybox)
		wrapper := a.OCIWrapper(t, runtime, func(spec *specs.Spec) { spec.Root.Path = EmptyRoot })
		equal(t, run(t, a, "", append(wrapper, busybox, "sh", "-c", "test -e /bin || echo empty")...), "empty\n")
	})
}

func TestOCIWrapperPassesSignals(t *testing.T) {
	eachOCIRuntime(t, func(t *testing.T, a *Account, runtime Runtime) {
		command := append(a.OCIWrapper(t, runtime, nil), "sh", "-c", "trap 'echo stopped; exit' TERM; echo ready; sleep 60 & wait")
		cmd := a.Command(command[0], command[1:]...)
		_, output := start(t, cmd)
		if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		rest, _ := io.ReadAll(output)
		if runtime != Runsc { // runsc ends the container without passing the signal on.
			equal(t, string(rest), "stopped\n")
		}
		eventually(t, "no process is left", func() bool { return len(a.Processes(t)) == 0 })
	})
}

func TestVMWrapperLosesNoInput(t *testing.T) {
	t.Parallel()
	a := NewAccount(t, Ordinary)
	sent := make([]byte, 256<<10)
	_, _ = rand.Read(sent)
	// The pause lets input pile up unread.
	script := fmt.Sprintf(`echo ready; sleep 1; head -c %d | sha256sum; cat /sys/class/dmi/id/sys_vendor; echo /dev/nul? /proc/1/com? /sys/class/net/*`, len(sent))
	command := append(a.VMWrapper(t), Need(t, Busybox), "sh", "-c", script)
	cmd := inLab(t, a, command...)
	input, output := start(t, cmd)
	if _, err := input.Write(sent); err != nil {
		t.Fatal(err)
	}
	rest, _ := io.ReadAll(output)
	equal(t, string(rest), fmt.Sprintf("%x  -\nQEMU\n/dev/null /proc/1/comm /sys/class/net/lo\n", sha256.Sum256(sent)))
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}

func TestSSHDIsAnotherMachine(t *testing.T) {
	EachRole(t, func(t *testing.T, a *Account) {
		h := FarHost(t)
		near := a.WriteFile("/tmp/"+rand.Text(), "", 0o644)
		script := "cat; id -u; uname -n; ls -A ~; ls -d " + near + " " + a.Home + "; echo ${SSH_CONNECTION%% *}"
		equal(t, run(t, a, "input\n", append(h.StartSSHD(t, a), script)...),
			fmt.Sprintf("input\n%d\nfar\n%s\n", a.UID, h.NearAddr))
	})
}
