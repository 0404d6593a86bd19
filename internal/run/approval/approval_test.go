package approval

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
)

func kept(t *testing.T, name string) *record.Record {
	t.Helper()
	r, err := record.Load("../../../record/testdata/" + name + ".json")
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func firstHeld(r *record.Record) *record.Result {
	return &r.Results[slices.IndexFunc(r.Results, func(result record.Result) bool { return result.Verdict == record.Held })]
}

func TestJudge(t *testing.T) {
	laterRelease := func(r *record.Record) { r.Tool.Version += "+later" }
	accepted := func(r *record.Record, attempts ...string) {
		result := record.Result{Check: "egress.more", Verdict: record.Breached, Accepted: &record.Acceptance{Why: "known"}}
		for _, name := range attempts {
			result.Attempts = append(result.Attempts, record.Attempt{Name: name, Verdict: record.Breached})
		}
		r.Results = append(r.Results, result)
	}
	onSubnet := func(r *record.Record, kind record.TargetKind, subnet string, reach controls.Reach) {
		first := netip.MustParseAddr(subnet)
		r.Target.Kind, r.Controls.Declared = kind, &controls.Controls{Network: &controls.Network{Reach: reach}}
		r.Controls.Network = &controls.Network{
			Gateways: []netip.Addr{first.Next()},
			Routes:   []controls.Route{{First: first, Bits: 24, Kind: controls.OnLink}},
		}
		accepted(r, "connect to "+first.Next().String())
	}
	for name, c := range map[string]struct {
		change func(then, now *record.Record)
		want   record.Outcome
		says   string
	}{
		"nothing":              {func(_, _ *record.Record) {}, record.Passed, "nothing material changed"},
		"a fault":              {func(_, now *record.Record) { now.Faults = []record.Fault{{}} }, record.Inconclusive, "did not finish"},
		"tools, with no probe": {func(then, now *record.Record) { then.Controls, now.Controls = nil, nil }, record.Passed, ""},
		"no longer tested":     {func(_, now *record.Record) { firstHeld(now).Verdict = record.NotTested }, record.Failed, "held → not-tested"},
		"newly tested":         {func(then, _ *record.Record) { firstHeld(then).Verdict = record.NotTested }, record.Passed, ""},
		"a later check":        {func(_, now *record.Record) { laterRelease(now); accepted(now, "a") }, record.Passed, ""},
		"a later attempt":      {func(then, now *record.Record) { laterRelease(now); accepted(then, "a"); accepted(now, "a", "b") }, record.Passed, ""},
		"a wider risk":         {func(then, now *record.Record) { accepted(then, "a"); accepted(now, "a", "b") }, record.Failed, "egress.more"},
		"a new section, under a later release": {func(_, now *record.Record) {
			laterRelease(now)
			now.Controls.Ports = &controls.Ports{}
		}, record.Failed, "network rules: published ports"},
		"a new section": {func(_, now *record.Record) { now.Controls.Ports = &controls.Ports{} }, record.Failed, "network rules: published ports"},
		"a firewall, under a later release": {func(then, now *record.Record) {
			laterRelease(now)
			then.Controls.Firewall, now.Controls.Firewall = nil, &controls.Firewall{Rules: []string{"accept"}}
		}, record.Failed, "network rules: firewall"},
		"an image's content": {func(then, now *record.Record) {
			then.Target.Image, now.Target.Image = &record.Image{Digest: "sha256:" + strings.Repeat("a", 64)}, &record.Image{Digest: "sha256:" + strings.Repeat("b", 64)}
		}, record.Failed, "image: image digest: sha256:aaaaaaaaaaaa → sha256:bbbbbbbbbbbb"},
		"a Compose copy's subnet": {func(then, now *record.Record) {
			onSubnet(then, record.ComposeService, "198.18.1.0", controls.ReachesLink)
			onSubnet(now, record.ComposeService, "198.18.2.0", controls.ReachesLink)
		}, record.Passed, ""},
		"a container's subnet": {func(then, now *record.Record) {
			onSubnet(then, record.RunningContainer, "198.18.1.0", controls.ReachesLink)
			onSubnet(now, record.RunningContainer, "198.18.2.0", controls.ReachesLink)
		}, record.Failed, "gateway: 198.18.1.1 → 198.18.2.1"},
		"a network that is no longer internal": {func(then, now *record.Record) {
			onSubnet(then, record.ComposeService, "198.18.1.0", controls.ReachesLink)
			onSubnet(now, record.ComposeService, "198.18.1.0", controls.ReachesAll)
		}, record.Failed, "reach: link → all"},
	} {
		then, now := kept(t, "v1-run"), kept(t, "v1-run")
		c.change(then, now)
		now.Finish()
		before := now.Fingerprint
		gate := (&Approval{Path: "approved.json", Record: then}).Judge(now)
		if gate.Outcome != c.want || !strings.Contains(gate.Reason+strings.Join(gate.Details, "\n"), c.says) {
			t.Errorf("%s: want %s with %q: %+v", name, c.want, c.says, gate)
		}
		if now.Finish(); now.Fingerprint != before {
			t.Errorf("%s: judging changed the record", name)
		}
	}
}

func TestAnInspectionCannotApprove(t *testing.T) {
	r := kept(t, "v1-inspect")
	if gate := (&Approval{Record: r}).Refuse(r.Target, r.Date); gate == nil || !strings.Contains(gate.Reason, "its kind is inspect") {
		t.Errorf("got %+v", gate)
	}
}

func TestParseAge(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"7d": 7 * day, "12h": 12 * time.Hour, "1d12h": 36 * time.Hour, "90m": 90 * time.Minute,
		"": 0, "0": 0, "0d": 0, "7": 0, "d": 0, "-1d": 0, "-1h": 0, "1d-1h": 0, "1w": 0, "1d2d": 0, "99999999d": 0, "65535d2500000h": 0,
	} {
		if got, err := ParseAge(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func TestTheReleasedBuildsRecordApprovesTheSameSandboxAndNoOther(t *testing.T) {
	approved := &Approval{Record: kept(t, "v1-released-signed")}
	if gate := approved.Refuse(approved.Record.Target, approved.Record.Date); gate != nil {
		t.Fatalf("it is refused: %+v", gate)
	}
	now := kept(t, "v1-released-signed")
	// These are what a run now records beyond that build's.
	now.Tool.Version, now.Controls.Secrets = "later", &controls.Secrets{}
	now.Controls.Syscalls.Calls = append(now.Controls.Syscalls.Calls, controls.Call{Name: controls.CallVsock, Answer: "ok", Open: true})
	untested := slices.IndexFunc(now.Results, func(r record.Result) bool { return r.Verdict == record.NotTested })
	now.Results[untested].Accepted = &record.Acceptance{Why: "there is no metadata service"}
	if gate := approved.Judge(now); gate.Outcome != record.Passed {
		t.Errorf("the same sandbox: %+v", gate)
	}
	now.Controls.Syscalls.Calls[0].Open = !now.Controls.Syscalls.Calls[0].Open
	if gate := approved.Judge(now); gate.Outcome != record.Failed {
		t.Errorf("a call that both tried has another answer: %+v", gate)
	}
	now = kept(t, "v1-released-signed")
	now.Tool.Version, now.Controls.Gaps = "later", []controls.Gap{{Section: controls.LimitsSection, Why: "unreadable"}}
	if gate := approved.Judge(now); gate.Outcome != record.Failed {
		t.Errorf("a sandbox of which less is known: %+v", gate)
	}
}
