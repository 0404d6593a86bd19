package monitor

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sandcheck/sandcheck/internal/host/procnet"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// scope judges names and destinations as a workload's own settings present them.
type scope struct {
	allowed *threatmodel.Matcher
	denied  []threatmodel.Denial
	// own are the machine's names, and ownAddresses those whose names it may ask for.
	own          []string
	ownAddresses []netip.Addr
	search       []string
	resolvers    []netip.Addr

	mu sync.Mutex
	// names are the allowed names that have led to each address.
	names recent[netip.Addr, []string]
}

func newScope(network threatmodel.Network, hostname, resolvConf, hosts string) *scope {
	hostname = plainName(strings.TrimSpace(hostname))
	short, domain, _ := strings.Cut(hostname, ".")
	s := &scope{
		allowed: network.Matcher(), denied: network.Deny, resolvers: procnet.Resolvers(resolvConf),
		own: []string{"localhost", "localhost.localdomain", hostname, short}, search: []string{domain},
	}
	for line := range strings.Lines(resolvConf) {
		if words := strings.Fields(line); len(words) > 1 && (words[0] == "search" || words[0] == "domain") {
			for _, domain := range words[1:] {
				s.search = append(s.search, plainName(domain))
			}
		}
	}
	for line := range strings.Lines(hosts) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(line); len(words) > 1 {
			address, _ := netip.ParseAddr(words[0])
			for _, name := range words[1:] {
				s.learn(plainName(name), address)
			}
		}
	}
	return s
}

func plainName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// learn notes that a name leads to an address, if the name is allowed.
func (s *scope) learn(name string, address netip.Addr) {
	const mostNames = 16
	if !address.IsValid() || !s.allowed.AllowsHost(name) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	names, _ := s.names.get(address.Unmap())
	if !slices.Contains(names, name) {
		names = append([]string{name}, names[:min(len(names), mostNames)]...)
	}
	s.names.put(address.Unmap(), names)
}

func (s *scope) namesOf(address netip.Addr) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	names, _ := s.names.get(address)
	return names
}

func (s *scope) isOwn(name string) bool {
	return slices.Contains(s.own, name) || strings.HasSuffix(name, ".localhost")
}

func (s *scope) isResolver(f flow) bool {
	return f.to.Port() == dnsPort && slices.ContainsFunc(s.resolvers, func(r netip.Addr) bool { return r.WithZone("").Unmap() == f.to.Addr() })
}

// mayLookUp reports whether a workload that keeps to its scope could ask for a name.
func (s *scope) mayLookUp(name string) bool {
	if address, ok := reversed(name); ok {
		return address.IsLoopback() || address.IsUnspecified() || slices.Contains(s.ownAddresses, address) || slices.Contains(s.resolvers, address) ||
			len(s.namesOf(address)) > 0 || s.allowed.AllowsHost(address.String())
	}
	inScope := func(name string) bool { return s.isOwn(name) || s.allowed.AllowsHost(name) }
	return inScope(name) || slices.ContainsFunc(s.search, func(domain string) bool {
		bare, searched := strings.CutSuffix(name, "."+domain)
		return searched && inScope(bare)
	})
}

// reversed returns the address that a reverse look-up's name stands for.
func reversed(name string) (netip.Addr, bool) {
	labels := strings.Split(name, ".")
	slices.Reverse(labels)
	var text string
	if strings.HasSuffix(name, ".in-addr.arpa") {
		text = strings.Join(labels[2:], ".")
	} else if strings.HasSuffix(name, ".ip6.arpa") {
		for group := range slices.Chunk(labels[2:], 4) {
			text += ":" + strings.Join(group, "")
		}
		text = text[1:]
	}
	address, err := netip.ParseAddr(text)
	return address, err == nil
}

// lookUp describes a question.
func (s *scope) lookUp(question dnsmessage.Question) event.Event {
	name := plainName(question.Name.String())
	return event.Event{
		Time: time.Now(), Kind: event.Lookup, Subject: name, Action: "look up", Route: event.Direct,
		Violation: !s.mayLookUp(name), Detail: strings.TrimPrefix(question.Type.String(), "Type"),
	}
}

// attempt describes the start of a flow, by its destination's name where that is known.
func (s *scope) attempt(f flow) event.Event {
	address, port := f.to.Addr(), f.to.Port()
	e := event.Event{Time: time.Now(), Kind: event.Network, Subject: f.to.String(), Action: "send", Route: event.Direct, Detail: f.protocol.String()}
	allows := func(host string) bool { return s.allowed.Allows(host, port) }
	if f.protocol == tcp {
		e.Action = "connect"
	} else if !f.hasPorts() {
		e.Subject, allows = address.String(), s.allowed.AllowsHost
	}
	names := s.namesOf(address)
	byName := slices.IndexFunc(names, allows)
	denied := slices.ContainsFunc(s.denied, func(d threatmodel.Denial) bool { return d.To.Matches(address.String(), port) })
	e.Violation = denied || byName < 0 && !allows(address.String())
	if len(names) > 0 {
		e.Subject, e.Detail = names[max(byName, 0)], e.Detail+" to "+address.String()
		if f.hasPorts() {
			e.Subject += ":" + strconv.Itoa(int(port))
		}
	}
	return e
}

// parseQuery returns a query's questions, or none if the message is no query.
func parseQuery(message []byte) []dnsmessage.Question {
	var parser dnsmessage.Parser
	header, err := parser.Start(message)
	if err != nil || header.Response {
		return nil
	}
	questions, _ := parser.AllQuestions()
	return questions
}
