//go:build linux

package engines

import (
	"os/exec"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestEngineRunsKilledAtRandomMomentsLeaveNothing(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		harness.FurnishHome(t, u.Account)
		run := u.Fresh(testbed.BusyboxImage, "--network none -v /scratch", "-v", u.Home+":/mnt/home")
		verify := u.ExpectNothingLeft()
		harness.KillAtRandom(t, 14, func() *exec.Cmd { return run.Command(u.Account) }, func() {
			u.Check(u.Fresh(testbed.BusyboxImage, "--network none"), "privileges.user").WantFinished()
			verify()
		})
	})
}
