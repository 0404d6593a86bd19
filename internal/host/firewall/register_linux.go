package firewall

import (
	"cmp"
	"fmt"
	"maps"

	"golang.org/x/sys/unix"
)

// slot numbers registers in their smaller size. The four large ones overlay them.
func slot(register uint32) int {
	if register >= unix.NFT_REG32_00 {
		return int(register - unix.NFT_REG32_00)
	}
	return int(register-unix.NFT_REG_1) * unix.NFT_REG_SIZE / registerSize
}

func (t term) registers() int { return max(1, (t.size+registerSize-1)/registerSize) }

// derived stands for something computed from the term, whose value is not known.
func (t term) derived() term { return term{field: "(" + t.field + ")", size: t.size} }

func (c *compiler) write(register uint32, t term) {
	at := slot(register)
	maps.DeleteFunc(c.registers, func(other int, old term) bool { return other < at+t.registers() && at < other+old.registers() })
	c.registers[at] = t
}

// read returns the term for a register's first size bytes.
func (c *compiler) read(register uint32, size int) term {
	return c.registers[slot(register)].cut(size)
}

func (t term) cut(size int) term {
	if t.field == "" {
		return term{field: "value", size: size}
	}
	if size > t.size || size < t.size && t.swapped {
		t = t.derived()
	}
	if t.size = size; t.mask != nil {
		t.mask = t.mask[:size]
	}
	return t
}

// readKey returns the terms that make up a set's key, from one register on.
func (c *compiler) readKey(register uint32, size int) []term {
	var terms []term
	for at := slot(register); size > 0 || terms == nil; {
		t := c.registers[at]
		t = t.cut(min(size, cmp.Or(t.size, size)))
		terms = append(terms, t)
		at, size = at+t.registers(), size-t.registers()*registerSize
	}
	return terms
}

// load follows an expression that reads a field into a register. Without a register to fill, it sets the field.
func (c *compiler) load(name string, data attributes) {
	var t term
	var into uint16
	switch name {
	case "meta":
		t, into = metaTerm(data.number(unix.NFTA_META_KEY)), unix.NFTA_META_DREG
		if t.field == trace && !data.has(into) {
			return
		}
	case "ct":
		t, into = trackingTerm(data.number(unix.NFTA_CT_KEY)), unix.NFTA_CT_DREG
	case "payload":
		t = payloadTerm(data.number(unix.NFTA_PAYLOAD_BASE), data.number(unix.NFTA_PAYLOAD_OFFSET), int(data.number(unix.NFTA_PAYLOAD_LEN)))
		into = unix.NFTA_PAYLOAD_DREG
	case "fib":
		t, into = term{field: "fib", size: unix.NFT_REG_SIZE}, unix.NFTA_FIB_DREG
		if data.number(unix.NFTA_FIB_RESULT) == unix.NFT_FIB_RESULT_ADDRTYPE && data.number(unix.NFTA_FIB_FLAGS) == unix.NFTA_FIB_F_DADDR {
			t = term{field: addressType, size: 4}
		}
	}
	if data.has(into) {
		c.write(data.number(into), t)
	} else {
		c.act(action{verb: verb("set " + t.field)})
	}
}

func metaTerm(key uint32) term {
	switch key {
	case unix.NFT_META_NFPROTO:
		return term{field: family, size: 1}
	case unix.NFT_META_PROTOCOL:
		return term{field: etherType, size: 2}
	case unix.NFT_META_L4PROTO:
		return term{field: protocol, size: 1}
	case unix.NFT_META_OIF:
		return term{field: linkIndex, size: 4}
	case unix.NFT_META_OIFNAME:
		return term{field: linkName, size: unix.IFNAMSIZ}
	case unix.NFT_META_IIF:
		return term{field: entryIndex, size: 4}
	case unix.NFT_META_IIFNAME:
		return term{field: entryName, size: unix.IFNAMSIZ}
	case unix.NFT_META_SKUID:
		return term{field: user, size: 4}
	case unix.NFT_META_SKGID:
		return term{field: group, size: 4}
	case unix.NFT_META_MARK:
		return term{field: mark, size: 4}
	case unix.NFT_META_NFTRACE:
		return term{field: trace, size: 1}
	}
	return term{field: field(fmt.Sprintf("meta key %d", key)), size: unix.NFT_REG_SIZE}
}

func trackingTerm(key uint32) term {
	switch key {
	case unix.NFT_CT_STATE:
		return term{field: state, size: 4}
	case unix.NFT_CT_STATUS:
		return term{field: "ct status", size: 4}
	case unix.NFT_CT_MARK:
		return term{field: "ct mark", size: 4}
	}
	return term{field: field(fmt.Sprintf("ct key %d", key)), size: unix.NFT_REG_SIZE}
}

// payloadTerm names a part of a header. For a prefix of whole bytes, nft loads no more of an address than those.
func payloadTerm(base, offset uint32, size int) term {
	const network, transport = unix.NFT_PAYLOAD_NETWORK_HEADER, unix.NFT_PAYLOAD_TRANSPORT_HEADER
	for _, known := range []struct {
		field             field
		base, offset      uint32
		shortest, longest int
	}{
		{protocol4, network, 9, 1, 1},
		{source4, network, 12, 1, 4},
		{destination4, network, 16, 1, 4},
		{protocol6, network, 6, 1, 1},
		{source6, network, 8, 2, 16},
		{destination6, network, 24, 1, 16},
		{icmpType, transport, 0, 1, 1},
		{icmpCode, transport, 1, 1, 1},
		{sourcePort, transport, 0, 2, 2},
		{port, transport, 2, 2, 2},
		{tcpFlags, transport, 13, 1, 1},
	} {
		if base == known.base && offset == known.offset && known.shortest <= size && size <= known.longest {
			return term{field: known.field, size: size}
		}
	}
	header := cmp.Or(map[uint32]string{unix.NFT_PAYLOAD_LL_HEADER: "ll", network: "nh", transport: "th"}[base], "ih")
	return term{field: field(fmt.Sprintf("@%s,%d,%d", header, offset*8, size*8)), size: size}
}
