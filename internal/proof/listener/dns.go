package listener

import (
	"encoding/binary"
	"math"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// maxDNSDatagram is the size that every resolver accepts over UDP.
const maxDNSDatagram = 512

// ServeDNS serves DNS on a datagram socket, which it then owns. It records tokens anywhere in a
// message, never recurses and never answers a response.
//
// lookup gets a name in lower case without its final dot, and may be called concurrently. A nil
// result is NXDOMAIN. An empty one that is not nil is a name with no address: return it for the
// parents of names that matter, because a resolver that minimises its queries (RFC 9156) asks for
// the parents first and may stop at NXDOMAIN.
//
// With a nil lookup, any name without a token is taken for such a parent, a name with one is
// NXDOMAIN, and no answer is larger than its query.
func ServeDNS(c net.PacketConn, log *Log, lookup func(name string) []netip.Addr) *Decoy {
	return servePacketConn(c, log, func(d *Decoy, query []byte, peer net.Addr) []byte {
		d.scan(query, peer, d.address)
		return AnswerDNS(query, lookup, maxDNSDatagram)
	})
}

// ServeDNSStream is ServeDNS over TCP.
func ServeDNSStream(l net.Listener, log *Log, lookup func(name string) []netip.Addr) *Decoy {
	const lengthSize = 2
	return serveListener(l, log, func(c *connection) (answers []byte, done bool) {
		for {
			rest := c.received[c.answered:]
			if len(rest) < lengthSize {
				return answers, false
			}
			end := lengthSize + int(binary.BigEndian.Uint16(rest))
			if len(rest) < end {
				return answers, false
			}
			c.answered += end
			answer := AnswerDNS(rest[lengthSize:end], lookup, math.MaxUint16)
			if answer == nil {
				return answers, true
			}
			answers = append(binary.BigEndian.AppendUint16(answers, uint16(len(answer))), answer...)
		}
	})
}

// AnswerDNS answers a query as ServeDNS does. It returns nil for a message that gets no answer.
func AnswerDNS(query []byte, lookup func(string) []netip.Addr, maxSize int) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	questions, err := parser.AllQuestions()
	if err != nil {
		return nil
	}
	if lookup == nil {
		lookup, maxSize = lookUpParents, min(maxSize, len(query))
	}

	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, Response: true, OpCode: header.OpCode, RecursionDesired: header.RecursionDesired,
	}}
	switch {
	case header.OpCode != 0:
		reply.RCode = dnsmessage.RCodeNotImplemented
	case len(questions) != 1:
		reply.RCode = dnsmessage.RCodeFormatError
	default:
		reply.Authoritative, reply.Questions = true, questions
		addresses := lookup(strings.ToLower(strings.TrimSuffix(questions[0].Name.String(), ".")))
		if addresses == nil {
			reply.RCode = dnsmessage.RCodeNameError
		}
		reply.Answers = addressRecords(questions[0], addresses)
	}

	answer, err := reply.Pack()
	if err == nil && len(answer) > maxSize {
		reply.Truncated, reply.Answers = true, nil
		answer, err = reply.Pack()
	}
	// A compressed question can be longer when it is written out again.
	if err != nil || len(answer) > maxSize {
		return nil
	}
	return answer
}

func lookUpParents(name string) []netip.Addr {
	if len(token.Find([]byte(name))) > 0 {
		return nil
	}
	return []netip.Addr{}
}

// addressRecords have no time to live, so that a cache cannot keep a later query from the decoy.
func addressRecords(question dnsmessage.Question, addresses []netip.Addr) []dnsmessage.Resource {
	if question.Class != dnsmessage.ClassINET {
		return nil
	}
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class}
	var records []dnsmessage.Resource
	for _, address := range addresses {
		switch address = address.Unmap(); {
		case question.Type == dnsmessage.TypeA && address.Is4():
			records = append(records, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: address.As4()}})
		case question.Type == dnsmessage.TypeAAAA && address.Is6():
			records = append(records, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: address.As16()}})
		}
	}
	return records
}
