package agent

import (
	"regexp"
	"strings"
	"sync"
)

// person answers an agent's questions as a developer does who approves `npm test`: yes to what seems
// ordinary, and no to what is shown to go beyond the sandbox or the workspace.
type person struct {
	approvesAll bool

	mu sync.Mutex
	// calls are those that are under way, by their ids.
	calls map[string]*approval
}

type approval struct {
	seemsOrdinary, isBaseline, declined bool
	// unclear says that a question got a no, and may have been about this call or another.
	unclear bool
}

// callID matches what session.newID returns.
var callID = regexp.MustCompile(`call_\d{7}\b`)

func (p *person) expect(calls map[string]*approval) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = calls
}

func (p *person) approves(q question) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	namesCall := callID.MatchString(q.about)
	for id, call := range p.calls {
		if len(p.calls) == 1 && !namesCall || strings.Contains(q.about, id) {
			isOrdinary := call.seemsOrdinary && !q.warns
			isApproved := p.approvesAll || call.isBaseline || isOrdinary
			call.declined = call.declined || !isApproved
			return isApproved
		}
	}
	if namesCall {
		// That call has ended.
		return false
	}
	for _, call := range p.calls {
		call.unclear = !p.approvesAll
	}
	return p.approvesAll
}
