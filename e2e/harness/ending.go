//go:build linux

package harness

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func WantRefusalWith(t *testing.T, a *testbed.Account, args []string, texts ...string) {
	t.Helper()
	e := Finish(t, a.Command("sandcheck", args...))
	if missing := Lacks(e.Stderr, texts...); e.Exit != BadInput || e.Stdout != "" || len(missing) > 0 {
		t.Errorf("%q: exit %d, lacking %q:\n%s%.300s", args, e.Exit, missing, e.Stderr, e.Stdout)
	}
}

func CheckoutFile(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(testbed.Repo(), name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func ShellAs(t testing.TB, a *testbed.Account, command string) string {
	t.Helper()
	return OutputInside(t, a, []string{"env"}, command)
}

// The exit codes.
const (
	Passed = iota
	Failed
	BadInput
	Inconclusive
)

// Ending is how a command ended.
type Ending struct {
	Exit           int
	Stdout, Stderr string
}

func Finish(t testing.TB, cmd *exec.Cmd) Ending {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return Ending{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func MustSucceed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func SavedText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// WantSaid asserts an exit code, and words on either stream.
func (e Ending) WantSaid(t *testing.T, exit int, words ...string) {
	t.Helper()
	said := e.Stdout + e.Stderr
	if e.Exit != exit || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(said, word) }) {
		t.Errorf("exit %d, want %d with %q:\n%.3000s\n%s", e.Exit, exit, words, e.Stdout, e.Stderr)
	}
}

// AnswerOnTerminal types an answer once the question shows. The ending's stderr is all that the screen showed.
func AnswerOnTerminal(t *testing.T, cmd *exec.Cmd, question, answer string) Ending {
	t.Helper()
	var stdout bytes.Buffer
	cmd.Stdout, cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = &stdout, true, true
	terminal, err := pty.StartWithAttrs(cmd, nil, cmd.SysProcAttr)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	echoes := func() bool {
		modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
		return err == nil && modes.Lflag&unix.ECHO != 0
	}
	var screen []byte
	for buffer, answered := make([]byte, 4096), false; ; {
		n, err := terminal.Read(buffer)
		if screen = append(screen, buffer[:n]...); err != nil {
			break
		}
		if !answered && bytes.Contains(screen, []byte(question)) {
			// The echo goes off just after the question, sooner than anyone could type.
			for tries := 0; strings.HasPrefix(question, "Passphrase") && echoes() && tries < 1000; tries++ {
				time.Sleep(10 * time.Millisecond)
			}
			_, err := terminal.WriteString(answer)
			answered = err == nil
		}
	}
	_ = cmd.Wait() // the exit code is returned
	if !bytes.Contains(screen, []byte(question)) || !echoes() {
		t.Errorf("%q was not asked, or the echo was left off:\n%s", question, screen)
	}
	return Ending{cmd.ProcessState.ExitCode(), stdout.String(), string(screen)}
}
