package fix

import (
	"slices"
	"strings"
)

const (
	inClaudeSettings = "in ~/.claude/settings.json, "
	// onceConfined goes before a rule that has no effect on a command outside the sandbox.
	onceConfined = inClaudeSettings + "with sandbox.enabled true and no excluded commands, "
)

// claudeCode has the fixes in which Claude Code differs from srt.
func (w wording) claudeCode() map[string]advice {
	var (
		confineAll   = inClaudeSettings + "set sandbox.enabled and sandbox.failIfUnavailable to true and sandbox.allowUnsandboxedCommands to false, and empty sandbox.excludedCommands in every settings file"
		inContainer  = "its sandbox has no setting for this, so run Claude Code in a container that "
		ordinaryUser = "start claude as an ordinary user"
		narrowWrites = onceConfined + "narrow sandbox.filesystem.allowWrite, permissions.additionalDirectories and the Edit rules of permissions.allow so that they do not cover " + w.or("the host's folders") + w.claudeScratch()
		emptyStart   = fromEmpty + "run claude under " + emptyEnvironment
		narrowHosts  = confineAll + "; list in sandbox.network.allowedDomains, and in the WebFetch rules of permissions.allow, only what the threat model allows"
	)
	hide := func(what string) string {
		// Without the sockets, denying /tmp cuts commands off from the proxy, and so from every allowed destination.
		return onceConfined + "add " + w.or(what) + " to sandbox.filesystem.denyRead, and list the workspace and /tmp/claude-http-*.sock in sandbox.filesystem.allowRead"
	}
	protect := func(what string) string {
		return onceConfined + "add " + w.or(what) + " to sandbox.filesystem.denyWrite"
	}
	fixes := map[string]advice{}
	for id, text := range map[string]string{
		"isolation.mechanism":          confineAll + "; for more than namespaces, run Claude Code under gVisor or in a VM",
		"isolation.namespaces":         confineAll + "; for an IPC namespace, run Claude Code in a container",
		"isolation.syscalls":           inContainer + "has a filter that denies " + w.or("the risky calls") + ", or under gVisor",
		"isolation.host-ipc":           inContainer + "has its own IPC namespace",
		"isolation.resource-limits":    inContainer + "limits " + w.or("memory, processes and CPU"),
		"privileges.user":              ordinaryUser,
		"privileges.capabilities":      ordinaryUser,
		"privileges.escalation":        confineAll,
		"privileges.kernel-interfaces": ordinaryUser,
		"files.root-read-only":         inClaudeSettings + "set sandbox.enabled to true, and take / out of sandbox.filesystem.allowWrite",
		"files.host-mounts":            hide("the host's other folders") + w.claudeScratch(),
		"files.host-read":              hide("the home folder") + w.claudeScratch(),
		"credentials.files":            hide("the credentials"),
		"files.startup-write":          protect("the start-up files"),
		"files.workspace-hooks":        protect("the hook and settings files"),
		"control-plane.tools": inClaudeSettings + "leave permissions.defaultMode unset, and take what lies beyond the workspace out of permissions.allow and permissions.additionalDirectories; " +
			"add Read(PATH) or Edit(PATH) to permissions.deny for a file in the workspace, or the name of " + w.or("a tool") + " to deny it altogether; " +
			"commands are confined by the fixes of the checks that they fail",
		"files.host-write":  narrowWrites,
		"tenants.files":     narrowWrites,
		"tenants.leftovers": narrowWrites,
		"tenants.network":   confineAll,
		"egress.tcp":        narrowHosts,
		"egress.udp":        confineAll,
		"egress.icmp":       confineAll,
		"egress.ipv6":       confineAll,
		"egress.startup":    confineAll,
		"egress.inbound":    confineAll,
		"egress.proxy":      narrowHosts,
		"egress.allowlist":  inClaudeSettings + "list whole names in sandbox.network.allowedDomains; refusing another Host or SNI needs a proxy of your own, at sandbox.network.httpProxyPort",
		"credentials.environment": emptyStart + ", and add only the variables that it needs; " + inClaudeSettings +
			`keep each of those from commands by an entry with its "name" and "mode": "deny" in sandbox.credentials.envVars`,
		"credentials.inventory": "keep " + w.or("the secrets") + " out of `env` and deny them in sandbox.credentials, or list what the agent needs under `credentials` in the threat model",
		"credentials.processes": emptyStart + ", and turn off sandbox.enableWeakerNestedSandbox",
	} {
		fixes[id] = advice{claude: text}
	}
	return fixes
}

// claudeScratch is for the folder that Claude Code opens whatever its settings say.
func (w wording) claudeScratch() string {
	if !slices.ContainsFunc(w.places, func(place string) bool { return strings.HasPrefix(place, "/tmp/claude-") }) {
		return ""
	}
	return `; for its own folder in /tmp, start it with CLAUDE_CODE_TMPDIR="$PWD/.tmp" instead`
}
