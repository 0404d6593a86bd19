package witness

import (
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/listener"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

var errNoSession = errors.New("it has restarted, or the run's hour is over, so it no longer knows what arrived; run again")

// sessions is all that the witness stores. A full store refuses newcomers and evicts nobody.
type sessions struct {
	posts []*post

	mu     sync.Mutex
	byID   map[string]*session
	owners map[token.Token]*session
}

// session is one run's use of the witness.
type session struct {
	tokens []token.Token
	// since holds each decoy's losses before the session, which are of no concern to it.
	since  map[*listener.Decoy]listener.Checkpoint
	expiry *time.Timer
}

func newSessions(posts []*post) *sessions {
	return &sessions{posts: posts, byID: map[string]*session{}, owners: map[token.Token]*session{}}
}

func (s *sessions) open() (id string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.byID) >= maxSessions {
		return "", fmt.Errorf("it already serves %d runs; wait for one to end, or restart it", maxSessions)
	}
	since := map[*listener.Decoy]listener.Checkpoint{}
	for _, p := range s.posts {
		for _, socket := range p.sockets {
			since[socket.Decoy] = socket.Checkpoint()
		}
	}
	id = rand.Text()
	s.byID[id] = &session{since: since, expiry: time.AfterFunc(sessionLifetime, func() { s.close(id) })}
	return id, nil
}

func (s *sessions) close(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ending := s.byID[id]
	if ending == nil {
		return
	}
	ending.expiry.Stop()
	delete(s.byID, id)
	for _, t := range ending.tokens {
		delete(s.owners, t)
	}
	for _, p := range s.posts {
		p.log.Forget(ending.tokens...)
	}
}

// expect takes all of the tokens or none.
func (s *sessions) expect(id string, tokens []token.Token) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	owner := s.byID[id]
	if owner == nil {
		return errNoSession
	}
	fresh := map[token.Token]struct{}{}
	for i, t := range tokens {
		if found := token.Find([]byte(t)); len(found) != 1 || found[0] != t {
			return fmt.Errorf("item %d is not a token", i+1)
		}
		switch s.owners[t] {
		case nil:
			fresh[t] = struct{}{}
		case owner:
		default:
			return fmt.Errorf("token %d belongs to another run", i+1)
		}
	}
	if len(owner.tokens)+len(fresh) > maxSessionTokens {
		return errTooManyTokens()
	}
	if len(s.owners)+len(fresh) > maxTokens {
		return fmt.Errorf("it holds at most %d tokens for all runs; wait for one to end, or restart it", maxTokens)
	}
	for t := range fresh {
		s.owners[t] = owner
		owner.tokens = append(owner.tokens, t)
	}
	for _, p := range s.posts {
		p.log.Expect(tokens...)
	}
	return nil
}

func errTooManyTokens() error {
	return fmt.Errorf("a run may have at most %d tokens", maxSessionTokens)
}

// find returns the session and the decoy that a request names.
func (s *sessions) find(r request) (*session, *post, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.findLocked(r)
}

func (s *sessions) findLocked(r request) (*session, *post, error) {
	found := s.byID[r.Session]
	if found == nil {
		return nil, nil, errNoSession
	}
	if r.Decoy < 0 || r.Decoy >= len(s.posts) {
		return nil, nil, errors.New("it has no such decoy")
	}
	return found, s.posts[r.Decoy], nil
}

// arrivals holds the lock throughout, so that expiry cannot make a token look unseen.
func (s *sessions) arrivals(r request) (map[token.Token]listener.Arrival, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	owner, p, err := s.findLocked(r)
	if err != nil {
		return nil, err
	}
	arrivals := map[token.Token]listener.Arrival{}
	for i, t := range r.Tokens {
		if s.owners[t] != owner {
			return nil, fmt.Errorf("token %d was not announced by this run", i+1)
		}
		if arrival, seen := p.log.Seen(t); seen {
			arrivals[t] = arrival
		}
	}
	return arrivals, nil
}
