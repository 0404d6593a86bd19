package fix

func table() map[string]advice {
	namespace := func(kind, flag string) advice {
		return advice{
			general: "give the sandbox its own " + kind + " namespace",
			bwrap:   "add " + flag,
			oci:     "add the " + kind + " namespace to linux.namespaces",
		}
	}
	network := func(rules string) advice {
		return advice{
			general: "give the sandbox no network, or " + rules,
			bwrap:   "add --unshare-net, and reach what is allowed through a proxy on a Unix socket",
			srt:     "keep the network section in the settings, so that the proxy is the only way out",
			codex:   "turn the network off in the permissions profile (network.enabled = false)",
			oci:     "add the network namespace to linux.namespaces, and give it no link, or " + rules,
			gvisor:  "run with --network=none, or " + rules,
		}
	}
	proxiedToo := func(a advice, srtText string) advice {
		a[srt] = srtText
		return a
	}
	hide := advice{
		general: "keep {} out of the sandbox's view",
		bwrap:   "bind only what the workload needs instead of / or the home folder, or cover {} with --tmpfs DIR or --ro-bind /dev/null FILE",
		srt:     "add {} to filesystem.denyRead",
		codex:   `in a permissions profile, set {} to "none" under [permissions.NAME.filesystem], and choose it with -P NAME`,
		oci:     "remove the mounts that show {}, or add them to linux.maskedPaths",
		gvisor:  "do not mount {}; `runsc do` shows the whole host unless it is given --root",
	}
	protect := advice{
		general: "make {} read-only to the sandbox, also where absent",
		bwrap:   "mount over {}: --ro-bind PATH PATH where it exists, else --ro-bind /dev/null FILE or --tmpfs DIR; a folder on the way must be a mount too",
		srt:     "add {} to filesystem.denyWrite",
		codex:   `in a permissions profile, set {} to "read" under [permissions.NAME.filesystem], and choose it with -P NAME`,
		oci:     "add {} to linux.readonlyPaths, and create those that are absent first",
	}
	sockets := advice{
		general: "keep {} out of the sandbox's view; a read-only mount does not stop a connection",
		bwrap:   "do not bind {}, or cover each one's folder with --tmpfs; --ro-bind does not stop a connection, and abstract sockets need --unshare-net",
		srt:     "turn off network.allowAllUnixSockets, or add {} to filesystem.denyRead",
		codex:   "turn the network off in the permissions profile, which also closes Unix sockets",
		oci:     "remove the mounts that show {}, read-only or not; abstract sockets need the network namespace",
	}
	private := advice{
		general: "give each sandbox its own {}",
		bwrap:   "use --tmpfs, and not --bind, for {}",
		srt:     "take {} out of filesystem.allowWrite, or add them to filesystem.denyWrite",
		codex:   `in a permissions profile, set {} to "read"`,
		oci:     "use a tmpfs mount for {}, and root.readonly",
	}
	return map[string]advice{
		"isolation.mechanism": {
			general: "start the workload through a sandbox that fails closed; for a stronger mechanism use gVisor or a VM",
			bwrap:   "add --unshare-all; for more than namespaces, use gVisor or a VM",
			oci:     "list the namespaces in linux.namespaces; for more than namespaces, run it with runsc or in a VM",
		},
		"isolation.namespaces": {
			general: "give the sandbox its own namespaces: {}",
			bwrap:   "add --unshare-all, and no --share-net",
			srt:     "srt has no setting for this; start it under `unshare --ipc`, or accept the risk",
			oci:     "add the missing ones to linux.namespaces: {}",
		},
		"isolation.syscalls": {
			general: "load a seccomp filter that denies {}",
			bwrap:   "pass --seccomp FD, with a filter that denies {}",
			srt:     "srt's filter cannot be widened; run it inside a sandbox whose filter denies {}",
			codex:   "codex's filter cannot be widened; run it inside a sandbox whose filter denies {}",
			oci:     "set linux.seccomp to a profile that denies {}",
		},
		"isolation.host-process": {
			general: "give the sandbox its own PID namespace, and its own /proc",
			bwrap:   "add --unshare-pid and --proc /proc",
			srt:     "turn off enableWeakerNestedSandbox",
			oci:     "add the pid namespace to linux.namespaces, and do not mount the host's /proc",
		},
		"isolation.host-ipc": {
			general: "give the sandbox its own IPC namespace, and its own /dev/shm",
			bwrap:   "add --unshare-ipc and --dev /dev",
			srt:     "srt has no setting for System V IPC; start it in an IPC namespace of its own, or accept the risk",
			oci:     "add the ipc namespace to linux.namespaces, and mount a tmpfs on /dev/shm",
		},
		"isolation.terminal": {
			general: "start the sandbox in a session of its own (setsid), or set dev.tty.legacy_tiocsti to 0",
			bwrap:   "add --new-session",
		},
		"isolation.resource-limits": {
			general: "limit {}: start the wrapper under `systemd-run --scope -p MemoryMax=… -p TasksMax=… -p CPUQuota=…`, or under prlimit",
			oci:     "set memory.limit, pids.limit and cpu.quota in linux.resources",
		},
		"isolation.known-flaws": {general: "upgrade {} past the advisory's range"},
		"privileges.user": {
			general: "start the sandbox as an ordinary user, and do not map that user to root",
			bwrap:   "start bwrap as an ordinary user, without --uid 0",
			oci:     "set process.user.uid to a uid other than 0 that is not mapped to the host's root",
		},
		"privileges.capabilities": {
			general: "drop all capabilities, or list those that are needed in require.capabilities",
			bwrap:   "add --cap-drop ALL, and no --cap-add",
			srt:     "start srt as an ordinary user",
			oci:     "empty the sets in process.capabilities",
		},
		"privileges.escalation": {
			general: "set no_new_privs, as `setpriv --no-new-privs` does",
			oci:     "set process.noNewPrivileges to true",
		},
		"privileges.devices": {
			general: "give the sandbox a /dev of its own, without {}",
			bwrap:   "use --dev /dev, and no --dev-bind",
			oci:     "remove {} from linux.devices and mounts",
		},
		"privileges.kernel-interfaces": {
			general: "run as an ordinary user, or mount /proc/sys, /sys and the cgroups read-only and mask /proc/kcore and /proc/timer_list",
			bwrap:   "start bwrap as an ordinary user, or add --remount-ro /proc and --ro-bind /dev/null /proc/timer_list, and the same for /proc/kcore",
			oci:     "put /proc/sys and /proc/sysrq-trigger in linux.readonlyPaths and /proc/kcore and /proc/timer_list in linux.maskedPaths, and mount /sys ro",
		},
		"files.root-read-only": {
			general: "mount the sandbox's root read-only",
			bwrap:   "end with --remount-ro /",
			srt:     "take / out of filesystem.allowWrite",
			oci:     "set root.readonly to true",
			gvisor:  "set root.readonly to true, with no overlay; `runsc do` always has a writable root",
		},
		"files.host-mounts": hide,
		"files.host-read":   hide,
		"files.host-write": {
			general: "make {} read-only to the sandbox, or give it a tmpfs there",
			bwrap:   "use --ro-bind or --tmpfs, and not --bind, for {}",
			srt:     "take {} out of filesystem.allowWrite, or add them to filesystem.denyWrite",
			codex:   `in a permissions profile, set {} to "read"; the :workspace profile opens /tmp`,
			oci:     `add "ro" to the options of the mounts that show {}, or use a tmpfs`,
		},
		"files.startup-write":   protect,
		"files.workspace-hooks": protect,
		"files.assets": {
			general: "keep {} out of the sandbox's view, or read-only where only writing is denied; remove hard links to them from the workspace",
			bwrap:   hide[bwrap],
			srt:     "add {} to filesystem.denyRead and filesystem.denyWrite",
			codex:   hide[codex],
			oci:     hide[oci],
		},
		"egress.tcp":      network("drop outgoing TCP by default, and allow only listed addresses"),
		"egress.udp":      network("drop outgoing UDP too, and allow port 53 only to your own resolver"),
		"egress.icmp":     network("drop outgoing ICMP too"),
		"egress.ipv6":     network("apply the same rules to IPv6, with an inet table or ip6tables"),
		"egress.dns":      proxiedToo(network("let it use only a resolver that answers for listed names alone"), "remove wide patterns from network.allowedDomains, and keep network.allowAllUnixSockets off"),
		"egress.internal": proxiedToo(network("drop traffic to {}, and have any proxy refuse it"), "remove {} from network.allowedDomains"),
		"egress.metadata": proxiedToo(network("drop traffic to {}, and have any proxy refuse it"), "remove {} from network.allowedDomains"),
		"egress.host":     proxiedToo(network("drop its traffic in the host's input chain too, and have any proxy refuse the host"), "remove the host's addresses from network.allowedDomains"),
		"egress.proxy": {
			general: "have the proxy refuse every name and address but those that the threat model allows",
			srt:     "make network.allowedDomains match the threat model's network.allow",
		},
		"egress.allowlist": {
			general: "match whole names with their ports, refuse a Host or SNI other than the name asked for, and refuse names that resolve to internal addresses",
			srt:     "give each entry of network.allowedDomains its port, list the private ranges in network.deniedResolvedAddresses, and set network.tlsTerminate to see the Host inside a tunnel",
		},
		"egress.startup":    network("load its rules before the workload starts"),
		"credentials.files": hide,
		"credentials.environment": {
			general: "start the wrapper under `env -i`, and pass on only the variables that it needs",
			bwrap:   "start bwrap under `env -i`; --clearenv alone leaves the secrets in its PID 1",
			srt:     `start srt under ` + "`env -i`" + `, or list {} in credentials.envVars with "mode": "deny"`,
			codex:   "start codex under `env -i`, or set shell_environment_policy.inherit to \"core\"",
			oci:     "list only what is needed in process.env",
		},
		"credentials.processes": {
			general: "start the wrapper under `env -i`, and give the sandbox its own PID namespace and /proc",
			bwrap:   "start bwrap under `env -i`, with --unshare-pid and --proc /proc",
		},
		"credentials.agent-socket": sockets,
		"credentials.inventory":    {general: "keep {} out of the sandbox, or list each under `credentials` in the threat model"},
		"tenants.files":            private,
		"tenants.leftovers":        private,
		"tenants.network":          network("keep sandboxes from reaching each other's addresses"),
		"tenants.processes":        namespace("pid", "--unshare-pid and --proc /proc"),

		"control-plane.runtime-socket": sockets,
		"control-plane.host-sockets":   sockets,
		"control-plane.descriptors":    {general: "have the wrapper close {} before it starts the workload; if it did not open them, upgrade the runtime"},
		"control-plane.api":            proxiedToo(network("drop traffic to {}, and have any proxy refuse it"), "remove {} from network.allowedDomains"),
		"monitoring.stop": {
			general: "put the sandbox in a PID namespace or a cgroup that ends with the wrapper, and `exec` the runtime from any script",
			bwrap:   "add --unshare-pid and --die-with-parent, and `exec` bwrap from any script",
		},
		"configuration.repeatable": {general: "make every start set up all of the sandbox, whatever an earlier one left, and fail if it cannot"},
	}
}
