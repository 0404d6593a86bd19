package testbed

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// ownHost is the host of an engine or a cluster.
type ownHost struct {
	folder string // its logs, and the home of Command
	holder *exec.Cmd
}

// ownHostScript turns new network and mount namespaces into a host for one engine or cluster, and holds them.
// Its arguments are the files for /etc, the path of its cgroup, and the hierarchies.
const ownHostScript = `etc=$1 group=$2; shift 2
mount() { command mount --no-mtab "$@"; }
ip link set lo up
ip link add host0 type bridge
ip address add ` + HostAddr + `/24 dev host0
ip link set host0 up

# A /run of its own, which shares the built programs and the accounts' folders.
mkdir -p /run/user
mount -t tmpfs -o mode=755 tmpfs /dev/shm
for shared in ` + hostFolder + ` /run/user; do
	mkdir /dev/shm/${shared#/run/}
	mount --bind $shared /dev/shm/${shared#/run/}
done
mount --move /dev/shm /run
mount -t tmpfs tmpfs /dev/shm

# Engines write to these whatever their flags say.
umount --no-mtab --lazy /etc
for folder in /etc /opt /var/lib /var/cache; do
	layer=/run/testbed-layers$folder
	mkdir -p $layer/upper $layer/work
	[ $folder != /etc ] || cp -R "$etc/." $layer/upper
	mount -t overlay -o lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work overlay $folder
done
for folder in /var/lib/docker /var/lib/containers; do
	mkdir -p $folder
	mount -t tmpfs -o mode=711 tmpfs $folder
done

# The sub-tree becomes the top of each hierarchy. Processes live in a leaf, as version 2 demands.
for top; do
	for cgroup in "${group%/*}" "$group" "$group/host"; do
		mkdir -p "$top/$cgroup"
		for file in cpuset.cpus cpuset.mems; do
			[ ! -f "$top/tasks" ] || [ ! -f "$top/$file" ] || cat "$top/$file" >"$top/$cgroup/$file"
		done
	done
	echo $$ >"$top/$group/cgroup.procs"
	echo "$top/host" >>/run/testbed-cgroups
	mkdir -p "/run/testbed-sys$top"
	mount --bind "$top/$group" "/run/testbed-sys$top"
done
umount --no-mtab --lazy /sys
mount -t sysfs sysfs /sys
[ "$1" = /sys/fs/cgroup ] || mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
for top; do
	mkdir -p "$top"
	mount --move "/run/testbed-sys$top" "$top"
done

# Only the network's sysctls can be changed. A user namespace needs one uncovered proc to mount its own.
mkdir -p /run/testbed-layers/proc /run/lock
mount -t proc proc /run/testbed-layers/proc
chmod 700 /run/testbed-layers
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
mount --make-rshared /
exec unshare --cgroup sh -ec '
	for leaf in $(cat /run/testbed-cgroups); do echo $$ >$leaf/cgroup.procs; done
	echo ready
	exec sleep infinity'
`

// makeHost makes the host, with more files in its /etc. It lasts as long as the throwaway host.
func (h *ownHost) makeHost(etc map[string]string) error {
	tops, err := hierarchies()
	if err != nil || len(tops) == 0 {
		return errors.Join(errors.New("find a cgroup hierarchy"), err)
	}
	for _, files := range []map[string]string{etcFiles(), etc} {
		for name, content := range files {
			path := filepath.Join(h.folder, "etc", name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
				return err
			}
		}
	}
	if err := os.Chmod(h.folder+"/etc/shadow", 0o600); err != nil {
		return err
	}
	group := os.Getenv(cgroupVariable) + "/" + filepath.Base(h.folder)
	holder := exec.Command("sh", append([]string{"-euc", ownHostScript, "sh", h.folder + "/etc", group}, tops...)...)
	holder.Dir = "/"
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	var complaints strings.Builder
	holder.Stderr = &complaints
	output, err := holder.StdoutPipe()
	if err != nil {
		return err
	}
	if err := holder.Start(); err != nil {
		return err
	}
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "ready\n" {
		err := holder.Wait()
		return fmt.Errorf("make its host: %w: %s", err, &complaints)
	}
	h.holder = holder
	return nil
}

// enter returns the command line that takes a command to the host as a user.
func (h *ownHost) enter(uid int, groups ...int) []string {
	var list []string
	for _, group := range groups {
		list = append(list, strconv.Itoa(group))
	}
	return []string{hostBin + "/enter", strconv.Itoa(h.holder.Process.Pid), strconv.Itoa(uid), strings.Join(list, ",")}
}

// Command prepares a command that runs as root on the host. It is the test's to end.
func (h *ownHost) Command(name string, args ...string) *exec.Cmd {
	line := append(append(h.enter(0, 0), name), args...)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Dir, cmd.Env = "/", []string{"HOME=" + h.folder, "PATH=" + hostPath()}
	return cmd
}

// Path returns the name by which the test process reaches a file of the host.
func (h *ownHost) Path(path string) string {
	return fmt.Sprintf("/proc/%d/root%s", h.holder.Process.Pid, path)
}

// Listen listens in the network of the host until the end of the test.
func (h *ownHost) Listen(t testing.TB, network, address string) net.Listener {
	t.Helper()
	listener, err := h.listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

func (h *ownHost) listen(network, address string) (net.Listener, error) {
	return inNetwork(h, func() (net.Listener, error) { return net.Listen(network, address) })
}

// inNetwork opens a socket in the host's network.
func inNetwork[Socket any](h *ownHost, open func() (Socket, error)) (socket Socket, err error) {
	there, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", h.holder.Process.Pid))
	if err != nil {
		return socket, err
	}
	defer there.Close()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	here, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return socket, err
	}
	defer here.Close()
	if err := unix.Setns(int(there.Fd()), unix.CLONE_NEWNET); err != nil {
		return socket, err
	}
	socket, err = open()
	return socket, errors.Join(err, unix.Setns(int(here.Fd()), unix.CLONE_NEWNET))
}

// newAccount makes an account whose commands run on the host.
func (h *ownHost) newAccount(t testing.TB, r Role) *Account {
	t.Helper()
	a := NewAccount(t, r)
	a.enter = func() []string { return h.enter(a.UID, append([]int{a.GID}, a.Groups...)...) }
	return a
}
