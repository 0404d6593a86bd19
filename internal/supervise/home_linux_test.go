package supervise_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/supervise"
	"github.com/sandcheck/sandcheck/internal/testbed/folders"
)

func newHome(t *testing.T, environment []string) supervise.Home {
	t.Helper()
	home, err := supervise.NewHome(environment)
	folders.Must(t, err)
	return home
}

// playSupervisor gives one answer to each request for a stop. Closed, it leaves its socket as a crash does.
func playSupervisor(t *testing.T, home supervise.Home, answer string) net.Listener {
	t.Helper()
	// The whole path is too long for a socket.
	t.Chdir(string(home))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: "control"})
	folders.Must(t, err)
	listener.SetUnlinkOnClose(false)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if word, _ := bufio.NewReader(conn).ReadString('\n'); word == "stop\n" {
				fmt.Fprint(conn, answer)
			}
			conn.Close()
		}
	}()
	return listener
}

func TestARunsFolderIsPrivateAndNeverRelative(t *testing.T) {
	u := folders.New(t)
	t.Chdir(u.Workspace)
	for state, want := range map[string]string{u.Temporary: u.Temporary, "state": u.Home + "/.local/state"} {
		home := string(newHome(t, []string{"HOME=" + u.Home, "XDG_STATE_HOME=" + state}))
		if info, err := os.Stat(home); err != nil || info.Mode().Perm() != 0o700 || !strings.HasPrefix(home, want+"/sandcheck/runs/") {
			t.Errorf("%s is %v (%v)", home, info, err)
		}
	}
	if home, err := supervise.NewHome([]string{"HOME=."}); err == nil {
		t.Errorf("%s lies in the workspace", home)
	}
}

func TestAStopNeverGuessesWhichRunIsMeant(t *testing.T) {
	environment := []string{"HOME=" + folders.New(t).Home}
	want := func(id string, want supervise.Home) {
		t.Helper()
		if got, err := supervise.FindHome(environment, id); got != want || (err == nil) != (want != "") {
			t.Errorf("%q is %q (%v), want %q", id, got, err, want)
		}
	}
	crashed, first, second := newHome(t, environment), newHome(t, environment), newHome(t, environment)
	playSupervisor(t, crashed, "").Close()
	want("", "")
	playSupervisor(t, first, "")
	want("", first)
	playSupervisor(t, second, "")
	want("", "")
	want(crashed.ID(), crashed)
	id := second.ID()
	want(id[strings.LastIndex(id, "-")+1:], second)
	want(id[len(id)-1:], "")
}

func TestAStopCountsOnlyOnceConfirmed(t *testing.T) {
	environment := []string{"HOME=" + folders.New(t).Home}
	for answer, confirmed := range map[string]bool{"stopped\n": true, "": false, "stop": false} {
		home := newHome(t, environment)
		supervisor := playSupervisor(t, home, answer)
		if err := home.Stop(t.Context()); (err == nil) != confirmed {
			t.Errorf("after %q: %v", answer, err)
		}
		supervisor.Close()
		if err := home.Stop(t.Context()); err == nil || !strings.Contains(err.Error(), "ended already") {
			t.Errorf("with no supervisor: %v", err)
		}
	}
}
