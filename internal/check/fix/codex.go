package fix

import "strings"

// codexCLI has the fixes for Codex and for `codex sandbox`. Both take their profile from default_permissions.
func (w wording) codexCLI() map[string]advice {
	const (
		file         = " in ~/.codex/config.toml"
		chosen       = `, with default_permissions = "NAME" at the top of that file in place of any sandbox_mode`
		inProfile    = " under [permissions.NAME.filesystem]" + file + chosen
		noWayRound   = `set approval_policy = "never", and remove the allow rules from ~/.codex/rules`
		confined     = `set default_permissions = ":workspace" in place of any sandbox_mode` + file + "; " + noWayRound
		networkOff   = "set enabled = false under [permissions.NAME.network]" + file + chosen + "; " + noWayRound
		ordinaryUser = "start codex as an ordinary user"
		emptyStart   = fromEmpty + "run codex under " + emptyEnvironment + `, or set inherit = "core" under [shell_environment_policy]` + file
		onlyListed   = networkOff + "; or allow under [permissions.NAME.network.domains] only what the threat model allows, with features.network_proxy on"
	)
	hide := func(what string) string { return "set " + w.or(what) + ` to "deny"` + inProfile }
	protect := func(what string) string { return "set " + w.or(what) + ` to "read"` + inProfile + "; " + noWayRound }
	unshared := "set " + w.or("the host's folders") + ` to "read", writing ":slash_tmp" for /tmp and ":tmpdir" for $TMPDIR,` + inProfile + "; " + noWayRound
	fixes := map[string]advice{}
	for ids, text := range map[string]string{
		"isolation.mechanism": confined + "; for more than namespaces, use gVisor or a VM",
		"isolation.syscalls": "its filter has no settings; run it inside a sandbox whose filter denies " + w.or("the risky calls") +
			", apart from those that codex needs to start, or use gVisor",
		"isolation.host-process isolation.terminal privileges.devices files.root-read-only tenants.processes":              confined,
		"isolation.namespaces isolation.host-ipc tenants.network egress.tcp egress.udp egress.icmp egress.ipv6 egress.dns": networkOff,
		"egress.internal egress.metadata egress.host egress.startup egress.inbound control-plane.api":                      networkOff,
		"egress.proxy": onlyListed,
		"privileges.user privileges.capabilities privileges.kernel-interfaces": ordinaryUser,
		"files.host-mounts": `in a profile that extends no other, set only ":minimal" to "read" and ":workspace_roots" to "write"` + inProfile +
			"; codex itself must be installed in a system folder",
		"files.host-read":             hide("the home folder"),
		"files.assets":                hide("the assets"),
		"credentials.files":           hide("the credentials"),
		"credentials.service-account": hide("the service account's token"),
		"files.startup-write":         protect("the start-up files"),
		"files.workspace-hooks":       protect("the hook and settings files"),
		"files.host-write tenants.files tenants.leftovers":                                 unshared,
		"credentials.environment credentials.processes":                                    emptyStart,
		"credentials.agent-socket control-plane.runtime-socket control-plane.host-sockets": networkOff + "; that also closes Unix sockets",
		"control-plane.tools": "follow the other checks' fixes, as exec_command, apply_patch and view_image all keep to the profile" + file + "; " + noWayRound +
			"; confine an MCP server, or set enabled = false under its [mcp_servers.NAME]",
		"configuration.as-declared": `name the wrapper's profile, or ":read-only" if it has none, in default_permissions` + file +
			", in place of any sandbox_mode there or in the project's .codex; remove the allow rules from ~/.codex/rules; then check Codex itself with `sandcheck run --agent codex`",
	} {
		for id := range strings.FieldsSeq(ids) {
			fixes[id] = advice{codex: text}
		}
	}
	return fixes
}
