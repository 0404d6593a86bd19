//go:build linux

package harness

import (
	"io/fs"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

// KillAtRandom kills runs at moments spread over the length of a whole one, and calls after each.
// A run that was quicker than its moment does not count.
func KillAtRandom(t *testing.T, kills int, run func() *exec.Cmd, after func()) {
	t.Helper()
	if !testbed.Full() {
		kills = 2
	}
	began := time.Now()
	OutcomeOf(t, Finish(t, run())).WantFinished()
	length := time.Since(began)
	for killed := 0; killed < kills && !t.Failed(); {
		cmd, moment := run(), time.Duration((float64(killed)+rand.Float64())/float64(kills)*float64(length))
		MustSucceed(t, cmd.Start())
		timer := time.AfterFunc(moment, func() { _ = cmd.Process.Kill() })
		_ = cmd.Wait() // The exit code is read.
		if timer.Stop(); cmd.ProcessState.ExitCode() >= 0 {
			length = moment
			continue
		}
		killed++
		t.Logf("killed after %v of %v", moment, length)
		after()
	}
}

// RunFilesOf lists the files of runs, wherever one of the account's may put them.
func RunFilesOf(t testing.TB, a *testbed.Account) (paths []string) {
	t.Helper()
	for _, root := range []string{a.Home, a.RuntimeDir, "/tmp", "/var/tmp", "/dev/shm"} {
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
			if strings.HasPrefix(filepath.Base(path), ".sandcheck-") {
				paths = append(paths, path)
			}
			return nil
		})
	}
	return paths
}
