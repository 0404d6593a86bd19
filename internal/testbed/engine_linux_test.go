package testbed

import (
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestEngineRunsEachImage(t *testing.T) {
	EachEngine(t, func(t *testing.T, e *Engine) {
		inside := func(image Image, flags, script string) string {
			return e.Do(t, slices.Concat([]string{"run", "--rm"}, strings.Fields(flags), []string{e.Image(t, image), "sh", "-c", script})...)
		}
		equal(t, inside(PinnedImage, "", "id -u"), "0")
		equal(t, inside(EntrypointImage, "-e SETUP=cd${IFS}/tmp", "echo $STARTED_BY $PWD"), "entrypoint /tmp")
		equal(t, inside(FirewallImage, "--cap-add NET_ADMIN", "nft list tables"), "table inet startup")
		equal(t, inside(BusyboxImage, "--pids-limit 17", "cat /sys/fs/cgroup/pids/pids.max || cat /sys/fs/cgroup/pids.max"), "17")

		bare := e.Start(t, e.Image(t, BareImage))
		equal(t, e.Do(t, "inspect", "--format", "{{.Config.User}} {{.State.Running}}", bare), "1000:1000 true")
		if e.Command(e.Name, "exec", bare, "sh", "-c", ":").Run() == nil {
			t.Error("the bare image has a shell")
		}
		Need(t, Runsc)
		if log := inside(BusyboxImage, "--runtime runsc", "dmesg"); !strings.Contains(log, "gVisor") {
			t.Errorf("runsc's kernel says: %s", log)
		}
	})
}

func TestEngineIsOpenToItsGroupAndOverTCP(t *testing.T) {
	EachEngine(t, func(t *testing.T, e *Engine) {
		image, member := e.Image(t, BusyboxImage), e.NewAccount(t, Ordinary)
		member.WriteFile("project/file", "near\n", 0o644)
		equal(t, run(t, member, "", "sh", "-c", "id -u; pwd"), fmt.Sprintf("%d\n%s\n", member.UID, member.Workspace))
		equal(t, run(t, member, "", e.Name, "run", "--rm", "-v", member.Workspace+":/w", image, "cat", "/w/file"), "near\n")
		member.Groups = nil
		if said, _ := member.Command(e.Name, "ps").CombinedOutput(); !strings.Contains(string(said), "permission denied") {
			t.Errorf("outside the group: %s", said)
		}
		remote := e.RemoteAccount(t)
		equal(t, run(t, remote, "", e.Name, "run", "--rm", image, "echo", "far"), "far\n")
		if e.Command("test", "-e", remote.Home).Run() == nil {
			t.Error("the engine's host has the remote account's home")
		}
	})
}

func TestEngineRunsRootless(t *testing.T) {
	e := NeedEngine(t, Podman)
	a := e.RootlessAccount(t)
	mapped := run(t, a, "", "podman", "run", "--rm", "--network", "none", e.Image(t, BusyboxImage), "cat", "/proc/self/uid_map")
	equal(t, strings.Join(strings.Fields(mapped), " "), fmt.Sprintf("0 %d 1 1 200000 65536", a.UID))
}

func TestEngineHostLeadsOnlyToItsFarHosts(t *testing.T) {
	EachEngine(t, func(t *testing.T, e *Engine) {
		image, far := e.Image(t, BusyboxImage), e.FarHost(t)
		e.Do(t, "run", "--rm", "--cap-add", "NET_RAW", image, "ping", "-c1", far.Addr.String())
		listener := e.Listen(t, "tcp", HostAddr+":0")
		go func() {
			if c, err := listener.Accept(); err == nil {
				_, _ = io.WriteString(c, "from the host")
				c.Close()
			}
		}()
		equal(t, e.Do(t, "run", "--rm", image, "nc", HostAddr, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)), "from the host")
		// The kernel is only asked for a route.
		if said, _ := e.Command("ip", "route", "get", "203.0.113.1").CombinedOutput(); !strings.Contains(string(said), "unreachable") {
			t.Errorf("a route leads out: %s", said)
		}
		if e.Command("test", "-w", "/proc/sys/kernel/pid_max").Run() == nil {
			t.Error("a global sysctl is writable")
		}
		if _, err := os.Stat(e.Socket); err == nil {
			t.Error("the throwaway host has the engine's socket")
		}
	})
}

func TestEngineListsItsContents(t *testing.T) {
	EachEngine(t, func(t *testing.T, e *Engine) {
		before := e.Contents(t)
		t.Run("while in use", func(t *testing.T) {
			e.Start(t, "--network", e.Network(t, "--internal"), "-v", "/data", e.Image(t, BusyboxImage))
			if now := e.Contents(t); len(now) != len(before)+3 {
				t.Errorf("want a container, a network and a volume more:\n%s", cmp.Diff(before, now))
			}
		})
		equal(t, strings.Join(e.Contents(t), "\n"), strings.Join(before, "\n"))
	})
}
