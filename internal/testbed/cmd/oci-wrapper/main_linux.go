// Command oci-wrapper runs a command in a fresh container, for testbed's OCIWrapper.
//
//	oci-wrapper RUNTIME BUSYBOX CONFIG.json COMMAND...
//
// It works in a mount namespace of its own, where the bundle and the runtime's state vanish with the
// container, and where the runtime can make no cgroups.
package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

const unsharedFlag = "--unshared"

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) < 4:
		err = errors.New("usage: oci-wrapper RUNTIME BUSYBOX CONFIG.json COMMAND [ARGUMENT...]")
	case args[0] != unsharedFlag:
		err = unshare(args)
	default:
		err = run(args[1], args[2], args[3], args[4:])
	}
	fmt.Fprintln(os.Stderr, "oci-wrapper:", err)
	os.Exit(125)
}

// unshare starts this program again in its namespace, which a threaded process cannot enter itself.
func unshare(args []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := []string{"unshare", "--mount"}
	if os.Geteuid() != 0 {
		command = append(command, "--map-current-user", "--keep-caps")
	}
	return become(slices.Concat(command, []string{self, unsharedFlag}, args))
}

func run(runtimePath, busybox, template string, command []string) error {
	encoded, err := os.ReadFile(template)
	if err != nil {
		return err
	}
	var spec specs.Spec
	if err := json.Unmarshal(encoded, &spec); err != nil {
		return err
	}
	spec.Process.Args = command

	bundle := filepath.Dir(template)
	if err := unix.Mount("tmpfs", bundle, "tmpfs", 0, "mode=755"); err != nil {
		return fmt.Errorf("mount the bundle: %w", err)
	}
	if err := withholdCgroups(filepath.Base(runtimePath)); err != nil {
		return fmt.Errorf("withhold the cgroups: %w", err)
	}
	if err := writeBundle(bundle, &spec, busybox); err != nil {
		return err
	}

	// An ordinary user's runtime must start with no capabilities, and those belong to a thread.
	runtime.LockOSThread()
	if os.Geteuid() != 0 {
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return fmt.Errorf("drop capabilities: %w", err)
		}
	}
	return become(slices.Concat(
		[]string{runtimePath, "--root", bundle + "/state"},
		runtimeFlags(filepath.Base(runtimePath), &spec),
		[]string{"run", "--bundle", bundle, "testbed-" + rand.Text()},
	))
}

// withholdCgroups keeps the runtime from making cgroups, which would outlive a killed container.
func withholdCgroups(name string) error {
	const cgroups = "/sys/fs/cgroup"
	if name == "crun" { // It refuses a hybrid hierarchy, even when told to use none.
		return unix.Mount("tmpfs", cgroups, "tmpfs", unix.MS_RDONLY, "mode=755")
	}
	return unix.MountSetattr(unix.AT_FDCWD, cgroups, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

func writeBundle(bundle string, spec *specs.Spec, busybox string) error {
	defer unix.Umask(unix.Umask(0o022))
	bin := bundle + "/busybox/bin"
	if err := errors.Join(os.MkdirAll(bin, 0o755), os.Mkdir(bundle+"/empty", 0o755)); err != nil {
		return err
	}
	program, err := os.ReadFile(busybox)
	if err != nil {
		return err
	}
	if err := os.WriteFile(bin+"/busybox", program, 0o755); err != nil {
		return err
	}
	if output, err := exec.Command(bin+"/busybox", "--install", bin).CombinedOutput(); err != nil {
		return fmt.Errorf("link busybox's programs: %w: %s", err, output)
	}
	encoded, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	return os.WriteFile(bundle+"/config.json", encoded, 0o644)
}

func runtimeFlags(name string, spec *specs.Spec) []string {
	switch name {
	case "crun":
		return []string{"--cgroup-manager=disabled"}
	case "runsc":
		network := "--network=host"
		if slices.ContainsFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.NetworkNamespace }) {
			network = "--network=none"
		}
		return []string{"--platform=ptrace", "--ignore-cgroups", network, fmt.Sprint("--rootless=", os.Geteuid() != 0)}
	default:
		return []string{"--rootless=true"} // runc then does without the cgroups that it cannot make.
	}
}

// become replaces this process, so that signals reach the command. It returns only on failure.
func become(command []string) error {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	return fmt.Errorf("run %s: %w", path, unix.Exec(path, command, os.Environ()))
}
