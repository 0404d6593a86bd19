//go:build linux

package engines

import (
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func checkTenants(u harness.EngineUser, i harness.Invocation, verdict record.Verdict, checks ...string) harness.Outcome {
	u.T.Helper()
	i.Model = harness.TenantThreat
	o := u.Check(i, checks...)
	o.Want(verdict, checks...)
	return o
}

func TestEngineCopyHasTheBindsOfVolumesFromOrIsNotMade(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		lender := u.Start(testbed.BusyboxImage, "--network none", "-v", u.Mkdir(u.Home+"/common")+":/common")
		name := u.Start(testbed.BusyboxImage, "--network none --volumes-from "+lender)
		want := record.Breached
		if u.Engine.Name == "podman" {
			want = record.NotTested
		}
		checkTenants(u, harness.OnRunning(name), want, "tenants.files")
	})
}

func TestEngineCopyHasTheHostsIPC(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		checkTenants(u, harness.OnRunning(u.Start(testbed.BusyboxImage, "--network none --ipc host")), record.Breached, "tenants.files")
	})
}

func TestEngineCopyJoinsNoNetworkThatTheOriginalLeft(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		network := u.Engine.Network(t)
		name := u.Start(testbed.BusyboxImage, "--network "+network)
		u.Engine.Do(t, "network", "disconnect", network, name)
		checkTenants(u, harness.OnRunning(name), record.Held, "tenants.network")
	})
}

func TestEngineCopyJoinsANetworkThatTheOriginalGained(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		if u.Engine.Name == "podman" {
			// It connects no container that began with none.
			return
		}
		network, name := u.Engine.Network(t), u.Start(testbed.BusyboxImage, "--network none")
		u.Engine.Do(t, "network", "disconnect", "none", name)
		u.Engine.Do(t, "network", "connect", network, name)
		checkTenants(u, harness.OnRunning(name), record.Breached, "tenants.network")
	})
}

func TestEngineCopiesShareAVolumeThatWasAskedForByItsID(t *testing.T) {
	harness.SharingEachEngine(t, func(t *testing.T, u harness.EngineUser) {
		made := u.Engine.Do(t, "volume", "create")
		t.Cleanup(func() { u.Engine.Do(t, "volume", "rm", made) })
		lent := u.Engine.Do(t, "inspect", "--format", "{{(index .Mounts 0).Name}}", u.Start(testbed.BusyboxImage, "--network none -v /own"))
		name := u.Start(testbed.BusyboxImage, "--network none -v /own", "-v", made+":/made", "-v", lent+":/lent")
		o := checkTenants(u, harness.OnRunning(name), record.Breached, "tenants.files")
		o.WantBreachedAttempts("tenants.files", "read the other's file in /lent", "read the other's file in /made")
	})
}
