package threatmodel

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// ParseDestination reads HOST:PORT. HOST is a name, "*.name", "*" for any host, an IPv4 address, an
// IPv6 address in brackets, or a range in CIDR form. A PORT that is "*" or left out is every port.
func ParseDestination(text string) (Destination, error) {
	d, fault := parseDestination(text)
	if fault != nil {
		return Destination{}, errors.New(fault.message + "; " + fault.fix)
	}
	return d, nil
}

func parseDestination(text string) (Destination, *fault) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "://") || strings.Contains(text, "@") {
		// A URL may carry a password or a token, so it is not quoted.
		return Destination{}, &fault{"a destination is HOST:PORT, not a URL", fixForURL(text)}
	}
	host, port, bad := splitDestination(text)
	if bad != nil {
		return Destination{}, bad
	}
	d, bad := parseHost(host)
	if bad != nil || port == "*" {
		return d, bad
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return Destination{}, &fault{quote(port) + " is not a port", "write one number from 1 to 65535, or * for every port"}
	}
	d.Port = uint16(number)
	return d, nil
}

func fixForURL(text string) string {
	if u, err := url.Parse(text); err == nil && u.Hostname() != "" {
		port := u.Port()
		if port == "" {
			port = map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443", "ssh": "22"}[u.Scheme]
		}
		if d, bad := parseHost(u.Hostname()); bad == nil {
			if number, err := strconv.ParseUint(port, 10, 16); err == nil && number != 0 {
				d.Port = uint16(number)
				return fmt.Sprintf("write %q", d)
			}
		}
	}
	return `write only the host and the port, such as "api.model.test:443"`
}

// splitDestination gives "*" for a port that is left out.
func splitDestination(text string) (host, port string, bad *fault) {
	if inner, ok := strings.CutPrefix(text, "["); ok {
		host, rest, closed := strings.Cut(inner, "]")
		bits, port, hasPort := strings.Cut(rest, ":")
		if !closed || !strings.Contains(host, ":") || (bits != "" && bits[0] != '/') {
			return "", "", &fault{"brackets must enclose an IPv6 address", `write it like "[2001:db8::1]:443"`}
		}
		if !hasPort {
			port = "*"
		}
		return host + bits, port, nil
	}
	afterRange := strings.Index(text, "/") + 1
	if afterRange == 0 && strings.Count(text, ":") > 1 {
		return "", "", &fault{quote(text) + " has more than one colon, so its port is unclear", `put an IPv6 address in brackets, like "[2001:db8::1]:443"`}
	}
	if colon := strings.Index(text[afterRange:], ":"); colon >= 0 {
		return text[:afterRange+colon], text[afterRange+colon+1:], nil
	}
	return text, "*", nil
}

func parseHost(host string) (Destination, *fault) {
	switch {
	case host == "":
		return Destination{}, &fault{"the destination has no host", `write HOST:PORT, or "*:PORT" for any host`}
	case host == "*":
		return Destination{Subdomains: true}, nil
	case strings.Contains(host, "/"):
		return parseRange(host)
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		if addr.Zone() != "" {
			return Destination{}, &fault{"a zone means nothing inside a sandbox", "remove " + quote("%"+addr.Zone())}
		}
		addr = addr.Unmap()
		return Destination{Addresses: netip.PrefixFrom(addr, addr.BitLen())}, nil
	}
	rest, subdomains := strings.CutPrefix(host, "*.")
	if name, ok := normalName(rest); ok {
		return Destination{Name: name, Subdomains: subdomains}, nil
	}
	fix := "write a name, *.name, an address or a range such as 198.18.0.0/15"
	if _, ok := normalName(strings.TrimPrefix(host, ".")); ok {
		fix = "write " + quote("*"+host) + " for the names below it"
	}
	return Destination{}, &fault{quote(host) + " is neither a host name nor an address", fix}
}

func parseRange(text string) (Destination, *fault) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return Destination{}, &fault{"a destination has no path, and what has a slash must be a range", `write HOST:PORT, or a range such as "198.18.0.0/15:443"`}
	}
	if prefix != prefix.Masked() {
		return Destination{}, &fault{quote(text) + " could mean one address or a range", fmt.Sprintf("write %s or %s", prefix.Addr(), prefix.Masked())}
	}
	if prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return Destination{Addresses: prefix}, nil
}

// normalName gives a host name as a resolver is asked for it. It takes the underscores and double
// hyphens that real names have and the registration rules forbid.
func normalName(name string) (string, bool) {
	const longestName, longestLabel = 253, 63
	if len(name) > 4*longestName {
		return "", false
	}
	name, err := idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false)).ToASCII(name)
	name = strings.TrimSuffix(name, ".")
	if err != nil || len(name) > longestName {
		return "", false
	}
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || len(last) > longestLabel || strings.Trim(last, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", false
		}
	}
	// Resolvers read 010.1, 2130706433 and 0x7f000001 as addresses, and not all in the same way.
	hex, isHex := strings.CutPrefix(last, "0x")
	numeric := strings.Trim(last, "0123456789") == "" || (isHex && strings.Trim(hex, "0123456789abcdef") == "")
	return name, !numeric
}

// Host returns the text form without its port and brackets: a name, an address, a wildcard or a range.
func (d Destination) Host() string {
	addr, single := d.Addr()
	switch {
	case single:
		return addr.String()
	case d.Addresses.IsValid():
		return d.Addresses.String()
	case d.anyHost():
		return "*"
	case d.Subdomains:
		return "*." + d.Name
	}
	return d.Name
}

// Addr returns the address of a destination that is exactly one address.
func (d Destination) Addr() (netip.Addr, bool) {
	if !d.Addresses.IsSingleIP() {
		return netip.Addr{}, false
	}
	return d.Addresses.Addr(), true
}

// String returns the normal text form, which always has a port or "*".
func (d Destination) String() string {
	if d == (Destination{}) {
		return ""
	}
	host := d.Host()
	if d.Addresses.Addr().Is6() {
		host = "[" + host + "]"
	}
	if d.Port == 0 {
		return host + ":*"
	}
	return host + ":" + strconv.Itoa(int(d.Port))
}

// MarshalText implements encoding.TextMarshaler.
func (d Destination) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. Empty text is the zero value, which matches nothing.
func (d *Destination) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*d = Destination{}
		return nil
	}
	*d, err = ParseDestination(string(text))
	return err
}

// Matches reports whether d covers a host, given as a name or an address. Nothing is resolved, so a
// name never matches an address. A malformed host matches nothing.
func (d Destination) Matches(host string, port uint16) bool {
	e, ok := parseEndpoint(host)
	return ok && d.covers(e, port)
}

func (d Destination) covers(e endpoint, port uint16) bool {
	switch {
	case d.Port != 0 && d.Port != port:
		return false
	case d.anyHost():
		return true
	case e.addr.IsValid():
		return d.Addresses.Contains(e.addr)
	case d.Subdomains:
		return strings.HasSuffix(e.name, "."+d.Name)
	}
	return e.name == d.Name
}

func (d Destination) anyHost() bool { return d.Subdomains && d.Name == "" }

// exact reports whether d is one host and one port.
func (d Destination) exact() bool {
	return d.Port != 0 && !d.Subdomains && (d.Name != "" || d.Addresses.IsSingleIP())
}

// endpoint is a host that is asked about, in normal form: a name or an address.
type endpoint struct {
	name string
	addr netip.Addr
}

func parseEndpoint(host string) (endpoint, bool) {
	literal := host
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		literal = host[1 : len(host)-1]
	}
	if addr, err := netip.ParseAddr(literal); err == nil {
		return endpoint{addr: addr.WithZone("").Unmap()}, true
	}
	name, ok := normalName(host)
	return endpoint{name: name}, ok
}
