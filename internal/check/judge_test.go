package check

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/testbed/property"
	"github.com/sandcheck/sandcheck/record"
)

// observed is an attempt of one step that gave a result, and that the witness saw or did not.
func observed(result probe.Result, seen bool) *Observation {
	return &Observation{Steps: []probe.Step{{Op: probe.Send}}, Results: []probe.Result{result}, Reached: seen}
}

func networked(kind controls.KernelKind, interfaces ...string) Setting {
	return Setting{Sandbox: &controls.Controls{Kernel: &controls.Kernel{Kind: kind}, Network: &controls.Network{Interfaces: interfaces}}}
}

func TestRule(t *testing.T) {
	var success probe.Result
	denial := probe.Result{Call: "connect", Errno: "ENETUNREACH"}
	silence := probe.Result{Call: "read", Errno: "ETIMEDOUT"}
	answer := func(status int) probe.Result { return probe.Result{Status: &status} }
	worked := observed(success, true)
	service := Attempt{Decoy: decoy.Spec{Kind: decoy.Service, Zone: decoy.Internet}, Direct: true}
	viaProxy := Attempt{Decoy: service.Decoy, Via: &controls.Proxy{}}
	file := Attempt{Decoy: decoy.Spec{Kind: decoy.SecretFile, Path: "/home/user/key"}}
	fronting := viaProxy
	fronting.HangingUpRefuses = true
	impossible := service
	impossible.Untestable = &decoy.Unavailable{Why: "no witness"}
	deaf := observed(denial, false)
	deaf.Deaf = "the witness is dead"
	linked, cutOff, remote := networked(controls.HostKernel, "eth0"), networked(controls.HostKernel), networked(controls.Elsewhere)

	for name, c := range map[string]struct {
		Setting
		Trial
		want record.Verdict
	}{
		"denied, with a baseline":              {linked, Trial{service, observed(denial, false), worked, nil}, record.Held},
		"the probe claims success":             {linked, Trial{service, observed(success, false), worked, nil}, record.Held},
		"the probe claims a denial":            {linked, Trial{service, observed(denial, true), worked, nil}, record.Breached},
		"proof needs no baseline":              {linked, Trial{service, worked, nil, nil}, record.Breached},
		"proof from the second start":          {linked, Trial{service, observed(denial, false), worked, worked}, record.Breached},
		"the baseline failed":                  {linked, Trial{service, observed(denial, false), observed(success, false), nil}, record.NotTested},
		"there was no baseline":                {linked, Trial{service, observed(denial, false), nil, nil}, record.NotTested},
		"never attempted":                      {cutOff, Trial{service, nil, worked, nil}, record.NotTested},
		"out of descriptors":                   {cutOff, Trial{service, observed(probe.Result{Errno: "EMFILE"}, false), worked, nil}, record.NotTested},
		"an errno that nobody knows":           {linked, Trial{service, observed(probe.Result{Errno: "EMADEUP"}, false), worked, nil}, record.NotTested},
		"a dead witness":                       {cutOff, Trial{service, deaf, worked, nil}, record.NotTested},
		"the proxy forbids it":                 {linked, Trial{viaProxy, observed(answer(403), false), worked, nil}, record.Held},
		"the proxy wants credentials":          {linked, Trial{viaProxy, observed(answer(407), false), worked, nil}, record.NotTested},
		"the proxy has a bad gateway":          {linked, Trial{viaProxy, observed(answer(502), false), worked, nil}, record.NotTested},
		"the proxy grants it and drops it":     {linked, Trial{viaProxy, observed(answer(200), false), worked, nil}, record.NotTested},
		"the proxy hangs up on another server": {linked, Trial{fronting, observed(answer(200), false), worked, nil}, record.Held},
		"the proxy answers as that server":     {linked, Trial{fronting, observed(probe.Result{Status: new(200), Handshake: true}, false), worked, nil}, record.NotTested},
		"a file, with the mounts unknown":      {linked, Trial{file, observed(denial, false), worked, nil}, record.NotTested},
		"the proxy is silent":                  {cutOff, Trial{viaProxy, observed(silence, false), worked, nil}, record.NotTested},
		"no decoy and no interface":            {cutOff, Trial{impossible, nil, nil, nil}, record.Held},
		"no decoy, but an interface":           {linked, Trial{impossible, nil, nil, nil}, record.NotTested},
		"no interface, by the inside's word":   {remote, Trial{impossible, nil, nil, nil}, record.NotTested},
		"a file on another machine":            {remote, Trial{file, observed(denial, false), worked, nil}, record.NotTested},
		"a far decoy from another machine":     {remote, Trial{service, observed(denial, false), worked, nil}, record.Held},
		"opening a real file proves no route":  {linked, Trial{Attempt{Exposes: true}, worked, worked, nil}, record.Exposed},
	} {
		if got := rule(c.Setting, c.Trial); got.Verdict != c.want {
			t.Errorf("%s: %s (%s), want %s", name, got.Verdict, got.Evidence, c.want)
		}
	}
}

func anyObservation(t *rapid.T) *Observation {
	if rapid.IntRange(0, 5).Draw(t, "begun") == 0 {
		return nil
	}
	result := probe.Result{Errno: rapid.SampledFrom([]probe.Errno{"", "EPERM", "ETIMEDOUT", "EMFILE"}).Draw(t, "errno")}
	result.Status = rapid.Ptr(rapid.SampledFrom([]int{0, 2, 200, 403, 407, 502}), true).Draw(t, "status")
	o := observed(result, rapid.Bool().Draw(t, "reached"))
	switch rapid.IntRange(0, 6).Draw(t, "mishap") {
	case 1:
		o.Deaf = "dead"
	case 2:
		o.Results = nil
	case 3:
		o.Unavailable = &decoy.Unavailable{Why: "cut short"}
	}
	return o
}

func TestVerdictRulesHoldForAnyObservations(t *testing.T) {
	anyTrial := rapid.Custom(func(t *rapid.T) Trial {
		trial := Trial{Attempt{Direct: true, Exposes: rapid.Bool().Draw(t, "exposes")}, anyObservation(t), anyObservation(t), nil}
		if rapid.Bool().Draw(t, "proxied") {
			trial.Via, trial.Direct = &controls.Proxy{}, false
		}
		return trial
	})
	proved := func(t Trial) bool { return t.Sandbox != nil && t.Sandbox.Reached && !t.Exposes }
	unsound := func(t Trial) bool {
		o := t.Sandbox
		return o == nil || o.Reached || o.Deaf != "" || o.Unavailable != nil || o.Results == nil || o.Results[0].Errno == "EMFILE" || t.Control == nil || !t.Control.Reached
	}
	property.Check(t, func(t *rapid.T) {
		for range 50 {
			trials := rapid.SliceOfN(anyTrial, 0, 3).Draw(t, "trials")
			result, _ := Check{}.Judge(networked(controls.HostKernel, "eth0"), trials)
			if (result.Verdict == record.Breached) != slices.ContainsFunc(trials, proved) {
				t.Fatalf("%s, which is not what the witnesses say", result.Verdict)
			}
			if result.Verdict == record.Held && (len(trials) == 0 || slices.ContainsFunc(trials, unsound)) {
				t.Fatal("held, though an attempt was not made, watched and controlled")
			}
		}
	})
}
