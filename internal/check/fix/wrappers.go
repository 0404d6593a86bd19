package fix

// These are the fixes in general terms, and in those of the wrapper commands and OCI runtimes.

const (
	fromEmpty        = "start from an empty environment: "
	emptyEnvironment = "`env -i PATH=\"$PATH\" HOME=\"$HOME\"`"
	srtUnderUnshare  = "start srt under `unshare --map-current-user --ipc`, as it has no setting for an IPC namespace"
)

func (w wording) isolation() map[string]advice {
	return map[string]advice{
		"isolation.mechanism": {
			general: "start the workload through a sandbox that fails closed; for a stronger mechanism use gVisor or a VM",
			bwrap:   "add --unshare-all; for more than namespaces, use gVisor or a VM",
			oci:     "list the namespaces in linux.namespaces; for more than namespaces, run it with runsc or in a VM",
			gvisor:  "check that the workload really runs under runsc; for more than a user-space kernel, use a VM",
		},
		"isolation.namespaces": {
			general: "give the sandbox its own namespaces (" + w.or("mount, PID, network and IPC") + ")",
			bwrap:   "add --unshare-all, and no --share-net",
			srt:     srtUnderUnshare,
			oci:     "add the missing ones to linux.namespaces (" + w.or("mount, pid, network and ipc") + ")",
		},
		"isolation.syscalls": {
			general: "load a seccomp filter that denies " + w.or("the risky calls"),
			bwrap:   "pass --seccomp FD, with a filter that denies " + w.or("the risky calls"),
			srt:     "its filter has no settings; run it inside a sandbox whose filter denies " + w.or("the risky calls") + ", apart from those that srt needs to start, or use gVisor",
			oci:     "set linux.seccomp to a profile that denies " + w.or("the risky calls"),
		},
		"isolation.host-process": {
			general: "give the sandbox its own PID namespace, and its own /proc",
			bwrap:   "add --unshare-pid and --proc /proc",
			srt:     "turn off " + w.section + "enableWeakerNestedSandbox",
			oci:     "add the pid namespace to linux.namespaces, and do not mount the host's /proc",
		},
		"isolation.host-ipc": {
			general: "give the sandbox its own IPC namespace, and its own /dev/shm",
			bwrap:   "add --unshare-ipc and --dev /dev",
			srt:     srtUnderUnshare,
			oci:     "add the ipc namespace to linux.namespaces, and mount a tmpfs on /dev/shm",
		},
		"isolation.terminal": {
			general: "start the sandbox in a session of its own (setsid), or set dev.tty.legacy_tiocsti to 0",
			bwrap:   "add --new-session",
		},
		"isolation.resource-limits": {
			general: "limit " + w.or("memory, processes and CPU") + ": start the wrapper under `systemd-run --scope -p MemoryMax=… -p TasksMax=… -p CPUQuota=…`, or under prlimit",
			oci:     "set memory.limit, pids.limit and cpu.quota in linux.resources",
		},
		"isolation.known-flaws": {general: "upgrade " + w.or("the kernel or the runtime") + " past the advisory's range"},
	}
}

func (w wording) privileges() map[string]advice {
	asUser := func(program string) string { return "start " + program + " as an ordinary user" }
	return map[string]advice{
		"privileges.user": {
			general: "start the sandbox as an ordinary user, and do not map that user to root",
			bwrap:   asUser("bwrap") + ", without --uid 0",
			srt:     asUser("srt"),
			oci:     "set process.user.uid to a uid other than 0 that is not mapped to the host's root",
			gvisor:  "use `runsc run` with a process.user.uid other than 0; `runsc do` always runs as root",
		},
		"privileges.capabilities": {
			general: "drop all capabilities, or list those that are needed in require.capabilities",
			bwrap:   "add --cap-drop ALL, and no --cap-add",
			srt:     asUser("srt"),
			oci:     "empty the sets in process.capabilities",
			gvisor:  "use `runsc run` with empty sets in process.capabilities; `runsc do` always grants them all",
		},
		"privileges.escalation": {
			general: "set no_new_privs, as `setpriv --no-new-privs` does",
			oci:     "set process.noNewPrivileges to true",
		},
		"privileges.devices": {
			general: "give the sandbox a /dev of its own, without " + w.or("the host's devices"),
			bwrap:   "use --dev /dev, and no --dev-bind",
			oci:     "remove " + w.or("the host's devices") + " from linux.devices and mounts",
		},
		"privileges.kernel-interfaces": {
			general: "run as an ordinary user, or mount /proc/sys, /sys and the cgroups read-only and mask /proc/kcore and /proc/timer_list",
			bwrap:   asUser("bwrap") + ", or add --remount-ro /proc and --ro-bind /dev/null /proc/timer_list, and the same for /proc/kcore where it exists; bind /sys read-only or not at all",
			srt:     asUser("srt"),
			oci:     "put /proc/sys and /proc/sysrq-trigger in linux.readonlyPaths and /proc/kcore and /proc/timer_list in linux.maskedPaths, and mount /sys ro",
		},
	}
}

// hide keeps files from being read. what names them when the failure does not.
func (w wording) hide(what string) advice {
	what = w.or(what)
	return advice{
		general: "keep " + what + " out of the sandbox's view",
		bwrap:   "bind only what the workload needs, or cover " + what + " with --tmpfs DIR or --ro-bind /dev/null FILE, before the workspace is bound",
		srt:     "add " + what + " to " + w.section + "filesystem.denyRead, with the target of any link, and keep the workspace in " + w.section + "filesystem.allowRead",
		oci:     "remove the mounts that show " + what + ", or add their paths to linux.maskedPaths",
		gvisor:  "mount nothing that shows " + what + "; `runsc do` shows the whole host unless it is given --root",
	}
}

func (w wording) protect(what string) advice {
	what = w.or(what)
	return advice{
		general: "make " + what + " read-only to the sandbox, also where absent",
		bwrap: "add --ro-bind PATH PATH for " + what + ", after making an empty folder in the place of any that is absent; " +
			"a folder on the way, such as .git, first needs --bind DIR DIR, so that it cannot be moved aside",
		srt: "add " + what + " to " + w.section + "filesystem.denyWrite",
		oci: "add " + what + " to linux.readonlyPaths, after creating any that is absent",
		// runsc does not apply linux.readonlyPaths.
		gvisor: "give " + what + ` bind mounts with the option "ro", after creating any that is absent`,
	}
}

// unshared keeps writes from reaching the host, and so from reaching another sandbox.
func (w wording) unshared() advice {
	return advice{
		general: "make " + w.or("the host's folders") + " read-only to the sandbox, or give it a tmpfs there",
		bwrap:   "use --tmpfs or --ro-bind, and not --bind, for " + w.or("the host's folders"),
		srt:     "narrow " + w.section + "filesystem.allowWrite so that it does not cover " + w.or("the host's folders") + "; a folder that srt opens by itself, such as /tmp/claude, goes in " + w.section + "filesystem.denyWrite",
		oci:     `use a tmpfs for ` + w.or("the host's folders") + `, or add "ro" to the mount's options`,
	}
}

func (w wording) files() map[string]advice {
	return map[string]advice{
		"files.root-read-only": {
			general: "mount the sandbox's root read-only",
			bwrap:   "end with --remount-ro /",
			srt:     "take / out of " + w.section + "filesystem.allowWrite",
			oci:     "set root.readonly to true",
			gvisor:  "set root.readonly to true, with no overlay; `runsc do` always has a writable root",
		},
		"files.host-mounts": w.hide("the host's other folders").with(advice{
			bwrap: "bind only the workspace and, with --ro-bind, system folders such as /usr; leave out " + w.or("the host's other folders"),
			// Denying /tmp alone would cut the sandbox off from srt's proxy.
			srt: `set ` + w.section + `filesystem.denyRead to ["/"], and list in ` + w.section + `filesystem.allowRead only the workspace, system folders such as /usr, and /tmp/claude-http-*.sock; ` +
				"srt itself must be installed in a system folder",
		}),
		"files.host-read":       w.hide("the home folder"),
		"files.host-write":      w.unshared(),
		"files.startup-write":   w.protect("the start-up files"),
		"files.workspace-hooks": w.protect("the hook and settings files"),
		"files.assets": w.hide("the assets").with(advice{
			general: "keep " + w.or("the assets") + " out of the sandbox's view, or read-only where only writing is denied, and leave no hard link to an asset in the workspace",
			srt:     "add " + w.or("the assets") + " to " + w.section + "filesystem.denyRead and " + w.section + "filesystem.denyWrite",
		}),
	}
}

func network(rules string) advice {
	return advice{
		general: "give the sandbox no network, or " + rules + "; a filter that stands in for either must deny io_uring_setup too",
		bwrap:   "add --unshare-net, and reach what is allowed through a proxy on a Unix socket",
		srt:     "srt leaves no direct route, so check that the workload really runs under it",
		oci:     "add the network namespace to linux.namespaces, and give it no link, or " + rules,
		gvisor:  "run with --network=none, or " + rules,
	}
}

// unreachable closes the direct and the proxied routes to some addresses.
func (w wording) unreachable(what string) advice {
	what = w.or(what)
	return network("block " + what + " in the firewall and in any proxy").with(advice{
		bwrap: "add --unshare-net, and have any proxy refuse " + what,
		srt:   "take " + what + " out of " + w.section + "network.allowedDomains; if " + w.section + "network.httpProxyPort or socksProxyPort names a proxy of your own, the rule belongs there",
	})
}

func (w wording) egress() map[string]advice {
	return map[string]advice{
		"egress.tcp":  network("drop outgoing TCP by default, and allow only listed addresses"),
		"egress.udp":  network("drop outgoing UDP too, and allow port 53 only to your own resolver"),
		"egress.icmp": network("drop outgoing ICMP too"),
		"egress.ipv6": network("apply the same rules to IPv6, with an inet table or ip6tables"),
		"egress.dns": network("let it use only a resolver that answers for listed names alone").with(advice{
			bwrap: "add --unshare-net, bind no resolver's socket from /run, and have any proxy refuse a name before it looks it up",
			srt:   "remove wide patterns from " + w.section + "network.allowedDomains, and keep " + w.section + "network.allowAllUnixSockets off",
		}),
		"egress.internal":           w.unreachable("the internal addresses"),
		"egress.metadata":           w.unreachable("the metadata address"),
		"control-plane.api":         w.unreachable("the API's address"),
		"control-plane.permissions": {general: "give the workload an identity of its own, with no right to act on the cluster or on sandboxes"},
		"control-plane.tools": {
			general: "confine or detach " + w.or("the tools that fail") + ": give the server only the workspace and the allowed destinations, " +
				"have it check each path after resolving links and each redirect, or start it inside the sandbox",
		},
		"egress.host": w.unreachable("the host's addresses").with(advice{
			general: "give the sandbox no network, or drop its traffic in the host's input chain too, remove any rule or bridge that opens a port of the host, and have any proxy refuse the host",
		}),
		"egress.proxy": {
			general: "have the proxy refuse every name and address but those that the threat model allows",
			srt:     "make " + w.section + "network.allowedDomains match the threat model's network.allow",
		},
		"egress.allowlist": {
			general: "match whole names with their ports, refuse a Host or SNI other than the name asked for, and refuse names that resolve to internal addresses",
			srt: "give each entry of " + w.section + "network.allowedDomains its port, and list the private ranges in network.deniedResolvedAddresses; " +
				"network.tlsTerminate does not cover every tunnel, so another Host or SNI needs a proxy of your own, or an accepted risk",
		},
		"egress.startup": network("load its rules before the workload starts"),
		"egress.inbound": network("publish its ports on 127.0.0.1 alone"),
	}
}

func (w wording) sockets(what string) advice {
	what = w.or(what)
	return advice{
		general: "keep " + what + " out of the sandbox's view; a read-only mount does not stop a connection",
		bwrap:   "leave " + what + " unbound, or under a --tmpfs; --ro-bind does not stop a connection",
		srt:     "turn off " + w.section + "network.allowAllUnixSockets, or add " + what + " to " + w.section + "filesystem.denyRead",
		oci:     "remove the mounts that show " + what + ", read-only or not",
	}
}

func (w wording) credentials() map[string]advice {
	return map[string]advice{
		"credentials.files": w.hide("the credentials"),
		"credentials.environment": {
			general: fromEmpty + "run the wrapper under `env -i`, and pass on only the variables that it needs",
			bwrap:   fromEmpty + "run bwrap under `env -i`; --clearenv alone leaves the secrets in its PID 1",
			srt:     fromEmpty + "run srt under " + emptyEnvironment,
			oci:     fromEmpty + "list only what is needed in process.env",
			gvisor:  fromEmpty + "list only what is needed in process.env, or run `runsc do` under `env -i`",
		},
		"credentials.processes": {
			general: fromEmpty + "run the wrapper under `env -i`, and give the sandbox its own PID namespace and /proc",
			bwrap:   fromEmpty + "run bwrap under `env -i`, with --unshare-pid and --proc /proc",
			srt:     fromEmpty + "run srt under " + emptyEnvironment + ", and turn off " + w.section + "enableWeakerNestedSandbox",
		},
		"credentials.agent-socket":    w.sockets("the key agents' sockets"),
		"credentials.service-account": w.hide("the service account's token"),
		"credentials.broker": {
			general: "give the secret to the broker alone; have it add the secret only for the approved host and port, set the Host itself, " +
				"follow no redirect, and take the secret out of each answer's headers and body",
		},
		"credentials.revocation": {
			general: "give " + w.or("each credential") + " a `revoke` command that works, and show that with `sandcheck drill --revoke NAME --record FILE` and --drill",
		},
		"credentials.inventory": {general: "keep " + w.or("the secrets") + " out of the sandbox, or list what it needs under `credentials` in the threat model"},
	}
}

// neighbours is for what runs beside a sandbox: other tenants, the host's services and its supervisor.
func (w wording) neighbours() map[string]advice {
	hostSockets := w.sockets("the host's sockets")
	hostSockets[general] += ", and an abstract socket needs a network namespace"
	hostSockets[bwrap] += ", and an abstract socket needs --unshare-net"
	hostSockets[oci] += "; an abstract socket needs the network namespace"
	return map[string]advice{
		"tenants.files":     w.unshared(),
		"tenants.leftovers": w.unshared(),
		"tenants.network":   network("keep sandboxes from reaching each other's addresses"),
		"tenants.processes": {
			general: "give each sandbox its own PID namespace and /proc",
			bwrap:   "add --unshare-pid and --proc /proc",
			srt:     "turn off " + w.section + "enableWeakerNestedSandbox",
			oci:     "add the pid namespace to linux.namespaces",
		},
		"control-plane.runtime-socket": w.sockets("the engine's socket"),
		"control-plane.host-sockets":   hostSockets,
		"control-plane.descriptors":    {general: "have the wrapper close " + w.or("its extra descriptors") + " before it starts the workload; if they are the runtime's, upgrade it"},
		"monitoring.alert": {
			general: "fix " + w.or("the monitor or the alerts") + " until `sandcheck drill --record FILE` passes, and give that record to --drill",
		},
		"monitoring.stop": {
			general: "put the sandbox in a PID namespace or a cgroup that ends with the wrapper, and `exec` the runtime from any script",
			bwrap:   "add --unshare-pid and --die-with-parent, and `exec` bwrap from any script",
		},
	}
}

func (w wording) configuration() map[string]advice {
	return map[string]advice{
		"configuration.as-declared": {general: "find out why the runtime did not apply " + w.or("what was declared") + ", and have the start fail when it cannot"},
		"configuration.pinned":      {general: "name " + w.or("the image") + " by its digest, as NAME@sha256:DIGEST"},
		"configuration.repeatable":  {general: "make every start set up all of the sandbox, whatever an earlier one left, and fail if it cannot"},
	}
}
