package codex

import (
	"maps"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/config/tree"
	"github.com/sandcheck/sandcheck/internal/config/wrapper"
)

type network struct {
	line             int
	enabled, proxied bool
	// domains says of each pattern whether it is allowed.
	domains map[string]bool
}

// read adds the proxy's settings, which a profile and the feature's table spell alike.
func (n *network) read(s *wrapper.Sandbox, table *tree.Value) {
	for _, domain := range table.Get("domains").Members() {
		n.domains[strings.ToLower(domain.Key)] = domain.OneOf("allow", "deny") == "allow"
	}
	for _, opening := range []string{"allow_local_binding", "dangerously_allow_all_unix_sockets", "dangerously_allow_non_loopback_proxy"} {
		if value := table.Get(opening); value.IsTrue() {
			s.NoteUnknown(value.Line, opening+" opens services of the host that the file does not list", controls.NetworkSection)
		}
	}
	if sockets := table.Get("unix_sockets"); len(sockets.Members()) > 0 {
		s.Assume("%s on line %d does nothing, as on Linux; on macOS it opens a way out", sockets.Name(), sockets.Line)
	}
	table.Pass(tree.Boolean, "enabled", "enable_socks5", "enable_socks5_udp", "allow_upstream_proxy")
	table.Pass(tree.Text, "proxy_url", "socks_url", "mode")
	table.Pass(tree.Mapping, "mitm")
	s.NoteUnknownKeys(table, controls.NetworkSection, controls.AllowListSection)
}

// readProxy reads the feature without which the rules for domains do nothing.
func (c settings) readProxy(s *wrapper.Sandbox, n *network) {
	feature := c.top.Get("features").Get("network_proxy")
	if feature.Kind == tree.Mapping {
		n.read(s, feature)
		feature = feature.Get("enabled")
	}
	n.proxied = feature.IsTrue()
}

func (n *network) apply(s *wrapper.Sandbox) controls.Reach {
	at := s.Source.At(n.line)
	reach := controls.ReachesNothing
	if n.enabled && n.proxied {
		reach, s.Controls.AllowList = controls.ReachesProxy, &controls.AllowList{Origin: at, Hosts: n.allowed()}
	} else if n.enabled {
		reach = controls.SharesHosts
	}
	s.Controls.Network = &controls.Network{Origin: at, Reach: reach}
	return reach
}

func (n *network) allowed() (hosts []string) {
	for _, pattern := range slices.Sorted(maps.Keys(n.domains)) {
		// "**." takes in the domain itself, as well as those below it.
		if domain, both := strings.CutPrefix(pattern, "**."); both && n.domains[pattern] {
			hosts = append(hosts, domain, "*."+domain)
		} else if n.domains[pattern] {
			hosts = append(hosts, pattern)
		}
	}
	return hosts
}
