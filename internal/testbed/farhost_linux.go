package testbed

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// Host is a network namespace joined to the throwaway host by a veth. It can reach the near
// addresses and HostAddr, and nothing else.
type Host struct {
	Addr, Addr6         netip.Addr // its own end; Addr6 is the zero value where there is no IPv6
	NearAddr, NearAddr6 netip.Addr // the throwaway host's end

	namespace string
}

var farHosts atomic.Uint32

// FarHost makes a Host that lasts until the end of the test. It needs root.
func FarHost(t testing.TB) *Host {
	t.Helper()
	return farHostFrom(t, exec.Command)
}

// farHostFrom joins a new Host to the network in which onNear's commands run.
func farHostFrom(t testing.TB, onNear func(name string, args ...string) *exec.Cmd) *Host {
	t.Helper()
	NeedHost(t)
	needRoot(t)
	Need(t, IP)
	Need(t, Nsenter)

	holder := exec.Command("sleep", "infinity")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	startUntilCleanup(t, holder)

	n := farHosts.Add(1)
	h := &Host{
		NearAddr:  netip.AddrFrom4([4]byte{198, 19, byte(n >> 6), byte(n<<2) + 1}),
		namespace: fmt.Sprintf("/proc/%d/ns/net", holder.Process.Pid),
	}
	h.Addr = h.NearAddr.Next()
	link := fmt.Sprintf("far%d", n)
	near := []string{
		fmt.Sprintf("link add %s type veth peer name eth0 netns %d", link, holder.Process.Pid),
		fmt.Sprintf("address add %s/30 dev %s", h.NearAddr, link),
		"link set " + link + " up",
	}
	far := []string{
		fmt.Sprintf("address add %s/30 dev eth0", h.Addr),
		"link set lo up",
		"link set eth0 up",
		fmt.Sprintf("route add %s via %s", HostAddr, h.NearAddr),
	}
	if _, err := os.Stat("/proc/net/if_inet6"); err == nil {
		h.NearAddr6 = netip.MustParseAddr(fmt.Sprintf("2001:db8:fa:%x::1", n))
		h.Addr6 = h.NearAddr6.Next()
		near = append(near, fmt.Sprintf("address add %s/64 dev %s nodad", h.NearAddr6, link))
		far = append(far, fmt.Sprintf("address add %s/64 dev eth0 nodad", h.Addr6))
	}
	runBatch(t, onNear("ip", "-batch", "-"), near)
	// A dead namespace's links linger, and later tests would see this one.
	t.Cleanup(func() { runBatch(t, onNear("ip", "-batch", "-"), []string{"link delete " + link}) })
	runBatch(t, h.Command("ip", "-batch", "-"), far)
	return h
}

// Command prepares a command that runs as root in the host's network. It sees the same files as the
// test, and it is the test's to end.
func (h *Host) Command(name string, args ...string) *exec.Cmd {
	return exec.Command(string(Nsenter), append([]string{"--net=" + h.namespace, "--", name}, args...)...)
}

func runBatch(t testing.TB, cmd *exec.Cmd, lines []string) {
	t.Helper()
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	mustRun(t, cmd)
}

func mustRun(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

func startUntilCleanup(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	if err := cmd.Start(); err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended already.
		_ = cmd.Wait()
	})
}
