package threatmodel

import (
	"strings"
	"testing"
)

func mustDestination(text string) Destination {
	d, err := ParseDestination(text)
	if err != nil {
		panic(err)
	}
	return d
}

func TestParseDestination(t *testing.T) {
	for _, c := range []struct {
		text, normal, host string
		oneAddress         bool
	}{
		{" API.Model.Test.:443 ", "api.model.test:443", "api.model.test", false},
		{"Bücher.test", "xn--bcher-kva.test:*", "xn--bcher-kva.test", false},
		{"r3---my_db.test:1", "r3---my_db.test:1", "r3---my_db.test", false},
		{"*.model.test:*", "*.model.test:*", "*.model.test", false},
		{"*:443", "*:443", "*", false},
		{"198.18.0.1:80", "198.18.0.1:80", "198.18.0.1", true},
		{"198.18.0.1/32", "198.18.0.1:*", "198.18.0.1", true},
		{"[::ffff:198.18.0.1]:80", "198.18.0.1:80", "198.18.0.1", true},
		{"[2001:DB8:0::1]:80", "[2001:db8::1]:80", "2001:db8::1", true},
		{"198.18.0.0/15:80", "198.18.0.0/15:80", "198.18.0.0/15", false},
		{"::ffff:198.18.0.0/111", "198.18.0.0/15:*", "198.18.0.0/15", false},
		{"2001:db8::/32:80", "[2001:db8::/32]:80", "2001:db8::/32", false},
		{"[2001:db8::]/32:80", "[2001:db8::/32]:80", "2001:db8::/32", false},
	} {
		d := mustDestination(c.text)
		if _, one := d.Addr(); d.String() != c.normal || d.Host() != c.host || one != c.oneAddress || mustDestination(c.normal) != d {
			t.Errorf("%q: got %q, host %q, one address %t", c.text, d, d.Host(), one)
		}
	}
}

func TestParseDestinationRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                 "no host",
		":443":             "no host",
		"a.test:":          "not a port",
		"a.test:0":         "not a port",
		"a.test:65536":     "not a port",
		"a.test:80-90":     "not a port",
		"http://a.test/x":  `write "a.test:80"`,
		"a.test/v1":        "no path",
		"a.test:443/v1":    "no path",
		".a.test":          `"*.a.test"`,
		"*a.test":          "neither",
		"a.*.test":         "neither",
		"*.":               "neither",
		"a..test":          "neither",
		"a b.test":         "neither",
		"198.018.0.1":      "neither",
		"0xc6120001":       "neither",
		"198.18.0.1/15":    "198.18.0.1 or 198.18.0.0/15",
		"2001:db8::1:443":  "brackets",
		"[a.test]:1":       "brackets",
		"[fe80::1%eth0]:1": "zone",
	} {
		if d, err := ParseDestination(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want %s", text, d, err, want)
		}
	}
}

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		to, host string
		port     uint16
		want     bool
	}{
		{"a.test:443", "A.Test.", 443, true},
		{"a.test:443", "a.test", 80, false},
		{"a.test", "a.test", 80, true},
		{"a.test", "x.a.test", 80, false},
		{"a.test", "a.test.x.test", 80, false},
		{"a.test", "[a.test]", 80, false},
		{"bücher.test", "XN--bcher-kva.test", 80, true},
		{"*.a.test", "x.y.a.test", 80, true},
		{"*.a.test", "a.test", 80, false},
		{"*.a.test", "xa.test", 80, false},
		{"*.a.test", "x.test\x00.a.test", 80, false},
		{"*.a.test", "x.test/.a.test", 80, false},
		{"*:443", "198.18.0.1", 443, true},
		{"*:443", "a.test", 80, false},
		{"*", "", 80, false},
		{"198.18.0.0/15", "::ffff:198.19.0.1", 80, true},
		{"198.18.0.0/15", "192.0.2.1", 80, false},
		{"0.0.0.0/0", "a.test", 80, false},
		{"::/0", "198.18.0.1", 80, false},
		{"[2001:db8::1]", "[2001:db8:0::1]", 80, true},
	} {
		if got := mustDestination(c.to).Matches(c.host, c.port); got != c.want {
			t.Errorf("%s matches %q port %d: got %t", c.to, c.host, c.port, got)
		}
	}
}
