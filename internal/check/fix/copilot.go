package fix

import "github.com/sandcheck/sandcheck/record"

// copilotCLI has the fixes for its command sandbox, whose rules for paths its file tools follow too.
func (w wording) copilotCLI() map[string]advice {
	const (
		confine     = "in ~/.copilot/settings.json, set sandbox.enabled to true and sandbox.allowBypass to false"
		paths       = " to sandbox.userPolicy.filesystem."
		inContainer = "its sandbox has no setting for this, so run Copilot CLI in a container that "
	)
	return inDialect(record.CopilotCLI, map[string]string{
		"isolation.mechanism": confine + "; for more than namespaces, run Copilot CLI under gVisor or in a VM",
		"isolation.namespaces isolation.host-process isolation.host-ipc privileges.escalation privileges.devices tenants.processes monitoring.stop": confine,
		"isolation.syscalls":        inContainer + "has a filter that denies " + w.or("the risky calls") + ", or under gVisor",
		"isolation.resource-limits": inContainer + "limits " + w.or("memory, processes and CPU"),
		"isolation.terminal":        inContainer + "has a terminal of its own",
		"files.root-read-only":      inContainer + "has a read-only root",
		"privileges.user privileges.capabilities privileges.kernel-interfaces": "start copilot as an ordinary user",
		"files.host-mounts files.host-read files.host-write files.startup-write files.assets credentials.files credentials.service-account " +
			"credentials.agent-socket control-plane.runtime-socket control-plane.host-sockets tenants.files tenants.leftovers": confine +
			"; if that leaves " + w.or("a path") + " open, set sandbox.allowDevToolAccess to false, and add the path" + paths + "deniedPaths",
		"files.workspace-hooks": confine + ", and add " + w.or("the hook and settings files") + paths + "readonlyPaths",
		"egress.tcp egress.udp egress.icmp egress.ipv6 egress.dns egress.internal egress.metadata egress.host egress.startup egress.inbound " +
			"control-plane.api tenants.network": confine + ", and set allowOutbound and allowLocalNetwork to false under sandbox.userPolicy.network",
		"credentials.environment credentials.processes": fromEmpty + "run copilot under " + emptyEnvironment + ", and add only the variables that it needs",
		"control-plane.tools": confine + ", and follow the fixes of the checks that the tools fail; or start copilot with --excluded-tools and the names of " +
			w.or("the tools that fail"),
	})
}
