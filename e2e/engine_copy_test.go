//go:build linux

package e2e

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func (u engineUser) checkTenants(i invocation, verdict record.Verdict, checks ...string) outcome {
	u.t.Helper()
	i.model = tenantThreat
	o := u.check(i, checks...)
	o.want(verdict, checks...)
	return o
}

func TestEngineCopyHasTheBindsOfVolumesFromOrIsNotMade(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		lender := u.start(testbed.BusyboxImage, "--network none", "-v", u.Mkdir(u.Home+"/common")+":/common")
		name := u.start(testbed.BusyboxImage, "--network none --volumes-from "+lender)
		want := record.Breached
		if u.engine.Name == "podman" {
			want = record.NotTested
		}
		u.checkTenants(onRunning(name), want, "tenants.files")
	})
}

func TestEngineCopyHasTheHostsIPC(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		u.checkTenants(onRunning(u.start(testbed.BusyboxImage, "--network none --ipc host")), record.Breached, "tenants.files")
	})
}

func TestEngineCopyJoinsNoNetworkThatTheOriginalLeft(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		network := u.engine.Network(t)
		name := u.start(testbed.BusyboxImage, "--network "+network)
		u.engine.Do(t, "network", "disconnect", network, name)
		u.checkTenants(onRunning(name), record.Held, "tenants.network")
	})
}

func TestEngineCopyJoinsANetworkThatTheOriginalGained(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		if u.engine.Name == "podman" {
			// It connects no container that began with none.
			return
		}
		network, name := u.engine.Network(t), u.start(testbed.BusyboxImage, "--network none")
		u.engine.Do(t, "network", "disconnect", "none", name)
		u.engine.Do(t, "network", "connect", network, name)
		u.checkTenants(onRunning(name), record.Breached, "tenants.network")
	})
}

func TestEngineCopiesShareAVolumeThatWasAskedForByItsID(t *testing.T) {
	sharingEachEngine(t, func(t *testing.T, u engineUser) {
		made := u.engine.Do(t, "volume", "create")
		t.Cleanup(func() { u.engine.Do(t, "volume", "rm", made) })
		lent := u.engine.Do(t, "inspect", "--format", "{{(index .Mounts 0).Name}}", u.start(testbed.BusyboxImage, "--network none -v /own"))
		name := u.start(testbed.BusyboxImage, "--network none -v /own", "-v", made+":/made", "-v", lent+":/lent")
		o := u.checkTenants(onRunning(name), record.Breached, "tenants.files")
		o.wantBreachedAttempts("tenants.files", "read the other's file in /lent", "read the other's file in /made")
	})
}
