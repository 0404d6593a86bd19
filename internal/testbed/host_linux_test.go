package testbed

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/vishvananda/netlink"
)

func TestMain(m *testing.M) { Main(m) }

// run runs a command line as the account and returns its standard output.
func run(t *testing.T, a *Account, input string, command ...string) string {
	t.Helper()
	cmd := a.Command(command[0], command[1:]...)
	var output, errors strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &output, &errors
	if err := cmd.Run(); err != nil {
		t.Fatalf("%q: %v\n%s%s", command, err, &output, &errors)
	}
	return output.String()
}

// start starts a command and returns its input and, past its first line, its output.
func start(t *testing.T, cmd *exec.Cmd) (io.Writer, *bufio.Reader) {
	t.Helper()
	input, inputErr := cmd.StdinPipe()
	pipe, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		t.Fatal(err)
	}
	cmd.Stderr = os.Stderr
	startUntilCleanup(t, cmd)
	output := bufio.NewReader(pipe)
	if line, err := output.ReadString('\n'); line != "ready\n" {
		t.Fatalf("first line: %q, %v", line, err)
	}
	return input, output
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until", what)
		}
	}
}

// The kernel is only asked for routes. No packet is sent.
func TestHostHasNoWayOut(t *testing.T) {
	NeedHost(t)
	links, err := netlink.LinkList()
	if err != nil {
		t.Fatal(err)
	}
	for _, link := range links {
		if name := link.Attrs().Name; name != "lo" && name != "host0" && link.Attrs().Flags&net.FlagUp != 0 {
			t.Errorf("the host has a link %s", name)
		}
	}
	if _, err := netlink.RouteGet(net.ParseIP("203.0.113.1")); !errors.Is(err, syscall.ENETUNREACH) {
		t.Errorf("route out: got %v, want ENETUNREACH", err)
	}
	if routes, err := netlink.RouteGet(net.ParseIP("2001:db8:1::1")); err == nil {
		t.Errorf("the host has a route out: %v", routes)
	}
	listener, err := net.Listen("tcp", HostAddr+":0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal("the host cannot reach itself:", err)
	}
	conn.Close()
}

func TestHostIsItsOwnMachine(t *testing.T) {
	a := NewAccount(t, Ordinary)
	equal(t, run(t, a, "", "sh", "-c", "uname -n; id -un; cat /etc/resolv.conf; stat -fc %T /run /tmp /var/tmp /dev/shm /home; ls -d /sys/class/net/host0"),
		"testbed\ntester\nnameserver 198.18.0.1\n"+strings.Repeat("tmpfs\n", 5)+"/sys/class/net/host0\n")
	if os.Getppid() != 1 {
		t.Errorf("the tests' parent is %d, not the host's PID 1", os.Getppid())
	}
	if _, err := os.Stat(filepath.Join(Repo(), "go.mod")); err != nil {
		t.Error("the checkout is out of reach:", err)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	equal(t, run(t, a, "", self, "-test.list=^TestHostIsItsOwnMachine$"), "TestHostIsItsOwnMachine\n")
	run(t, a, "", Binary(t, "sandcheck"), "--help")
}

func TestAccountIdentityAndFiles(t *testing.T) {
	EachRole(t, func(t *testing.T, a *Account) {
		t.Parallel()
		a.WriteFile("a/b/file", "content\n", 0o640)
		a.Symlink("../a/b/file", "c/link")
		owner := fmt.Sprintf("%d:%d", a.UID, a.GID)
		equal(t, run(t, a, "", "sh", "-c", `pwd; echo $(id -u):$(id -g); cd; cat c/link; stat -c '%a %u:%g' a a/b/file c/link $XDG_RUNTIME_DIR`),
			fmt.Sprintf("%s\n%s\ncontent\n755 %[2]s\n640 %[2]s\n777 %[2]s\n700 %[2]s\n", a.Workspace, owner))
		equal(t, run(t, a, "", "env"), strings.Join(a.Env, "\n")+"\n")

		status := run(t, a, "", "cat", "/proc/self/status")
		if powerless := strings.Contains(status, "CapPrm:\t0000000000000000"); powerless != (a.Role == Ordinary) {
			t.Errorf("wrong capabilities:\n%s", status)
		}
		groups := strings.Fields(run(t, a, "", "id", "-G"))
		for _, group := range a.Groups {
			if !slices.Contains(groups, strconv.Itoa(group)) {
				t.Errorf("groups %v lack %d", groups, group)
			}
		}
		if err := a.Command("no-such-program").Run(); !errors.Is(err, exec.ErrNotFound) {
			t.Errorf("a missing program: got %v", err)
		}
	})
}

func TestProcessesFindsADisguisedOrphan(t *testing.T) {
	EachRole(t, func(t *testing.T, a *Account) {
		other := NewAccount(t, a.Role)
		run(t, a, "", "sh", "-c", "setsid env -i unshare --user sleep 1234 </dev/null >/dev/null 2>&1 &")
		var pid int
		eventually(t, "the orphan is listed", func() bool {
			_, err := fmt.Sscanf(strings.Join(a.Processes(t), "\n"), "%d sleep 1234", &pid)
			return err == nil
		})
		if listed := other.Processes(t); len(listed) > 0 {
			t.Errorf("another account lists %q", listed)
		}
		a.killProcesses()
		eventually(t, "PID 1 has reaped the orphan", func() bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) })
	})
}

func TestSnapshotSeesEachChange(t *testing.T) {
	for change, differs := range map[string]bool{
		"cat file link":   false,
		"chmod 600 file":  true,
		"touch -d@1 file": true,
		"ln -sf . link":   true,
		"mkdir new":       true,
		"rm link":         true,
		"touch -r file /tmp/time; echo b >file; touch -r /tmp/time file": true,
	} {
		a := NewAccount(t, Ordinary)
		a.WriteFile("project/file", "a\n", 0o644)
		a.Symlink("file", "project/link")
		before := Snapshot(t, a.Home)
		run(t, a, "", "sh", "-c", change)
		if diff := cmp.Diff(before, Snapshot(t, a.Home)); (diff != "") != differs {
			t.Errorf("after %q the difference is %q", change, diff)
		}
	}
}

func TestFarHost(t *testing.T) {
	h := FarHost(t)
	if other := FarHost(t); other.Addr == h.Addr {
		t.Errorf("two hosts have the address %s", h.Addr)
	}
	routes := map[string]string{h.NearAddr.String(): h.Addr.String(), HostAddr: h.Addr.String()}
	if h.Addr6.IsValid() {
		routes[h.NearAddr6.String()] = h.Addr6.String()
	}
	for near, far := range routes {
		listener, err := net.Listen("tcp", net.JoinHostPort(near, "0"))
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		mustRun(t, h.Command(Need(t, Socat), "-u", "/dev/null", "TCP:"+listener.Addr().String()))
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		equal(t, conn.RemoteAddr().(*net.TCPAddr).IP.String(), far)
		conn.Close()
	}
}

// BenchmarkCommand is the floor under any benchmark that starts a command.
func BenchmarkCommand(b *testing.B) {
	a := NewAccount(b, Ordinary)
	for b.Loop() {
		mustRun(b, a.Command("true"))
	}
}
