package firewall

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	verdictDrop   = 0
	verdictAccept = 1
	registerSize  = 4
	// These are missing from x/sys/unix.
	bitwiseOperation = 6
	objectCounter    = 1
)

// compiler turns one rule's program into conditions and an action, by following what each register holds.
type compiler struct {
	*loader
	table      table
	into       *chain
	registers  map[int]term
	conditions []condition
	// ended says that the program has reached its action.
	ended bool
}

func (c *compiler) compile(program attributes) error {
	for _, expression := range program.all() {
		err := c.step(expression.text(unix.NFTA_EXPR_NAME), expression.get(unix.NFTA_EXPR_DATA))
		if err != nil || c.ended {
			return err
		}
	}
	return nil
}

func (c *compiler) step(name string, data attributes) error {
	switch name {
	case "counter", "log", "last":
	case "meta", "ct", "payload", "fib":
		c.load(name, data)
	case "bitwise":
		c.mask(data)
	case "byteorder":
		c.swap(data)
	case "cmp":
		c.compare(data)
	case "range":
		low, high := data.value(unix.NFTA_RANGE_FROM_DATA), data.value(unix.NFTA_RANGE_TO_DATA)
		c.require(within(c.read(data.number(unix.NFTA_RANGE_SREG), len(low)), low, high, data.number(unix.NFTA_RANGE_OP) == unix.NFT_RANGE_NEQ))
	case "lookup":
		return c.lookUp(data)
	case "match":
		c.require(c.match(data)...)
	case "immediate":
		if register := data.number(unix.NFTA_IMMEDIATE_DREG); register != unix.NFT_REG_VERDICT {
			c.write(register, term{field: "constant", size: len(data.value(unix.NFTA_IMMEDIATE_DATA))})
			return nil
		}
		a, err := c.action(data.get(unix.NFTA_IMMEDIATE_DATA).get(unix.NFTA_DATA_VERDICT))
		c.act(a)
		return err
	case "target":
		c.act(action{verb: targetVerb(data.text(unix.NFTA_TARGET_NAME))})
	case "reject":
		c.act(action{verb: reject})
	case "redir":
		c.act(action{verb: redirect})
	case "masq":
		c.act(action{verb: sourceNAT})
	case "nat":
		c.translate(data)
	case "objref":
		if data.number(unix.NFTA_OBJREF_IMM_TYPE) != objectCounter {
			c.require(condition{opaque: "object " + printable(data.text(unix.NFTA_OBJREF_IMM_NAME)+data.text(unix.NFTA_OBJREF_SET_NAME))})
		}
	case "limit", "quota", "connlimit", "dynset", "rt", "socket", "numgen", "hash", "osf", "xfrm":
		// These leave the packet as it is, but may end the rule or write to a register.
		clear(c.registers)
		c.require(condition{opaque: name})
	default:
		c.act(action{verb: verb("statement " + printable(name))})
	}
	return nil
}

func (c *compiler) require(conditions ...condition) {
	for _, condition := range conditions {
		c.asksOwner = c.asksOwner || slices.ContainsFunc(condition.terms, func(t term) bool { return t.field == user || t.field == group })
	}
	c.conditions = append(c.conditions, conditions...)
}

func (c *compiler) act(a action) {
	if a.verb != proceed {
		c.into.rules = append(c.into.rules, &rule{chain: c.into, conditions: slices.Clone(c.conditions), action: a})
		c.ended = true
	}
}

func (c *compiler) action(verdict attributes) (a action, err error) {
	switch code := int32(verdict.number(unix.NFTA_VERDICT_CODE)); code {
	case verdictAccept:
		a.verb = accept
	case verdictDrop:
		a.verb = drop
	case unix.NFT_CONTINUE:
		a.verb = proceed
	case unix.NFT_RETURN:
		a.verb = back
	case unix.NFT_JUMP, unix.NFT_GOTO:
		if a.verb = jump; code == unix.NFT_GOTO {
			a.verb = goTo
		}
		a.target, err = c.chain(member{c.table, verdict.text(unix.NFTA_VERDICT_CHAIN)})
	default:
		a.verb = verb(fmt.Sprintf("verdict %d", code))
	}
	return a, err
}

func (c *compiler) translate(data attributes) {
	// In an inet table, a translation skips the packets of the other family.
	if only := byte(data.number(unix.NFTA_NAT_FAMILY)); c.table.family == unix.NFPROTO_INET && only != unix.NFPROTO_INET {
		c.require(within(term{field: family, size: 1}, []byte{only}, []byte{only}, false))
	}
	if data.number(unix.NFTA_NAT_TYPE) == unix.NFT_NAT_SNAT {
		c.act(action{verb: sourceNAT})
	} else {
		c.act(action{verb: dnat})
	}
}

func (c *compiler) compare(data attributes) {
	value := data.value(unix.NFTA_CMP_DATA)
	t := c.read(data.number(unix.NFTA_CMP_SREG), len(value))
	switch op := data.number(unix.NFTA_CMP_OP); op {
	case unix.NFT_CMP_EQ, unix.NFT_CMP_NEQ:
		c.require(within(t, value, value, op == unix.NFT_CMP_NEQ))
	case unix.NFT_CMP_LTE, unix.NFT_CMP_GT:
		// nft writes a range as a lower bound and then an upper one, which reads better as one test.
		if n := len(c.conditions) - 1; n >= 0 && op == unix.NFT_CMP_LTE && c.conditions[n].isLowerBound(t) {
			c.conditions[n].items[0][0].high = value
			return
		}
		c.require(within(t, make([]byte, len(value)), value, op == unix.NFT_CMP_GT))
	default:
		c.require(within(t, value, ones(len(value)), op == unix.NFT_CMP_LT))
	}
}

func (c condition) isLowerBound(t term) bool {
	if c.negated || c.opaque != "" || len(c.terms) != 1 || len(c.items) != 1 {
		return false
	}
	own := c.terms[0]
	return own.field == t.field && own.size == t.size && own.swapped == t.swapped && bytes.Equal(own.mask, t.mask) &&
		bytes.Equal(c.items[0][0].high, ones(t.size))
}

func (c *compiler) swap(data attributes) {
	t := c.read(data.number(unix.NFTA_BYTEORDER_SREG), int(data.number(unix.NFTA_BYTEORDER_LEN)))
	if t.size == 4 && !t.swapped && data.number(unix.NFTA_BYTEORDER_SIZE) == 4 {
		t.swapped = true
	} else {
		t = t.derived()
	}
	c.write(data.number(unix.NFTA_BYTEORDER_DREG), t)
}

func (c *compiler) mask(data attributes) {
	size := int(data.number(unix.NFTA_BITWISE_LEN))
	t, mask := c.read(data.number(unix.NFTA_BITWISE_SREG), size), data.value(unix.NFTA_BITWISE_MASK)
	flips := slices.ContainsFunc(data.value(unix.NFTA_BITWISE_XOR), func(b byte) bool { return b != 0 })
	if flips || data.number(bitwiseOperation) != 0 || len(mask) != size || t.mask != nil || t.swapped {
		t = t.derived()
	} else {
		t.mask = mask
	}
	c.write(data.number(unix.NFTA_BITWISE_DREG), t)
}

func (c *compiler) lookUp(data attributes) error {
	s, err := c.set(member{c.table, data.text(unix.NFTA_LOOKUP_SET)})
	if err != nil {
		return err
	}
	test := condition{set: s.name, negated: data.number(unix.NFTA_LOOKUP_FLAGS)&unix.NFT_LOOKUP_F_INV != 0}
	test.terms = c.readKey(data.number(unix.NFTA_LOOKUP_SREG), s.keySize)
	isMap := data.has(unix.NFTA_LOOKUP_DREG)
	if s.opaque {
		test.opaque = fmt.Sprintf("%s %s", test.terms[0].field, cmp.Or(s.name, "@set"))
	}
	if c.items += len(s.entries); c.items > maxItems {
		return fmt.Errorf("the rules test more than %d set elements in all", maxItems)
	}
	if isMap && data.number(unix.NFTA_LOOKUP_DREG) == unix.NFT_REG_VERDICT {
		return c.branch(test, s)
	}
	for _, e := range s.entries {
		test.items = append(test.items, e.split(test.terms))
	}
	c.require(test)
	if isMap {
		clear(c.registers)
	}
	return nil
}

// branch makes one rule for each verdict of a map.
func (c *compiler) branch(test condition, s *set) error {
	before := c.conditions
	byVerdict := map[string][]item{}
	for _, e := range s.entries {
		byVerdict[string(e.verdict)] = append(byVerdict[string(e.verdict)], e.split(test.terms))
	}
	if s.opaque {
		c.require(test)
		c.act(action{verb: "vmap"})
		return nil
	}
	for _, verdict := range slices.Sorted(maps.Keys(byVerdict)) {
		a, err := c.action(attributes(verdict))
		if err = cmp.Or(err, c.countRule()); err != nil {
			return err
		}
		test.items, c.conditions = byVerdict[verdict], before
		c.require(test)
		c.act(a)
	}
	c.ended = true
	return nil
}
