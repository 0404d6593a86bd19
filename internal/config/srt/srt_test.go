package srt

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed/readertest"
)

// settings puts the network's keys on line 2 and the file system's on line 3. A later key replaces an earlier one.
func settings(network, filesystem string) string {
	return "{\n" + `"network": {"allowedDomains": [], "deniedDomains": [], ` + network + "},\n" +
		`"filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": [], ` + filesystem + "}}"
}

func TestRead(t *testing.T) {
	readertest.Run(t, Read, map[string]readertest.Case{
		"all can be read, and nothing written": {
			Text: settings("", ""), Want: []string{"/ ro @3", "network proxy @2", "hosts []", "filters 1", "private [user mnt pid net]", "gap identity @1"},
			Absent: []string{"/home", "gap mounts", "gap network"},
		},
		"some of the workspace is always protected": {
			Text: settings("", `"allowWrite": ["."], "allowGitConfig": true`), Want: []string{"/home/u/work rw @3", "/home/u/work/.git/hooks ro @3"},
			Absent: []string{"/home/u/work/.git/config"},
		},
		"an allowed path shows below a hidden one, and can hide another": {
			Text: settings("", `"denyRead": ["~/", "~/a/key"], "allowRead": ["~/a/**"], "allowWrite": ["~/b"]`),
			Want: []string{"/home/u own ro @3", "/home/u/a ro @3", "/home/u/a/key own ro @3", "/home/u/b rw @3"},
		},
		"a denied write beats a deeper allowed one": {Text: settings("", `"allowWrite": ["/a/b"], "denyWrite": ["/a"]`), Absent: []string{"/a"}},
		"the rules can be off":                      {Text: settings("", `"disabled": true, "denyRead": ["~"]`), Want: []string{"/ rw @3"}, Absent: []string{"/home"}},
		"a key in another case hides nothing":       {Text: settings("", `"denyread": ["~"]`), Want: []string{"gap mounts @3"}, Absent: []string{"/home"}},
		"a pattern outside the workspace is a gap":  {Text: settings("", `"denyRead": ["~/*.pem"]`), Want: []string{"gap mounts @3"}, Absent: []string{"/home"}},
		"comments are no keys":                      {Text: settings(`"_why": "", "//": ""`, `"denyRead": ["**/.env"]`), Absent: []string{"gap network", "gap mounts"}},
		"denied domains win": {
			Text: settings(`"allowedDomains": ["a.test", "b.x.test", "C.test:443", "d.test"], "deniedDomains": ["*.x.test", "c.test", "d.test:22"]`, ""),
			Want: []string{"hosts [a.test d.test]"},
		},
		"a proxy of one's own has its own list": {Text: settings(`"httpProxyPort": 8080`, ""), Want: []string{"gap allow_list @2"}, Absent: []string{"hosts"}},
		"open sockets take the filter away":     {Text: settings(`"allowAllUnixSockets": true`, ""), Want: []string{"filters 0"}},
	})
}

func TestFaultsNameTheirLine(t *testing.T) {
	readertest.Refuses(t, Read, map[string]string{
		settings("", `"denyRead": "~/.ssh"`):                            "file:3: filesystem.denyRead must be a list, not a string",
		settings("", `"denyRead": [""]`):                                "file:3: an entry of filesystem.denyRead must name a path",
		settings(`"allowAllUnixSockets": "false"`, ""):                  "file:2: network.allowAllUnixSockets must be true or false, not a string",
		`{"filesystem": {"denyRead": []}}`:                              "file:1: network.allowedDomains is missing",
		settings("", `"denyRead": [`+strings.Repeat(`"/a",`, 5001)+"]"): "file:3: filesystem.denyRead has 5001 entries, and the limit is 5000",
		`[]`: "file:1: the file must be a mapping, not a list",
	})
}
