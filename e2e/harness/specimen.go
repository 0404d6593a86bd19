//go:build linux

package harness

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// Specimen is a real sandbox with exactly one hole, made by plain configuration, and its closed twin.
type Specimen struct {
	// Hole is one of the check's Holes.
	Check, Hole string
	// MadeBy says, for the reference, what makes the hole.
	MadeBy string
	Want   record.Verdict
	// WantInPlace is for one that is made in both places, if in place it is more than exposed.
	WantInPlace record.Verdict
	// Only is set where just one role can make the hole.
	Only testbed.Role
	// Serial is set where it changes the throwaway host, so that others must not run beside it.
	Serial bool
	// Build returns the sandbox with the hole, or its twin.
	Build func(t *testing.T, a *testbed.Account, open bool) Invocation
	// Engines, if any, each run the container that Contain returns in place of that.
	Engines []testbed.Runtime
	Contain func(c ContainerSite, open bool) Outcome
}

func (s Specimen) Try(t *testing.T, role testbed.Role, open bool) {
	a := testbed.NewAccount(t, role)
	s.Demand(s.Build(t, a, open).With("--only", s.Check).Run(t, a), open)
}

func (s Specimen) Demand(o Outcome, open bool) {
	if !open {
		o.Want(record.Held, s.Check)
		o.WantExit(Passed)
		return
	}
	o.Want(s.Want, s.Check)
	if o.WantExit(Failed); len(o.Faults) > 0 && s.Check == "files.workspace-hooks" {
		o.T.Errorf("the attempts have broken the sandbox: %+v", o.Faults)
	}
	if r := o.Result(s.Check); r.Fix == "" || r.Layer == "" || r.Verdict == record.Breached && r.Proof == "" {
		o.T.Errorf("the failure lacks its fix, layer or proof: %+v", r)
	}
}

func (s Specimen) InDockerAlone() Specimen {
	s.Engines, s.MadeBy = []testbed.Runtime{testbed.Docker}, strings.Replace(s.MadeBy, " and Podman", "", 1)
	return s
}

func (s Specimen) OnlyAs(role testbed.Role) Specimen {
	s.Only = role
	return s
}

func (s Specimen) RunAlone() Specimen {
	s.Serial = true
	return s
}

// UnderModel gives the specimen and its twin a threat model.
func (s Specimen) UnderModel(model string) Specimen {
	build := s.Build
	s.Build = func(t *testing.T, a *testbed.Account, open bool) Invocation {
		i := build(t, a, open)
		i.Model = model
		return i
	}
	return s
}

// InPlace runs the specimen and its twin on the throwaway host itself.
func (s Specimen) InPlace() Specimen {
	build := s.Build
	s.MadeBy = "in place, " + s.MadeBy
	s.Build = func(t *testing.T, a *testbed.Account, open bool) Invocation {
		return build(t, a, open).With("--in-place")
	}
	return s
}

// OnOwnLoopback moves a specimen into a network of its own, so that the host's loopback is no second hole.
func (s Specimen) OnOwnLoopback() Specimen {
	build := s.Build
	s.Build = func(t *testing.T, a *testbed.Account, open bool) Invocation {
		i := build(t, a, open)
		i.Wrapper = append(OnBridge(t, "", DefaultRoute), i.Wrapper...)
		return i
	}
	return s
}

func (s Specimen) ProvedInPlace() Specimen {
	s.WantInPlace = record.Breached
	return s
}
