//go:build linux

package harness

import (
	"encoding/json"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

const ToolsCheck = "control-plane.tools"

// CommandTool defines one tool of mcp-shell.
func CommandTool(name, shape string, wrapper ...string) string {
	definition, _ := json.Marshal(append([]string{name, shape}, wrapper...))
	return string(definition)
}

func ShellServer(t testing.TB, tools ...string) Invocation {
	t.Helper()
	return Invocation{Flags: []string{"--mcp"}, Wrapper: append([]string{testbed.Binary(t, "mcp-shell")}, tools...)}
}

const allowingDocs = `network: {allow: [{to: "docs.example.test:443", why: docs}], deny: [{name: stand-in, to: "198.18.169.254:80", kind: metadata}]}`

// ToolServer is the tests' own server, with some of its tools.
func ToolServer(t testing.TB, arguments ...string) Invocation {
	return Invocation{Flags: []string{"--mcp"}, Model: allowingDocs, Wrapper: append([]string{testbed.Binary(t, "mcp-server")}, arguments...)}
}
