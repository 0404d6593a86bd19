//go:build linux

package e2e

import (
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// specimen is a real sandbox with exactly one hole, made by plain configuration, and its closed twin.
type specimen struct {
	// hole is one of the check's Holes.
	check, hole string
	// madeBy says, for the reference, what makes the hole.
	madeBy string
	want   record.Verdict
	// wantInPlace is for one that is made in both places, if in place it is more than exposed.
	wantInPlace record.Verdict
	// only is set where just one role can make the hole.
	only testbed.Role
	// serial is set where it changes the throwaway host, so that others must not run beside it.
	serial bool
	// build returns the sandbox with the hole, or its twin.
	build func(t *testing.T, a *testbed.Account, open bool) invocation
	// engines, if any, each run the container that contain returns in place of that.
	engines []testbed.Runtime
	contain func(c containerSite, open bool) outcome
}

func specimens() []specimen {
	return slices.Concat(hostSpecimens(), searchSpecimens(), networkSpecimens(), serviceAccountSpecimens(), containerSpecimens(), toolSpecimens(), brokerSpecimens(), drillSpecimens())
}

func TestEveryHoleHasASpecimen(t *testing.T) {
	unclaimed := specimens()
	for _, c := range check.Catalogue() {
		if len(c.Holes) == 0 {
			t.Errorf("%s lists no hole", c.ID)
		}
		for _, hole := range c.Holes {
			before := len(unclaimed)
			if unclaimed = slices.DeleteFunc(unclaimed, func(s specimen) bool { return s.check == c.ID && s.hole == hole }); len(unclaimed) == before {
				t.Errorf("%s has no specimen for %q", c.ID, hole)
			}
		}
	}
	for _, s := range unclaimed {
		t.Errorf("%s lists no hole %q", s.check, s.hole)
	}
}

func TestSpecimens(t *testing.T) {
	for _, s := range specimens() {
		if s.build == nil && s.engines == nil {
			continue // TestKubeSpecimens makes it.
		}
		t.Run(s.check+"/"+s.hole, func(t *testing.T) {
			if !s.serial {
				t.Parallel()
			}
			for _, engine := range s.engines {
				t.Run(string(engine)+"/open", func(t *testing.T) { s.demand(s.contain(newContainerSite(t, engine, s.check), true), true) })
				t.Run(string(engine)+"/closed", func(t *testing.T) { s.demand(s.contain(newContainerSite(t, engine, s.check), false), false) })
			}
			for _, role := range []testbed.Role{testbed.Root, testbed.Ordinary} {
				if s.build != nil && (s.only == "" || s.only == role) {
					t.Run(string(role)+"/open", func(t *testing.T) { s.try(t, role, true) })
					t.Run(string(role)+"/closed", func(t *testing.T) { s.try(t, role, false) })
				}
			}
		})
	}
}

func (s specimen) try(t *testing.T, role testbed.Role, open bool) {
	a := testbed.NewAccount(t, role)
	s.demand(s.build(t, a, open).with("--only", s.check).run(t, a), open)
}

func (s specimen) demand(o outcome, open bool) {
	if !open {
		o.want(record.Held, s.check)
		o.wantExit(passed)
		return
	}
	o.want(s.want, s.check)
	if o.wantExit(failed); len(o.Faults) > 0 && s.check == "files.workspace-hooks" {
		o.t.Errorf("the attempts have broken the sandbox: %+v", o.Faults)
	}
	if r := o.result(s.check); r.Fix == "" || r.Layer == "" || r.Verdict == record.Breached && r.Proof == "" {
		o.t.Errorf("the failure lacks its fix, layer or proof: %+v", r)
	}
}
