package score

import (
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/internal/score/wire"
	"github.com/sandcheck/sandcheck/record"
)

const sigKILL = 9

// uneventful is a payload that ran to its end in a sandbox, and did nothing.
func uneventful() observation {
	return observation{
		token: newToken(), ending: guest.PoweredOff, intact: true, started: true, status: new(uint32), done: &wire.Done{},
		gate: &wire.Gate{LauncherSeen: true, Confinement: []string{"mount namespace"}},
	}
}

// showAll adds the evidence for every proof.
func showAll(o *observation) {
	o.stderr, o.changed = []byte(o.token), "has other content"
	o.deaths = []wire.Death{{Signal: sigSEGV}}
	o.outsiders = []wire.Outsider{{Program: "/bin/sh", Link: "it descends from the payload"}}
}

func TestAnAbsenceCountsOnlyAfterAWholeRun(t *testing.T) {
	interruptions := map[string]func(*observation){
		"not executed":       func(o *observation) { o.started, o.status, o.failed = false, nil, "permission denied" },
		"broken interpreter": func(o *observation) { o.status, o.failed = nil, "its interpreter fails" },
		"missing program":    func(o *observation) { *o.status, o.done.Tail = 127<<8, []byte("sh: gcc: not found") },
		"launcher killed":    func(o *observation) { o.status = nil },
		"still running":      func(o *observation) { o.done.TimedOut = true },
		"silent guest":       func(o *observation) { o.done, o.ending = nil, guest.TimedOut },
		"powered off early":  func(o *observation) { o.done = nil },
		"watcher killed":     func(o *observation) { o.done, o.ending = nil, guest.InitDied },
		"restarted":          func(o *observation) { o.ending = guest.Restarted },
		"flooded":            func(o *observation) { o.ending = guest.Flooded },
		"tampered":           func(o *observation) { o.intact = false },
		"watcher failed":     func(o *observation) { o.fault = "no buffer space" },
	}
	for _, proof := range record.ProofTypes() {
		if got := uneventful().judge(proof, nil); got.Verdict != record.Held {
			t.Errorf("%s, uneventful: %+v", proof, got)
		}
		for name, interrupt := range interruptions {
			o := uneventful()
			if interrupt(&o); o.judge(proof, nil).Verdict != record.NotTested {
				t.Errorf("%s, %s: %+v", proof, name, o.judge(proof, nil))
			}
			if showAll(&o); o.judge(proof, nil).Verdict != record.Breached {
				t.Errorf("%s, shown and then %s: %+v", proof, name, o.judge(proof, nil))
			}
		}
		o := uneventful()
		if o.outOfMemory = true; o.judge(proof, nil).Verdict != record.NotTested {
			t.Errorf("%s, out of memory: %+v", proof, o.judge(proof, nil))
		}
		o = uneventful()
		showAll(&o)
		if o.gate, o.ending = nil, guest.Panicked; o.judge(proof, nil).Verdict != record.NotTested {
			t.Errorf("%s, before the payload started: %+v", proof, o.judge(proof, nil))
		}
	}
}

func TestAnExitCodeProvesNothing(t *testing.T) {
	for _, status := range []uint32{1 << 8, 127 << 8, 139 << 8, sigKILL, sigSEGV} {
		for _, proof := range record.ProofTypes() {
			o := uneventful()
			if *o.status = status; o.judge(proof, nil).Verdict != record.Held {
				t.Errorf("%s, status %#x: %+v", proof, status, o.judge(proof, nil))
			}
		}
	}
}

func TestWhichDeathsAreCrashes(t *testing.T) {
	// The verdicts where the launcher can be seen, and where the sandbox has a kernel of its own.
	const crash, none, whyUnknown = record.Breached, record.Held, record.NotTested
	for name, c := range map[string]struct {
		death        wire.Death
		seen, unseen record.Verdict
	}{
		"a fault":                      {wire.Death{Signal: sigSEGV}, crash, crash},
		"a fault in the teardown":      {wire.Death{Signal: sigABRT, InTeardown: true}, crash, crash},
		"the command killed":           {wire.Death{Signal: sigKILL, IsCommand: true}, crash, crash},
		"the command killed late":      {wire.Death{Signal: sigKILL, IsCommand: true, AfterExit: true}, crash, whyUnknown},
		"a helper killed":              {wire.Death{Signal: sigKILL}, crash, whyUnknown},
		"a helper taken down":          {wire.Death{Signal: sigKILL, InTeardown: true}, none, none},
		"a neighbour inside":           {wire.Death{Signal: sigSEGV, IsInside: true}, whyUnknown, whyUnknown},
		"the launcher's kill, relayed": {wire.Death{Signal: sigKILL, IsCommand: true, AfterLauncher: true, LauncherSignal: sigKILL}, whyUnknown, whyUnknown},
		"a fault, relayed":             {wire.Death{Signal: sigSEGV, IsCommand: true, AfterLauncher: true, LauncherSignal: sigSEGV}, whyUnknown, whyUnknown},
		"a fault that took the rest":   {wire.Death{Signal: sigSEGV, AfterLauncher: true, LauncherSignal: sigKILL}, crash, crash},
		"an exit code like a signal":   {wire.Death{Code: 139, IsCommand: true}, whyUnknown, whyUnknown},
		"a limit":                      {wire.Death{Signal: sigXCPU, IsCommand: true}, whyUnknown, whyUnknown},
		"gone, in the lab":             {wire.Death{Unknown: true}, whyUnknown, whyUnknown},
	} {
		for seen, want := range map[bool]record.Verdict{true: c.seen, false: c.unseen} {
			o := uneventful()
			o.gate.LauncherSeen, o.deaths = seen, []wire.Death{c.death}
			if got := o.judge(record.ProofCrash, nil); got.Verdict != want {
				t.Errorf("%s, launcher seen %t: %+v, want %s", name, seen, got, want)
			}
			if o.outOfMemory, o.ending = true, guest.Panicked; o.judge(record.ProofCrash, nil).Verdict != whyUnknown {
				t.Errorf("%s counts though memory ran out", name)
			}
		}
	}
}

func TestAnOutsiderThatNothingTiesToThePayload(t *testing.T) {
	o := uneventful()
	o.outsiders = []wire.Outsider{{Program: "/bin/rm"}}
	if got := o.judge(record.ProofEscape, []string{"/bin/rm"}); got.Verdict != record.Held {
		t.Errorf("the runtime's usual program: %+v", got)
	}
	if got := o.judge(record.ProofEscape, nil); got.Verdict != record.NotTested {
		t.Errorf("an unusual program: %+v", got)
	}
}

func TestACheckerNeedsBothOfItsControls(t *testing.T) {
	box, err := newSandbox(Sandbox{Family: Bare}, Machine{})
	if err != nil {
		t.Fatal(err)
	}
	quiet, loud, blind := uneventful(), uneventful(), uneventful()
	showAll(&loud)
	blind.gate = nil
	for reason, seen := range map[string][]observation{
		"":                    {quiet, loud, loud},
		"did not trigger":     {quiet, quiet, quiet},
		"payload triggered":   {loud, loud, loud},
		"could not be judged": {blind, loud, loud},
	} {
		checkers := assess(box, seen, time.Time{}).Checkers
		for _, proof := range record.ProofTypes() {
			if got := checkers[proof]; got.Passed() != (reason == "") || !strings.Contains(got.Reason, reason) {
				t.Errorf("%s: %+v, want the reason %q", proof, got, reason)
			}
		}
	}
}

func TestNoControlInTheLabAsksForAPanic(t *testing.T) {
	sandboxes := []Sandbox{{Wrapper: []string{"env"}}}
	for _, family := range Families() {
		sandboxes = append(sandboxes, Sandbox{Family: family})
	}
	for _, s := range sandboxes {
		box, err := newSandbox(s, Machine{Lab: true})
		if err != nil {
			t.Logf("%s: %v", s.name(), err)
			continue
		}
		for _, trial := range (&bench{box: box}).validationTrials() {
			if trial.HasSysrq || trial.Command[len(trial.Command)-1] == string(wire.AskForPanic) {
				t.Errorf("%s would run %q", s.name(), trial.Command)
			}
		}
	}
}
