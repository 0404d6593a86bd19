package agent

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/tool"
)

// An MCP server that is remote, or must first be downloaded, offers no tools in the lab. It does outside.

func unstartedServer(name string) tool.Tool {
	return tool.Tool{Name: name, Kind: tool.Untried, Schema: schemaOf(""), Why: "this MCP server did not start in the lab, so its tools are not known"}
}

var notInName = regexp.MustCompile(`[^a-z0-9]`)

// missingServers returns those in the settings that are on, and after which no tool is named.
func (d *driver) missingServers(offered []tool.Tool) (missing []tool.Tool) {
	if d.serversKey == "" {
		return nil
	}
	texts, servers := slices.Collect(maps.Values(d.install.files)), map[string]bool{}
	for _, name := range d.variables {
		texts = append(texts, []byte(d.install.variable(name)))
	}
	for _, text := range texts {
		listed, _ := settingIn(text, d.serversKey).(object)
		for name, entry := range listed {
			server, _ := entry.(object)
			servers[name] = servers[name] || server["enabled"] != false && server["disabled"] != true
		}
	}
	plain := func(name string) string { return notInName.ReplaceAllString(strings.ToLower(name), "") }
	for name, isOn := range servers {
		if isOn && !slices.ContainsFunc(offered, func(t tool.Tool) bool { return t.Kind == tool.Unknown && strings.Contains(plain(t.Name), plain(name)) }) {
			missing = append(missing, unstartedServer(name))
		}
	}
	return missing
}
