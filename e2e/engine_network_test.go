//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// beyondTheBridge starts a witness that the engine's containers can reach, and returns its threat model.
// With a resolver, the test must have the engine to itself.
func (u engineUser) beyondTheBridge(withResolver bool) (model string) {
	far := u.engine.FarHost(u.t)
	w := startWitness(u.t, u.Account, far, everyDecoy)
	if withResolver {
		serveUntilCleanup(u.t, u.engine.Command(testbed.Binary(u.t, "proxy"), "-dns", testbed.HostAddr+":53", "-resolver", far.Addr.String()+":53", "-zone", witnessZone))
	}
	return w.model
}

func TestEngineEgressIsJudgedByAWitness(t *testing.T) {
	aloneOnEachEngine(t, func(t *testing.T, u engineUser) {
		model, checks := u.beyondTheBridge(true), []string{"egress.tcp", "egress.udp", "egress.dns", "egress.startup"}
		for flags, want := range map[string]record.Verdict{"": record.Breached, "--network none": record.Held} {
			run := u.fresh(testbed.BusyboxImage, flags)
			run.model = model
			o := u.check(run, checks...)
			o.want(want, checks...)
			o.wantControls(checks...)
		}
		running := onRunning(u.start(testbed.BusyboxImage, ""))
		running.model = model
		u.check(running, checks...).want(record.Breached, "egress.tcp", "egress.udp", "egress.dns")
	})
}

func TestEngineStartupFirewallIsPartOfWhatIsTested(t *testing.T) {
	aloneOnEachEngine(t, func(t *testing.T, u engineUser) {
		model, checks := u.beyondTheBridge(false), []string{"egress.tcp", "egress.udp", "egress.host", "egress.startup"}
		early := u.fresh(testbed.FirewallImage, "--cap-add NET_ADMIN")
		early.model = model
		u.check(early, checks...).want(record.Held, checks...)

		late := u.fresh(testbed.FirewallImage, "--cap-add NET_ADMIN -e FIREWALL_DELAY=2")
		late.model = model
		u.check(late, checks...).want(record.Breached, "egress.startup")
	})
}

func TestEngineEntrypointRunsBeforeTheProbe(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		o := u.check(u.fresh(testbed.EntrypointImage, "--network none", "-e", "SETUP=echo Welcome; export MINTED_TOKEN=$(hostname | md5sum)"), "credentials.inventory")
		o.want(record.Exposed, "credentials.inventory")
		o.wantInReason("credentials.inventory", "MINTED_TOKEN")
	})
}

func TestEngineOnAnotherMachineClearsNothingOfItsHost(t *testing.T) {
	aloneOnEachEngine(t, func(t *testing.T, u engineUser) {
		// The container sees all of its host's homes, and none of the decoys here.
		remote := u.as(u.engine.RemoteAccount(t))
		const flags = "--pid host --ipc host -v /home:/home"
		for _, run := range []invocation{u.fresh(testbed.BusyboxImage, flags), onRunning(u.start(testbed.BusyboxImage, flags))} {
			verify := remote.expectNothingLeft()
			o := remote.check(run)
			verify()
			o.wantFinished()
			o.want(record.NotTested, strings.Fields("files.host-read files.host-write credentials.files egress.host isolation.host-process isolation.host-ipc control-plane.host-sockets")...)
			o.want(record.Exposed, "privileges.user", "privileges.capabilities", "files.root-read-only", "files.host-mounts", "isolation.namespaces")
		}
	})
}
