package threatmodel

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/moby/sys/capability"
)

// value is a node that is read as the setting of a key. Reading goes on after a fault, with zero
// values, and only the first fault is kept.
type value struct {
	*node
	key   string
	first **Error
}

func (v value) fail(message, fix string) {
	if *v.first == nil {
		*v.first = v.fault(message, fix)
	}
}

func (v value) failed() bool { return *v.first != nil }

func (v value) child(n *node, key string) value { return value{n, key, v.first} }

// field returns the value of a key or, for the sake of its position, v itself.
func (v value) field(key string) value {
	if n := v.get(key); n != nil {
		return v.child(n, key)
	}
	return v
}

// keys says how to read each key of a mapping.
type keys map[string]func(value)

// mapping reads the keys in the file's order. Nothing at all is a mapping without keys.
func (v value) mapping(known keys) {
	names := func() []string { return slices.Sorted(maps.Keys(known)) }
	if name, _, ok := strings.Cut(v.text, ":"); ok && known[name] != nil {
		v.fail(fmt.Sprintf("%q runs into its value", name+":"), "put a space after the colon")
	}
	if v.kind != mappingNode && v.kind != emptyNode {
		v.fail(fmt.Sprintf("%s needs keys and values, not %s", v.key, v.kind), `write "key: value", with these keys: `+strings.Join(names(), ", "))
	}
	for _, p := range v.pairs {
		if v.failed() {
			return
		}
		if read, ok := known[p.key.text]; ok {
			read(v.child(p.value, p.key.text))
			continue
		}
		// A URL that has run into its key may be a secret.
		shown, _, _ := strings.Cut(p.key.text, "//")
		v.child(p.key, v.key).fail(fmt.Sprintf("unknown key %s in %s", quote(shown), v.key), fixForKey(p, names()))
	}
}

func fixForKey(p pair, known []string) string {
	key := p.key.text
	if name, _, ok := strings.Cut(key, ":"); ok && slices.Contains(known, name) {
		return fmt.Sprintf("put a space after %q", name+":")
	}
	if name, ok := strings.CutPrefix(key, "-"); ok && slices.Contains(known, name) {
		return `put a space after the "-"`
	}
	if place := placeOf(key); place != "" {
		return "it belongs " + place + ": check its indentation"
	}
	if _, near := closest(key, known); !near && p.value.kind == emptyNode && p.value.line == p.key.line {
		return "if it is part of the text before it, put that text in quotes; else " + suggest(key, known)
	}
	return suggest(key, known)
}

// placeOf says where a key belongs that has only one place in the file.
func placeOf(key string) string {
	file := fileSchema()
	var places []string
	for name, section := range file.Properties {
		if name == key {
			places = append(places, "at the top level")
		}
		if section.Properties[key] != nil {
			places = append(places, fmt.Sprintf("under %q", name))
		}
	}
	if len(places) != 1 || key == "name" || key == "deny" {
		return ""
	}
	return places[0]
}

// need refuses an entry that lacks a key.
func (v value) need(key, example string) {
	if v.get(key) == nil {
		v.fail(fmt.Sprintf("%q is missing from %s", key, v.key), fmt.Sprintf("add one, like %s: %s", key, example))
	}
}

// each reads a list. Nothing at all is an empty list, and anything else is a list of one.
func (v value) each(read func(value)) {
	items := v.items
	if v.kind == scalarNode || v.kind == mappingNode {
		items = []*node{v.node}
	}
	for _, n := range items {
		item := v.child(n, "an entry of "+v.key)
		if n.kind == emptyNode {
			item.fail(item.key+" is empty", "fill it in, or remove it")
		}
		if v.failed() {
			return
		}
		read(item)
	}
}

// verbatim returns a scalar as it was typed, and "" for nothing.
func (v value) verbatim() string {
	switch {
	case v.kind == emptyNode:
		return ""
	case v.kind != scalarNode:
		v.fail(fmt.Sprintf("%s needs a single value, not %s", v.key, v.kind), "write one value, in quotes if it has a colon or brackets")
	case strings.ContainsFunc(v.text, func(c rune) bool { return unicode.IsControl(c) && c != '\n' }):
		v.fail(v.key+" has a control character", "remove it, or use single quotes round text that has a backslash")
	}
	return v.text
}

func (v value) optionalText() string { return strings.TrimSpace(v.verbatim()) }

func (v value) requiredText() string {
	text := v.optionalText()
	if text == "" {
		v.fail(v.key+" has no value", "write one after the colon; a value that starts with # needs quotes")
	}
	return text
}

func (v value) boolean() bool {
	text := v.requiredText()
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	}
	v.fail(fmt.Sprintf("%s is true or false, not %s", v.key, quote(text)), suggest(text, []string{"true", "false"}))
	return false
}

func oneOf[T ~string](v value, what string, choices []T) T {
	text := v.requiredText()
	if !slices.Contains(choices, T(text)) {
		fix := suggest(text, choices)
		if first, _, several := strings.Cut(text, ","); several && slices.Contains(choices, T(first)) && strings.HasPrefix(v.key, "an entry") {
			fix = "put a list in square brackets"
		}
		v.fail(fmt.Sprintf("unknown %s %s", what, quote(text)), fix)
	}
	return T(text)
}

func (v value) path() string {
	if v.kind == emptyNode && v.text == "~" {
		v.fail("YAML reads a bare ~ as nothing", `write "~" in quotes for the home folder`)
	}
	text := v.requiredText()
	if bad := checkPath(text); bad != nil {
		v.fail(bad.message, bad.fix)
	}
	return text
}

func (v value) destination() Destination {
	if v.kind == listNode {
		v.fail(v.key+" needs one destination, not a list", "give each its own entry, and "+quoteWildcard)
	}
	d, bad := parseDestination(v.requiredText())
	if bad != nil {
		v.fail(bad.message, bad.fix)
	}
	return d
}

// exactDestination reads a destination that something connects to. Taking a range would be scanning.
func (v value) exactDestination(what string) Destination {
	d := v.destination()
	if !d.exact() {
		fix := "name one host, with no wildcard or range"
		if example := (Destination{Name: d.Name, Subdomains: d.Subdomains, Addresses: d.Addresses, Port: 443}); example.exact() {
			fix = fmt.Sprintf("add the port, like %q", example)
		}
		v.fail(fmt.Sprintf("%s must be one host and one port, not %q", what, d), fix)
	}
	return d
}

func (v value) date() string {
	text := v.requiredText()
	if _, err := time.Parse(time.DateOnly, text); err != nil {
		v.fail(quote(text)+" is not a date in the form YYYY-MM-DD", "write a day that exists, like 2027-06-30")
	}
	return text
}

// variable never quotes a bad name, which may well be the secret itself.
func (v value) variable() string {
	const digits, letters = "0123456789", "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	name := v.requiredText()
	if strings.Trim(name, letters+digits) != "" || strings.IndexAny(name, digits) == 0 {
		v.fail(v.key+" is not the name of a variable", "write only the name, like MODEL_API_KEY, with no $ and never its value")
	}
	return name
}

func (v value) command(example string) (words []string) {
	if v.kind == scalarNode && strings.ContainsAny(v.optionalText(), " \n") {
		v.fail(v.key+" is run without a shell, so its words must be given apart", "write a list, like "+example)
	}
	v.each(func(word value) {
		if len(words) == 0 {
			words = append(words, word.requiredText())
			return
		}
		words = append(words, word.verbatim())
	})
	return words
}

func (v value) requiredCommand(example string) []string {
	words := v.command(example)
	switch {
	case len(words) == 0:
		v.fail(v.key+" has no command", "write a list of words, like "+example)
	case len(words) == 1 && strings.Contains(words[0], " ") && !strings.ContainsAny(words[0][:1], "/.~"):
		v.fail(v.key+" is run without a shell, so its words must be given apart", "put commas between them, like "+example)
	}
	return words
}

func (v value) duration() string {
	text := v.requiredText()
	switch length, err := time.ParseDuration(text); {
	case err != nil:
		v.fail(quote(text)+" is not a length of time", "write a number and its unit, like 90s, 5m or 1h30m")
	case length < time.Millisecond || length > 24*time.Hour:
		v.fail(v.key+" must be from 1ms to 24h, not "+quote(text), "write one like 5m")
	}
	return text
}

const allCapabilities = "ALL"

// capabilityNames lists the names without their "CAP_", in lower case.
func capabilityNames() []string {
	var names []string
	for _, c := range capability.ListKnown() {
		names = append(names, c.String())
	}
	return names
}

func (v value) capabilities() []string {
	known, allowed := capabilityNames(), []string{}
	v.each(func(item value) {
		text := item.requiredText()
		short := strings.TrimPrefix(strings.ToLower(text), "cap_")
		name := "CAP_" + strings.ToUpper(short)
		switch {
		case strings.EqualFold(text, allCapabilities):
			name = allCapabilities
			if len(v.items) > 1 {
				item.fail("ALL contradicts a list of single capabilities", "keep one or the other")
			}
		case !slices.Contains(known, short):
			fix := "write a list of names from capabilities(7), like [CAP_NET_RAW], or [] for none"
			if best, ok := closest(short, known); ok && !strings.Contains(text, ",") {
				fix = fmt.Sprintf("did you mean %q?", "CAP_"+strings.ToUpper(best))
			}
			item.fail("unknown capability "+quote(text), fix)
		}
		if !slices.Contains(allowed, name) {
			allowed = append(allowed, name)
		}
	})
	slices.Sort(allowed)
	return allowed
}
