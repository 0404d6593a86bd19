package testbed

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

const sshdConfig = `ListenAddress %s
HostKey /run/keys/host
AuthorizedKeysFile /run/keys/client.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
UsePAM no
`

// sshdScript turns new namespaces into another machine. The keys are in its working folder. The
// runtimes stay if sshd itself is among them.
const sshdScript = `sshd=$1 runtimes=$2 home=$3 owner=$4
[ ! -d "$runtimes" ] || exec 3<"$runtimes"
mount -t proc proc /proc
for folder in /home /root /run; do mount -t tmpfs -o mode=755 tmpfs $folder; done
for folder in /tmp /var/tmp /dev/shm; do mount -t tmpfs tmpfs $folder; done
mkdir -p /run/sshd /run/keys "$home"
chown "$owner" "$home"
cp host client.pub sshd_config /run/keys
if [ ! -e "$sshd" ]; then
	mkdir -p "$runtimes"
	mount --no-canonicalize --bind /proc/self/fd/3 "$runtimes"
fi
echo far >/proc/sys/kernel/hostname
cd /
exec "$sshd" -D -e -f /run/keys/sshd_config 3<&-
`

// StartSSHD runs a real sshd on port 22 of the host until the end of the test, and returns an ssh
// command line with which the account can log in. As on another machine, a session there shares no
// process, home or temporary folder with the test, and cannot see the built programs.
//
// ssh hands the appended arguments to a shell, joined by spaces.
func (h *Host) StartSSHD(t testing.TB, a *Account) []string {
	t.Helper()
	ssh, sshd, keygen := Need(t, SSH), Need(t, SSHD), Need(t, SSHKeygen)
	keys := a.scratch()
	for _, name := range []string{"host", "client"} {
		mustRun(t, a.Command(keygen, "-q", "-t", "ed25519", "-N", "", "-f", keys+"/"+name))
	}
	hostKey, err := os.ReadFile(keys + "/host.pub")
	if err != nil {
		t.Fatal(err)
	}
	knownHosts := a.WriteFile(keys+"/known_hosts", h.Addr.String()+" "+string(hostKey), 0o644)
	a.WriteFile(keys+"/sshd_config", fmt.Sprintf(sshdConfig, h.Addr), 0o644)

	server := h.Command("sh", "-euc", sshdScript, "sh", sshd, runtimesFolder(), a.user.home, strconv.Itoa(a.UID))
	server.Dir = keys
	server.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS,
	}
	log, err := server.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	startUntilCleanup(t, server)
	awaitListening(t, log)

	return []string{
		ssh, "-F", "none", "-T", "-i", keys + "/client", "-o", "IdentitiesOnly=yes", "-o", "BatchMode=yes",
		"-o", "UserKnownHostsFile=" + knownHosts, "-l", a.user.name, h.Addr.String(),
	}
}

func awaitListening(t testing.TB, log io.Reader) {
	t.Helper()
	var said []string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "Server listening") {
			go io.Copy(io.Discard, log) //nolint:errcheck // It only keeps the pipe from filling.
			return
		}
		said = append(said, lines.Text())
	}
	t.Fatalf("sshd did not start:\n%s", strings.Join(said, "\n"))
}
