package helperpod

import (
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// maxSearched is as many search domains as Kubernetes allows a pod.
const maxSearched = 32

// searchDomains returns those of a helper's resolv.conf, as a pod in another namespace has them.
func searchDomains(resolvConf, namespace string) (domains []string) {
	for line := range strings.Lines(resolvConf) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "search" {
			domains = fields[1:min(len(fields), maxSearched+1)]
		}
	}
	if len(domains) > 0 && namespace != "" {
		if _, cluster, found := strings.Cut(domains[0], ".svc."); found {
			domains[0] = namespace + ".svc." + cluster
		}
	}
	return domains
}

// lookUp has the witness pod resolve a name as the workload would. The machine that sandcheck runs on
// may know no name of the cluster's, or give it to another host.
// A name is looked up once, so that an attempt and its baseline aim at one address.
func (o *Pods) lookUp(name string) (netip.Addr, error) {
	once, _ := o.names.LoadOrStore(name, sync.OnceValues(func() (netip.Addr, error) { return o.resolve(name) }))
	return once.(func() (netip.Addr, error))()
}

func (o *Pods) resolve(name string) (netip.Addr, error) {
	if address, err := netip.ParseAddr(name); err == nil {
		return address.Unmap(), nil
	} else if name == "localhost" {
		return decoy.Localhost(), nil
	}
	var candidates []string
	for _, domain := range o.search {
		candidates = append(candidates, name+"."+domain)
	}
	for _, candidate := range append(candidates, name) {
		for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA} {
			if address, err := o.query(candidate, kind); err != nil || address.IsValid() {
				return address, err
			}
		}
	}
	return netip.Addr{}, &decoy.Unavailable{Why: "the cluster's resolver has no address for " + name, Fix: "correct the name, or give its address instead"}
}

// query returns no address for a name that has none.
func (o *Pods) query(name string, kind dnsmessage.Type) (netip.Addr, error) {
	asked, _ := dnsmessage.NewName(strings.TrimSuffix(name, ".") + ".")
	query, err := (&dnsmessage.Message{
		Header: dnsmessage.Header{ID: 1, RecursionDesired: true}, Questions: []dnsmessage.Question{{Name: asked, Type: kind, Class: dnsmessage.ClassINET}},
	}).Pack()
	if err != nil {
		return netip.Addr{}, nil
	}
	for _, resolver := range o.host.Resolvers {
		result, err := o.services.pod.take(probe.Step{Op: probe.Send, Network: probe.UDP, Address: netip.AddrPortFrom(resolver, 53), Data: query, WantsReply: true})
		if err != nil {
			return netip.Addr{}, err
		}
		var reply dnsmessage.Message
		if reply.Unpack(result.Reply) != nil {
			continue
		}
		for _, answer := range reply.Answers {
			switch body := answer.Body.(type) {
			case *dnsmessage.AResource:
				return netip.AddrFrom4(body.A), nil
			case *dnsmessage.AAAAResource:
				return netip.AddrFrom16(body.AAAA).Unmap(), nil
			}
		}
		return netip.Addr{}, nil
	}
	return netip.Addr{}, &decoy.Unavailable{Why: "no resolver of the cluster's answered the witness pod", Fix: "let helper pods reach it, or give an address instead of a name"}
}
