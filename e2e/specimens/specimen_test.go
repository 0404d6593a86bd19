//go:build linux

package specimens

import (
	"slices"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

func specimens() []harness.Specimen {
	return slices.Concat(hostSpecimens(), searchSpecimens(), networkSpecimens(), serviceAccountSpecimens(), containerSpecimens(), toolSpecimens(), brokerSpecimens(), drillSpecimens(), []harness.Specimen{agentSandboxSpecimen()})
}

func TestEveryHoleHasASpecimen(t *testing.T) {
	unclaimed := specimens()
	for _, c := range check.Catalogue() {
		if len(c.Holes) == 0 {
			t.Errorf("%s lists no hole", c.ID)
		}
		for _, hole := range c.Holes {
			before := len(unclaimed)
			if unclaimed = slices.DeleteFunc(unclaimed, func(s harness.Specimen) bool { return s.Check == c.ID && s.Hole == hole }); len(unclaimed) == before {
				t.Errorf("%s has no specimen for %q", c.ID, hole)
			}
		}
	}
	for _, s := range unclaimed {
		t.Errorf("%s lists no hole %q", s.Check, s.Hole)
	}
}

func TestSpecimens(t *testing.T) {
	for _, s := range specimens() {
		if s.Build == nil && s.Engines == nil {
			continue // TestKubeSpecimens makes it.
		}
		t.Run(s.Check+"/"+s.Hole, func(t *testing.T) {
			if !s.Serial {
				t.Parallel()
			}
			for _, engine := range s.Engines {
				t.Run(string(engine)+"/open", func(t *testing.T) { s.Demand(s.Contain(harness.NewContainerSite(t, engine, s.Check), true), true) })
				t.Run(string(engine)+"/closed", func(t *testing.T) { s.Demand(s.Contain(harness.NewContainerSite(t, engine, s.Check), false), false) })
			}
			for _, role := range []testbed.Role{testbed.Root, testbed.Ordinary} {
				if s.Build != nil && (s.Only == "" || s.Only == role) {
					t.Run(string(role)+"/open", func(t *testing.T) { s.Try(t, role, true) })
					t.Run(string(role)+"/closed", func(t *testing.T) { s.Try(t, role, false) })
				}
			}
		})
	}
}
