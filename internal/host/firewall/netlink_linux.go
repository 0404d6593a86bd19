package firewall

import (
	"encoding/binary"
	"fmt"
	"iter"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// session asks nf_tables questions. It does not go through google/nftables, which silently leaves
// out of a rule each expression that it does not know, and so can make the rule mean something else.
type session struct {
	socket int
	buffer []byte
	// received counts the objects so far, which bounds memory whatever the namespace holds.
	received int
}

// object is a table, chain, rule, set or batch of set elements.
type object struct {
	family byte
	attributes
}

// ask sends a request with text attributes, and hands over each object of the answer.
func (s *session) ask(message, flags int, family byte, names map[int]string, each func(object) error) error {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|message, flags)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: family, Version: unix.NFNETLINK_V0})
	for kind, name := range names {
		request.AddData(nl.NewRtAttr(kind, nl.ZeroTerminated(name)))
	}
	if err := unix.Sendto(s.socket, request.Serialize(), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	for {
		// The kernel writes each part of its answer before the previous call returns, so this never waits.
		size, _, err := unix.Recvfrom(s.socket, s.buffer, unix.MSG_DONTWAIT|unix.MSG_TRUNC)
		if err != nil {
			return err
		}
		if size > len(s.buffer) {
			return unix.EMSGSIZE
		}
		replies, err := syscall.ParseNetlinkMessage(append([]byte(nil), s.buffer[:size]...))
		if err != nil {
			return err
		}
		for _, reply := range replies {
			if len(reply.Data) < nl.SizeofNfgenmsg {
				return unix.EBADMSG
			}
			if reply.Header.Type == unix.NLMSG_DONE || reply.Header.Type == unix.NLMSG_ERROR {
				if code := int32(binary.NativeEndian.Uint32(reply.Data)); code != 0 {
					return unix.Errno(-code)
				}
				return nil
			}
			if s.received++; s.received > maxObjects {
				return fmt.Errorf("there are more than %d tables, chains and rules", maxObjects)
			}
			if err := each(object{reply.Data[0], reply.Data[nl.SizeofNfgenmsg:]}); err != nil || flags&unix.NLM_F_DUMP == 0 {
				return err
			}
		}
	}
}

// generation is a number that changes with the ruleset.
func (s *session) generation() (id uint32, err error) {
	err = s.ask(unix.NFT_MSG_GETGEN, 0, unix.AF_UNSPEC, nil, func(o object) error {
		id = o.number(unix.NFTA_GEN_ID)
		return nil
	})
	return id, err
}

// attributes are netlink attributes as the kernel wrote them. One that is absent reads as nil or zero.
type attributes []byte

func (a attributes) all() iter.Seq2[uint16, attributes] {
	return func(yield func(uint16, attributes) bool) {
		for rest := a; len(rest) >= unix.NLA_HDRLEN; {
			size, kind := int(binary.NativeEndian.Uint16(rest)), binary.NativeEndian.Uint16(rest[2:])
			if size < unix.NLA_HDRLEN || size > len(rest) || !yield(kind&nl.NLA_TYPE_MASK, rest[unix.NLA_HDRLEN:size]) {
				return
			}
			rest = rest[min(len(rest), (size+unix.NLA_ALIGNTO-1)&^(unix.NLA_ALIGNTO-1)):]
		}
	}
}

func (a attributes) get(kind uint16) attributes {
	for k, value := range a.all() {
		if k == kind {
			return value
		}
	}
	return nil
}

func (a attributes) has(kind uint16) bool { return a.get(kind) != nil }

func (a attributes) text(kind uint16) string { return strings.TrimRight(string(a.get(kind)), "\x00") }

func (a attributes) number(kind uint16) uint32 {
	if value := a.get(kind); len(value) == 4 {
		return binary.BigEndian.Uint32(value)
	}
	return 0
}

// value returns the bytes of a constant.
func (a attributes) value(kind uint16) []byte { return a.get(kind).get(unix.NFTA_DATA_VALUE) }
