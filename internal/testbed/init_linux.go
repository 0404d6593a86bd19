package testbed

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// HostAddr is the throwaway host's address on its interface host0, and its resolver's address.
const HostAddr = "198.18.0.1"

const hostName = "testbed"

// hostPlan is what the host's first process needs to know of the real machine.
type hostPlan struct {
	Built  string   // the folder of built programs, which is copied
	Dir    string   // the tests' working folder
	Cgroup string   // the name of the cgroups that engines may make at the top of each hierarchy
	Keep   []string // files and folders that stay at their paths even below a fresh folder
}

// runInit is the host's PID 1. It reports a failure to start the tests on descriptor 3, and
// otherwise returns their exit code. Its end kills all else on the host.
func runInit(encodedPlan string) int {
	syscall.CloseOnExec(3)
	faults := os.NewFile(3, "faults")
	tests, err := startTests(encodedPlan)
	if err != nil {
		fmt.Fprint(faults, err)
		return 1
	}
	forwardSignals(tests)
	faults.Close()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == tests.Pid {
			return exitCode(status)
		}
		if err != nil && !errors.Is(err, syscall.EINTR) {
			fmt.Fprintln(os.Stderr, "testbed: wait for the tests:", err)
			return 1
		}
	}
}

func startTests(encodedPlan string) (*os.Process, error) {
	var plan hostPlan
	if err := errors.Join(json.Unmarshal([]byte(encodedPlan), &plan), os.Unsetenv(planVariable)); err != nil {
		return nil, err
	}
	// What root makes for the ordinary user must be readable, whatever the caller's umask.
	syscall.Umask(0o022)
	if err := unix.Sethostname([]byte(hostName)); err != nil {
		return nil, fmt.Errorf("set the host name: %w", err)
	}
	if err := setUpNetwork(); err != nil {
		return nil, fmt.Errorf("set up the network: %w", err)
	}
	if err := setUpFiles(plan); err != nil {
		return nil, fmt.Errorf("set up the file system: %w", err)
	}
	self := filepath.Join(hostFolder, filepath.Base(os.Args[0]))
	if err := copyProgram("/proc/self/exe", self); err != nil {
		return nil, err
	}

	// Capabilities belong to a thread. With none to inherit, only root's tests start with any.
	runtime.LockOSThread()
	if os.Geteuid() != 0 {
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return nil, fmt.Errorf("drop capabilities: %w", err)
		}
	}
	return os.StartProcess(self, append([]string{self}, os.Args[1:]...), &os.ProcAttr{
		Dir:   plan.Dir,
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
	})
}

func setUpNetwork() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	address, err := netlink.ParseAddr(HostAddr + "/24")
	if err != nil {
		return err
	}
	// A bridge with no ports stands in for a dummy link, which some kernels lack.
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	bridge.Name = "host0"
	if err := netlink.LinkAdd(bridge); err != nil {
		return fmt.Errorf("add a bridge: %w", err)
	}
	return errors.Join(netlink.LinkSetUp(loopback), netlink.AddrAdd(bridge, address), netlink.LinkSetUp(bridge))
}
