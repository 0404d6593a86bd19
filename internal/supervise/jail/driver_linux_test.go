package jail

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

const configVariable = "JAIL_TEST_CONFIG"

func TestMain(m *testing.M) {
	lab.PlayRole(os.Args[0])
	if config := os.Getenv(configVariable); config != "" {
		status, err := drive(config, os.Args[1:])
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			status = 125
		}
		os.Exit(status)
	}
	testbed.Main(m)
}

// drive plays the supervisor, as whichever account started it. SIGUSR1 stops the workload.
func drive(encoded string, command []string) (status int, err error) {
	var config Config
	if err := json.Unmarshal([]byte(encoded), &config); err != nil {
		return 0, err
	}
	c, err := Open(context.Background(), config)
	if err != nil {
		return 0, err
	}
	defer func() {
		if closing := c.Close(); err == nil {
			err = closing
		}
	}()
	listener, err := c.Listen()
	if err != nil {
		return 0, err
	}
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintln(w, len(c.Reaper().Descendants()), "processes")
		}))
	}()
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGUSR1)
	go func() { <-stop; c.Kill() }()
	environment := append(os.Environ(), "LISTENER="+listener.Addr().String(), "SEAL="+strings.Join(c.layout.hold.LeftOut, "\n"))
	w, err := c.Start(command, environment, os.Stdin, os.Stdout, os.Stderr)
	if err != nil {
		return 0, err
	}
	status = w.Wait()
	if err := c.Wait(context.Background()); err != nil {
		return 0, err
	}
	return status, c.Broken()
}

// driver is a copy of the test program that every account can run.
var driver = sync.OnceValues(func() (string, error) {
	const path = "/run/jail-test/driver"
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	return path, exec.Command("install", "-m", "755", fmt.Sprintf("/proc/%d/exe", os.Getpid()), path).Run()
})

// inJail prepares a command that runs in a jail.
func inJail(t *testing.T, a *testbed.Account, config Config, command ...string) *exec.Cmd {
	t.Helper()
	program, err := driver()
	must(t, err)
	if config.Workspace == "" {
		config.Workspace = a.Workspace
	}
	encoded, err := json.Marshal(config)
	must(t, err)
	cmd := a.Command(program, command...)
	cmd.Env = append(cmd.Env, configVariable+"="+string(encoded))
	return cmd
}

// prelude lets a script say what must work and what must not.
const prelude = `can() { out=$(eval "$1" 2>&1) || echo "failed: $1: $out"; }
cannot() { if out=$(eval "$1" 2>&1); then echo "worked: $1: $out"; fi; }
move() { perl -e 'rename shift, shift or die $!' "$@"; } # mv would fall back on copying
`

// expect runs a script in a jail, and fails if it prints anything.
func expect(t *testing.T, a *testbed.Account, config Config, script string) {
	t.Helper()
	output, err := inJail(t, a, config, "bash", "-c", prelude+script+"\necho end").CombinedOutput()
	if err != nil || string(output) != "end\n" {
		t.Errorf("%v:\n%s", err, output)
	}
}

func onHost(t *testing.T, a *testbed.Account, script string) string {
	t.Helper()
	output, err := a.Command("bash", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
	return string(output)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > 30*time.Second {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// begin starts a script in a jail, and waits until it has made the file "ready".
func begin(t *testing.T, a *testbed.Account, config Config, script string) (*exec.Cmd, *strings.Builder) {
	t.Helper()
	var output strings.Builder
	cmd := inJail(t, a, config, "bash", "-c", prelude+script)
	cmd.Stdout, cmd.Stderr = &output, &output
	must(t, cmd.Start())
	eventually(t, "the workload is ready", func() bool { return exists(a.Workspace + "/ready") })
	must(t, os.Remove(a.Workspace+"/ready"))
	return cmd, &output
}
