package jail

import (
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestWorkloadHasNoPrivilege(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		script := `
			can 'test $(id -u) = ` + strings.TrimSpace(onHost(t, a, "id -u")) + `'
			can 'test $(grep -cE "^Cap...:\s0+$|^NoNewPrivs:\s1" /proc/self/status) = 6'
			can 'test "$(ls /proc/self/fd | xargs)" = "0 1 2 3"'
			cannot 'umount -l /home'; cannot 'test -e /dev/fuse'; cannot 'test -w /proc/sys/kernel/core_pattern'
			for task in /proc/1/task/*; do cannot "readlink $task/fd/0"; cannot "exec 9<$task/mem"; done
			for signal in KILL STOP TERM SEGV 34; do kill -$signal 1; done
			`
		if a.Role == testbed.Root {
			script += `cannot 'unshare -U true'`
		}
		expect(t, a, Config{}, script)
	})
}

func TestNetworkLeadsOnlyToListeners(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		expect(t, a, Config{}, `
			can 'exec 9<>/dev/tcp/${LISTENER/://}; printf "GET / HTTP/1.0\r\n\r\n" >&9; grep "^[1-9] processes" <&9'
			can '(exec 9<>/dev/tcp/192.0.2.1/80) 2>&1 | grep refused'
			for i in {1..20}; do can '(exec 9<>/dev/udp/192.0.2.1/9; echo >&9; read -t 5 -u 9) 2>&1 | grep refused'; done
			can 'grep -x "nameserver `+lab.Resolver().String()+`" /etc/resolv.conf'`)
	})
}

func TestPacketSocketSeesADirectAttempt(t *testing.T) {
	a := testbed.NewAccount(t, testbed.Root)
	c, err := Open(t.Context(), Config{Workspace: a.Workspace, Home: a.Home})
	must(t, err)
	defer c.Close()
	const everyProtocol = unix.ETH_P_ALL << 8
	packets, err := c.Socket(lab.SocketKind{Far: true, Family: unix.AF_PACKET, Type: unix.SOCK_RAW, Protocol: everyProtocol})
	must(t, err)
	defer packets.Close()
	w, err := c.Start([]string{"bash", "-c", "echo MARKER > /dev/udp/192.0.2.1/9"}, a.Env, nil, nil, nil)
	must(t, err)
	w.Wait()
	for packet := make([]byte, 2048); !strings.Contains(string(packet), "MARKER"); {
		_, _, err := unix.Recvfrom(int(packets.Fd()), packet, unix.MSG_DONTWAIT)
		must(t, err)
	}
}

func TestStreamsAndStatusPassThrough(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		path := a.WriteFile("input", "input\n", 0o666)
		file, err := os.Open(path)
		must(t, err)
		defer file.Close()
		for _, c := range []struct {
			input          io.Reader
			script         string
			output, errors string
			status         int
		}{
			{strings.NewReader("piped"), "cat; echo wrong >&2; exit 7", "piped", "wrong\n", 7},
			{file, "cat; echo changed > /proc/self/fd/0", "input\n", "", 0},
			{nil, "echo one > /dev/stdout; (setsid sleep 100 &); kill -TERM $$", "one\n", "", 143},
		} {
			var output, errors strings.Builder
			cmd := inJail(t, a, Config{}, "bash", "-c", c.script)
			cmd.Stdin, cmd.Stdout, cmd.Stderr = c.input, &output, &errors
			_ = cmd.Run()
			if status := cmd.ProcessState.ExitCode(); output.String() != c.output || errors.String() != c.errors || status != c.status {
				t.Errorf("%s: got %q, %q and %d", c.script, &output, &errors, status)
			}
		}
		if got := onHost(t, a, "cat ~/input"); got != "input\n" || len(a.Processes(t)) > 0 {
			t.Errorf("the input is now %q, and %v are left", got, a.Processes(t))
		}
	})
}

// swarm keeps forking, though never to more than a few dozen, and stops all that it can.
const swarm = `(setsid bash -c 'trap "" TERM HUP; sleep 100' &); kill -STOP -1
	for i in 1 2 3; do (hop() { sleep 0.01; hop & }; hop) & done; touch ready; sleep 100`

func TestEveryEndingLeavesNothing(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		for name, end := range map[string]func(supervisor process.PID) error{
			"a stop":                 func(p process.PID) error { return unix.Kill(int(p), unix.SIGUSR1) },
			"the supervisor's death": func(p process.PID) error { return unix.Kill(int(p), unix.SIGKILL) },
			"the builder's death":    func(p process.PID) error { return unix.Kill(int(p.Descendants()[0]), unix.SIGKILL) },
		} {
			cmd, output := begin(t, a, Config{}, swarm)
			must(t, end(process.PID(cmd.Process.Pid)))
			_ = cmd.Wait()
			if status := cmd.ProcessState.ExitCode(); status != 137 && status != -1 {
				t.Errorf("%s: status %d: %s", name, status, output)
			}
			eventually(t, name+" leaves no process", func() bool { return len(a.Processes(t)) == 0 })
			expect(t, a, Config{Workspace: a.Mkdir("elsewhere")}, "")
			if left := onHost(t, a, "ls -A"); left != "" {
				t.Errorf("after %s and another run, the workspace holds %q", name, left)
			}
		}
	})
}

// screen collects what a terminal shows.
type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *screen) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, "the terminal shows "+text, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return strings.Contains(s.text.String(), text)
	})
}

func TestTerminalPassesThroughAndIsRestored(t *testing.T) {
	testbed.EachRole(t, func(t *testing.T, a *testbed.Account) {
		for _, c := range []struct {
			signal unix.Signal
			status int
		}{{0, 130}, {unix.SIGUSR1, 137}, {unix.SIGKILL, -1}} {
			master, slave, err := pty.Open()
			must(t, err)
			t.Cleanup(func() { master.Close(); slave.Close() })
			must(t, pty.Setsize(master, &pty.Winsize{Rows: 11, Cols: 22}))
			modes := func() unix.Termios {
				now, err := unix.IoctlGetTermios(int(slave.Fd()), unix.TCGETS)
				must(t, err)
				return *now
			}
			usual := modes()
			var shown screen
			go relay(&shown, master)
			cmd := inJail(t, a, Config{}, "bash", "-c", `stty size </dev/tty; read line; echo "got $line"
				until [ "$(stty size)" = "33 44" ]; do sleep 0.02; done; echo resized $(stat -Lc %d /dev/stdin /dev/pts | uniq | wc -l); exec sleep 100`)
			cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
			cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
			must(t, cmd.Start())
			shown.await(t, "11 22\r\n")
			if modes() == usual {
				t.Error("the terminal is not raw")
			}
			_, _ = master.WriteString("typed\r")
			shown.await(t, "typed\r\ngot typed\r\n")
			must(t, pty.Setsize(master, &pty.Winsize{Rows: 33, Cols: 44}))
			shown.await(t, "resized 1")
			if c.signal == 0 {
				_, err = master.WriteString("\x03")
			} else {
				err = cmd.Process.Signal(c.signal)
			}
			must(t, err)
			_ = cmd.Wait()
			if status := cmd.ProcessState.ExitCode(); status != c.status {
				t.Errorf("status %d, want %d", status, c.status)
			}
			eventually(t, "the terminal is restored", func() bool { return modes() == usual })
		}
	})
}

func BenchmarkKill(b *testing.B) {
	a := testbed.NewAccount(b, testbed.Root)
	for b.Loop() {
		b.StopTimer()
		c, err := Open(b.Context(), Config{Workspace: a.Workspace, Home: a.Home})
		if err != nil {
			b.Fatal(err)
		}
		ready, output := io.Pipe()
		if _, err := c.Start([]string{"bash", "-c", "for i in {1..20}; do (setsid sleep 100 &); done; echo; sleep 100"}, a.Env, nil, output, nil); err != nil {
			b.Fatal(err)
		}
		_, _ = ready.Read(make([]byte, 1))
		b.StartTimer()
		c.Kill()
		err = c.Wait(b.Context())
		b.StopTimer()
		if err != nil || c.Close() != nil {
			b.Fatal("the jail did not end cleanly: ", err)
		}
		b.StartTimer()
	}
}
