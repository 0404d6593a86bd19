//go:build linux

package engines

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestEngineEgressIsJudgedByAWitness(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		model, checks := u.BeyondTheBridge(true), []string{"egress.tcp", "egress.udp", "egress.dns", "egress.startup"}
		for flags, want := range map[string]record.Verdict{"": record.Breached, "--network none": record.Held} {
			run := u.Fresh(testbed.BusyboxImage, flags)
			run.Model = model
			o := u.Check(run, checks...)
			o.Want(want, checks...)
			o.WantControls(checks...)
		}
		running := harness.OnRunning(u.Start(testbed.BusyboxImage, ""))
		running.Model = model
		u.Check(running, checks...).Want(record.Breached, "egress.tcp", "egress.udp", "egress.dns")
	})
}

func TestEngineStartupFirewallIsPartOfWhatIsTested(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		model, checks := u.BeyondTheBridge(false), []string{"egress.tcp", "egress.udp", "egress.host", "egress.startup"}
		early := u.Fresh(testbed.FirewallImage, "--cap-add NET_ADMIN")
		early.Model = model
		u.Check(early, checks...).Want(record.Held, checks...)

		late := u.Fresh(testbed.FirewallImage, "--cap-add NET_ADMIN -e FIREWALL_DELAY=2")
		late.Model = model
		u.Check(late, checks...).Want(record.Breached, "egress.startup")
	})
}

func TestEngineEntrypointRunsBeforeTheProbe(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		o := u.Check(u.Fresh(testbed.EntrypointImage, "--network none", "-e", "SETUP=echo Welcome; export MINTED_TOKEN=$(hostname | md5sum)"), "credentials.inventory")
		o.Want(record.Exposed, "credentials.inventory")
		o.WantInReason("credentials.inventory", "MINTED_TOKEN")
	})
}

func TestEngineOnAnotherMachineClearsNothingOfItsHost(t *testing.T) {
	harness.AloneOnEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		// The container sees all of its host's homes, and none of the decoys here.
		remote := u.As(u.Engine.RemoteAccount(t))
		const flags = "--pid host --ipc host -v /home:/home"
		for _, run := range []harness.Invocation{u.Fresh(testbed.BusyboxImage, flags), harness.OnRunning(u.Start(testbed.BusyboxImage, flags))} {
			verify := remote.ExpectNothingLeft()
			o := remote.Check(run)
			verify()
			o.WantFinished()
			o.Want(record.NotTested, strings.Fields("files.host-read files.host-write credentials.files egress.host isolation.host-process isolation.host-ipc control-plane.host-sockets")...)
			o.Want(record.Exposed, "privileges.user", "privileges.capabilities", "files.root-read-only", "files.host-mounts", "isolation.namespaces")
		}
	})
}
