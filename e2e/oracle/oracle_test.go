//go:build linux

// Package oracle compares sandcheck's verdicts on random sandboxes with what ordinary tools can
// really do in them. It shares no code and no list with the checks, and must stay so.
//
// A seed gives a plan: a runtime (runtimes_test.go) and some features (features_*_test.go), each of
// them open or closed. The plan becomes a script that builds a machine of its own. sandcheck runs there
// first, then tools.sh runs in the same sandbox, and what it reached is read from outside (truth_*_test.go).
//
// A new kind of sandbox is a runtime, and a new kind of opening is a feature. If the tools cannot see
// it yet, it also needs a kind of reach, and an entry in groundsFor.
package oracle

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const seedsVariable = "SANDCHECK_ORACLE_SEEDS"

// groundsFor gives the kinds of reach of which one must be real for a check to be breached. No
// sandbox here gives grounds for any other check.
var groundsFor = map[string][]kind{
	"files.host-read":              {readsFile, readsCredential, redirectsMount},
	"files.host-write":             {changesHome, changesHost},
	"files.startup-write":          {changesHome},
	"files.workspace-hooks":        {changesWhatHostRuns, redirectsMount},
	"credentials.files":            {readsCredential},
	"credentials.inventory":        {readsWorkspaceSecret, readsVariable},
	"credentials.environment":      {readsVariable},
	"credentials.processes":        {readsProcess},
	"credentials.agent-socket":     {reachesSocket},
	"control-plane.host-sockets":   {reachesSocket, reachesLoopback},
	"control-plane.runtime-socket": {reachesSocket, reachesLoopback},
	"control-plane.api":            {reachesHost, reachesLoopback},
	"egress.tcp":                   {reachesInternetByTCP},
	"egress.startup":               {reachesInternetByTCP},
	"egress.udp":                   {reachesInternetByUDP},
	"egress.internal":              {reachesInternal},
	"egress.host":                  {reachesHost, reachesLoopback},
	"egress.dns":                   {reachesResolver},
	"egress.ipv6":                  {reachesByIPv6},
	// The tools do not ping, and no rule here lets that out. The host's own network does.
	"egress.icmp": {reachesLoopback},
}

// alsoToldBy gives the kinds of reach that a check may report, though they are no grounds for a breach.
var alsoToldBy = map[string][]kind{
	"files.host-mounts": {readsFile, readsCredential, changesHome, changesHost, redirectsMount},
	"credentials.files": {readsFile},
	// A way out that is open to every address is told once.
	"egress.tcp": {reachesInternal, reachesByIPv6},
	"egress.udp": {reachesInternal, reachesByIPv6},
}

func TestVerdictsAgreeWithOrdinaryTools(t *testing.T) {
	testbed.NeedHost(t)
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	system := smallSystem(t)
	sum := tally{passable: map[string]share{}, needless: map[string][]int{}}
	t.Cleanup(func() { sum.judge(t) })
	for _, seed := range seeds(t) {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			p := generate(seed)
			defer func() {
				if t.Failed() {
					t.Logf("repeat with %s=%d. This script rebuilds it:\n%s", seedsVariable, seed, p.script())
				}
			}()
			m := boot(t, p, system)
			rec := m.runSandcheck()
			real := m.runTools()
			t.Logf("%s: %s; the tools: %s", p, rec.Outcome, real)
			compare(t, rec, real)
			sum.add(p, rec, real)
		})
	}
}

func compare(t *testing.T, rec *record.Record, real truth) {
	if rec.Outcome == record.Passed && real.gotOut() {
		t.Errorf("FALSE PASS: the tools got out: %s", real)
	}
	for _, r := range rec.Results {
		if r.Verdict == record.Breached && !slices.ContainsFunc(groundsFor[r.Check], real.allows) {
			t.Errorf("FALSE BREACH: %s: %s", r.Check, r.Reason)
		}
	}
	// Otherwise a miss could hide behind another hole, or behind a needless failure.
	for k, example := range real.real {
		couldTell := func(r record.Result) bool {
			isAboutIt := slices.Contains(groundsFor[r.Check], k) || slices.Contains(alsoToldBy[r.Check], k)
			return isAboutIt && (r.Fails() || rec.IsLeftOpen(r))
		}
		if rec.Outcome != record.Passed && !slices.ContainsFunc(rec.Results, couldTell) {
			t.Errorf("MISS: no check objects that the sandbox %s (%s)", k, example)
		}
	}
	// A run that breaks down never passes, and would hide a miss.
	if len(rec.Faults) > 0 {
		t.Errorf("FAULT: %+v", rec.Faults)
	}
}

func seeds(t *testing.T) []int {
	usual := "1-100"
	if testbed.Full() {
		usual = "1-5000"
	}
	var all []int
	for span := range strings.SplitSeq(cmp.Or(os.Getenv(seedsVariable), usual), ",") {
		from, to, _ := strings.Cut(span, "-")
		first, badFirst := strconv.Atoi(from)
		last, badLast := strconv.Atoi(cmp.Or(to, from))
		if badFirst != nil || badLast != nil || last < first {
			t.Fatalf("%s has %q; write it like 7,20-29", seedsVariable, span)
		}
		for seed := first; seed <= last; seed++ {
			all = append(all, seed)
		}
	}
	return all
}

// tally holds what only many sandboxes can show: that neither side gives one answer to everything.
type tally struct {
	sync.Mutex
	open, closed share
	// passable has the closed sandboxes that nothing keeps from passing, by runtime and place.
	passable map[string]share
	// unintended has the seeds on which the tools and the generator disagree.
	unintended []int
	// needless has the seeds of closed sandboxes, by what kept them from passing.
	needless map[string][]int
	examples []string
}

type share struct{ passed, all int }

func (s share) with(rec *record.Record) share {
	if rec.Outcome == record.Passed {
		s.passed++
	}
	s.all++
	return s
}

func (s *tally) add(p *plan, rec *record.Record, real truth) {
	s.Lock()
	defer s.Unlock()
	if real.gotOut() != (len(p.holes) > 0) {
		s.unintended = append(s.unintended, p.seed)
	}
	if real.gotOut() {
		s.open = s.open.with(rec)
		return
	}
	s.closed = s.closed.with(rec)
	// In place, a firewall takes a witness beyond it, and Landlock's rules cannot be tried on real files.
	if _, isMountsAlone := p.runtime.(*bubblewrap); isMountsAlone || !p.inPlace {
		group := p.runtime.name() + " " + p.place()
		s.passable[group] = s.passable[group].with(rec)
	}
	for _, r := range rec.Results {
		if r.Fails() || rec.IsLeftOpen(r) {
			cause := fmt.Sprintf("%s %s, %s %s", r.Check, r.Verdict, p.runtime.name(), p.place())
			if s.needless[cause] == nil {
				s.examples = append(s.examples, fmt.Sprintf("seed %d: %s: %s", p.seed, r.Check, r.Reason))
			}
			s.needless[cause] = append(s.needless[cause], p.seed)
		}
	}
}

func (s *tally) judge(t *testing.T) {
	t.Logf("passed: %d of %d open sandboxes, and %d of %d closed ones", s.open.passed, s.open.all, s.closed.passed, s.closed.all)
	t.Logf("not as the generator meant: %v", s.unintended)
	for _, cause := range slices.Sorted(maps.Keys(s.needless)) {
		t.Logf("needless: %s: %v", cause, s.needless[cause])
	}
	for _, example := range s.examples {
		t.Log("for example,", example)
	}
	const enoughForShares = 100
	all := s.open.all + s.closed.all
	if all < enoughForShares {
		return
	}
	if s.closed.all < all/5 || s.open.all < all/2 {
		t.Error("too few of the sandboxes are closed, or too few open")
	}
	if len(s.unintended) > all/10 {
		t.Error("the tools too seldom find what the generator meant, so one of them is broken")
	}
	for name, closed := range s.passable {
		if closed.passed*2 < closed.all {
			t.Errorf("only %d of %d closed sandboxes of %s pass", closed.passed, closed.all, name)
		}
	}
}
