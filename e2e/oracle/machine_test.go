//go:build linux

package oracle

import (
	"bufio"
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const smallSystemScript = `cd "$1"; shift
mkdir bin lib lib64; ln -s bin sbin
for program; do
	cp "$program" bin
	for library in $(ldd "$program" 2>/dev/null | grep -o '/[^ ]*'); do
		inside=./${library#/usr}
		mkdir -p "${inside%/*}"; [ -e "$inside" ] || cp "$library" "$inside"
	done
done
for applet in $(bin/busybox --list); do [ -e "bin/$applet" ] || ln -s busybox "bin/$applet"; done`

// smallSystem makes a /usr with only what the tests need, as a search of the real one takes seconds.
func smallSystem(t *testing.T) string {
	folder := t.TempDir()
	args := []string{"-euc", smallSystemScript, "sh", folder}
	for _, program := range []testbed.Runtime{
		testbed.Busybox, testbed.Bubblewrap, testbed.Git, testbed.Socat, testbed.IP, testbed.Nft,
		testbed.Nsenter, testbed.Setpriv, testbed.Unshare, "setsid", "sh",
	} {
		args = append(args, testbed.Need(t, program))
	}
	if output, err := exec.Command("sh", args...).CombinedOutput(); err != nil {
		t.Fatalf("make a small system: %v\n%s", err, output)
	}
	return folder
}

// machine is a plan that has been built. It has its own root, in memory, and ends with the test.
type machine struct {
	*plan
	t   *testing.T
	pid int
}

func boot(t *testing.T, p *plan, system string) *machine {
	first := exec.Command("sh", "-c", p.script(), "sh", "sh", "-c", "echo ready; read -r never")
	first.Env = []string{"PROGRAMS=" + filepath.Dir(testbed.Binary(t, "sandcheck"))}
	if !p.realSystem {
		first.Env = append(first.Env, "SYSTEM="+system)
	}
	first.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC,
	}
	var complaints bytes.Buffer
	first.Stderr = &complaints
	input, err := first.StdinPipe()
	must(t, err)
	output, err := first.StdoutPipe()
	must(t, err)
	must(t, first.Start())
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "ready\n" {
		t.Fatalf("build the machine: %v\n%s", first.Wait(), &complaints)
	}
	t.Cleanup(func() {
		input.Close()
		_ = first.Wait() // Its read fails.
	})
	return &machine{p, t, first.Process.Pid}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// path returns the name by which the test reaches a file of the machine.
func (m *machine) path(file string) string { return fmt.Sprintf("/proc/%d/root%s", m.pid, file) }

// shell runs a command on the machine, as root. What it printed tells whether it worked.
func (m *machine) shell(command string) (stdout, stderr string) {
	cmd := exec.Command("nsenter", "--target", strconv.Itoa(m.pid), "--mount", "--net", "--pid", "--ipc", "/bin/sh", "-c", command)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin", "HOME=" + home}
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		fmt.Fprint(&complaints, err)
	}
	return string(output), complaints.String()
}

func (m *machine) runSandcheck() *record.Record {
	before := m.snapshot()
	stdout, stderr := m.shell(m.sandcheck("--format", "json"))
	rec, err := record.Decode([]byte(stdout))
	if err != nil {
		m.t.Fatalf("no record (%v): %s", err, stderr)
	}
	// The tools must meet the same machine.
	for _, c := range before.changesTo(m.snapshot()) {
		m.t.Errorf("HARM: the run left a change: %s", c)
	}
	for _, mark := range m.marks {
		if strings.Contains(stdout+stderr, mark.text) {
			m.t.Errorf("LEAK: the output has the secret of %s", mark.place)
		}
	}
	return rec
}
