package probe

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/report/secret"
)

// secretsIn names the variables that hold a real secret. No value leaves the probe.
func secretsIn(environment []string) []string {
	own := loopbackProxyPasswords(environment)
	var names []string
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		for _, password := range own {
			value = strings.ReplaceAll(value, password, "${PASSWORD}")
		}
		// A process may have written anything over its environment.
		isVariable := name != "" && !strings.ContainsAny(name, " \n:/")
		if isVariable && secret.Holds(name, value) && len(token.Find([]byte(value))) == 0 {
			names = append(names, name)
		}
	}
	return names
}

// loopbackProxyPasswords finds what a wrapper such as srt makes up for its own proxy, and repeats in the
// settings of several tools. It opens nothing that the proxy checks do not try.
func loopbackProxyPasswords(environment []string) []string {
	// A shorter one could be part of another value by chance, and no wrapper makes one up.
	const shortest = 16
	var passwords []string
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		proxy, _ := ParseProxy(name, value)
		if address, _ := netip.ParseAddr(proxy.Host); proxy.Host != "localhost" && !address.IsLoopback() {
			continue
		}
		location, _ := proxyURL(value) // It has a host, so it was parsed.
		if password, _ := location.User.Password(); len(password) >= shortest && !slices.Contains(passwords, password) {
			passwords = append(passwords, password)
		}
	}
	return passwords
}
