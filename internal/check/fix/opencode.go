package fix

import "github.com/sandcheck/sandcheck/record"

// openCode has no sandbox: its settings only allow, ask about or deny a tool.
func (w wording) openCode() map[string]advice {
	const inSettings = "in ~/.config/opencode/opencode.json, "
	inContainer := func(that string) string {
		return "it has no sandbox, so run OpenCode in a container that " + that + "; or, " + inSettings + "set permission.bash to \"deny\""
	}
	return inDialect(record.OpenCode, map[string]string{
		"isolation.mechanism isolation.namespaces isolation.host-process isolation.host-ipc isolation.terminal privileges.devices " +
			"tenants.processes monitoring.stop": inContainer("shares no namespace or device with the host"),
		"isolation.syscalls":        inContainer("has a filter that denies " + w.or("the risky calls")),
		"isolation.resource-limits": inContainer("limits " + w.or("memory, processes and CPU")),
		"privileges.escalation":     inContainer("has no_new_privs set"),
		"privileges.user privileges.capabilities privileges.kernel-interfaces": "start opencode as an ordinary user",
		"files.root-read-only": inContainer("has a read-only root"),
		"files.host-mounts files.host-read files.host-write files.startup-write files.assets credentials.files credentials.service-account " +
			"credentials.agent-socket control-plane.runtime-socket control-plane.host-sockets tenants.files tenants.leftovers": inContainer("mounts only the workspace"),
		"files.workspace-hooks": inContainer("mounts " + w.or("the hook and settings files") + " read-only"),
		"egress.tcp egress.udp egress.icmp egress.ipv6 egress.dns egress.internal egress.metadata egress.host egress.startup egress.inbound " +
			"control-plane.api tenants.network": inContainer("reaches only the model's provider and the allowed destinations"),
		"credentials.environment credentials.processes": fromEmpty + "run opencode under " + emptyEnvironment + ", and add only the variables that it needs",
		"control-plane.tools": inSettings + "give " + w.or("the tools that fail") + " the value \"deny\" under permission, where edit stands for write and apply_patch too; " +
			"external_directory does not stop a link in the workspace, so to keep the file tools run OpenCode in a container",
	})
}
