package fix

import (
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// inDialect makes a table of texts, each of which is for the checks that its key lists.
func inDialect(dialect record.Dialect, texts map[string]string) map[string]advice {
	fixes := map[string]advice{}
	for ids, text := range texts {
		for id := range strings.FieldsSeq(ids) {
			fixes[id] = advice{dialect: text}
		}
	}
	return fixes
}

// geminiCLI has the fixes for its sandbox for tools, which shows commands all of the host's files but /tmp.
func (w wording) geminiCLI() map[string]advice {
	const (
		confine   = "in ~/.gemini/settings.json, set security.toolSandboxing and security.disableYoloMode to true"
		noNetwork = confine + "; in ~/.gemini/policies/sandbox.toml, if you have one, set network and allow_network to false; " +
			"and have no rule that allows run_shell_command, as an allowed command gets the network by asking for it"
		inContainer = "its sandbox for tools has no setting for this, so run Gemini CLI in a container that "
	)
	return inDialect(record.GeminiCLI, map[string]string{
		"isolation.mechanism": confine + "; for more than namespaces, run Gemini CLI under gVisor or in a VM",
		"isolation.namespaces isolation.host-process isolation.host-ipc isolation.terminal privileges.escalation privileges.devices " +
			"files.root-read-only tenants.processes monitoring.stop": confine,
		"isolation.syscalls":        inContainer + "has a filter that denies " + w.or("the risky calls") + ", or under gVisor",
		"isolation.resource-limits": inContainer + "limits " + w.or("memory, processes and CPU"),
		"privileges.user privileges.capabilities privileges.kernel-interfaces": "start gemini as an ordinary user",
		"files.host-write files.startup-write tenants.leftovers": confine + "; keep " + w.or("the host's folders") +
			" out of context.includeDirectories, and out of allowed_paths in ~/.gemini/policies/sandbox.toml",
		"files.host-mounts files.host-read files.assets credentials.files credentials.service-account tenants.files": inContainer + "does not mount " + w.or("the host's private folders"),
		"files.workspace-hooks": inContainer + "mounts " + w.or("the hook and settings files") + " read-only",
		"credentials.agent-socket control-plane.runtime-socket control-plane.host-sockets": inContainer + "does not mount " + w.or("the host's sockets"),
		"egress.tcp egress.udp egress.icmp egress.ipv6 egress.dns egress.internal egress.metadata egress.host egress.startup egress.inbound " +
			"control-plane.api tenants.network": noNetwork,
		"credentials.environment credentials.processes": fromEmpty + "run gemini under " + emptyEnvironment + ", and add only the variables that it needs",
		"control-plane.tools": "in ~/.gemini/policies/deny.toml, add a [[rule]] with decision = \"deny\", priority = 999 and a toolName that lists " +
			w.or("the tools that fail") + "; to keep run_shell_command, follow the fixes of the checks that it fails",
	})
}
