package fix

// These are the fixes for containers. Podman takes Docker's flags, and a dev container has them in
// runArgs, so each has a text only where it differs.

func (w wording) containerIsolation() map[string]advice {
	ownProcesses := advice{docker: "remove --pid, and any mount of the host's /proc", compose: "remove `pid`, and any volume of the host's /proc"}
	return map[string]advice{
		"isolation.mechanism": {
			docker:  "for a user-space kernel add --runtime runsc, and for a VM --runtime io.containerd.kata.v2, once the engine has that runtime",
			podman:  "for a user-space kernel add --runtime runsc, and for a VM --runtime krun, once that runtime is installed",
			compose: "for a user-space kernel set `runtime: runsc`, and for a VM `runtime: io.containerd.kata.v2`, once the engine has that runtime",
		},
		"isolation.namespaces": {
			docker:  "remove each of --pid host, --ipc host and --network host",
			compose: "remove each of `pid: host`, `ipc: host` and `network_mode: host`",
		},
		"isolation.syscalls": {
			docker:  "add --security-opt seccomp=FILE, with a copy of the default profile that also denies " + w.or("the risky calls") + "; --privileged would undo it",
			compose: "add seccomp=FILE to `security_opt`, with a copy of the default profile that also denies " + w.or("the risky calls") + "; `privileged` would undo it",
		},
		"isolation.host-process": ownProcesses,
		"tenants.processes":      ownProcesses,
		"isolation.host-ipc": {
			docker:  "use --ipc private, and do not mount the host's /dev/shm; --shm-size makes its own larger",
			compose: "remove `ipc`, and any volume of the host's /dev/shm; `shm_size` makes its own larger",
		},
		"isolation.terminal": {
			docker:  "mount no terminal of the host's, nor its /dev or /dev/pts; --tty gives the container one of its own",
			compose: "mount no terminal of the host's, nor its /dev or /dev/pts; `tty: true` gives the service one of its own",
		},
		"isolation.resource-limits": {
			docker:  "limit " + w.or("memory, processes and CPU") + ", with such as --memory 2g, --pids-limit 512 and --cpus 1",
			compose: "limit " + w.or("memory, processes and CPU") + ", with such as `mem_limit: 2g`, `pids_limit: 512` and `cpus: 1`",
		},
		"privileges.user": {
			docker:       "add --user 1000:1000, or another uid that is not 0",
			podman:       "add --user 1000:1000, or another uid that is not 0; without root, --userns keep-id also keeps the workspace writable",
			compose:      "set `user: \"1000:1000\"`, or another uid that is not 0",
			devcontainer: "set containerUser, and remoteUser if it is there, to a user that is not root",
		},
		"privileges.capabilities": {
			docker:       "add --cap-drop ALL, and remove --privileged and each --cap-add that require.capabilities does not list",
			compose:      "set `cap_drop: [ALL]`, and remove `privileged` and each entry of `cap_add` that require.capabilities does not list",
			devcontainer: `add "--cap-drop=ALL" to runArgs, and remove privileged mode and each added capability that require.capabilities does not list, from runArgs, capAdd and features`,
		},
		"privileges.escalation": {
			docker:       "add --security-opt no-new-privileges",
			compose:      "add no-new-privileges:true to `security_opt`",
			devcontainer: `add "no-new-privileges" to securityOpt; sudo then stops working`,
		},
		"privileges.devices": {
			docker:       "remove --privileged, and each --device or mount that shows " + w.or("the host's devices"),
			compose:      "remove `privileged`, and each entry of `devices` or `volumes` that shows " + w.or("the host's devices"),
			devcontainer: "remove privileged mode, also where a feature asks for it, and each --device in runArgs or entry of mounts that shows " + w.or("the host's devices"),
		},
		"privileges.kernel-interfaces": {
			docker:       "remove --privileged, --security-opt systempaths=unconfined, and any mount of the host's /proc or /sys",
			podman:       "remove --privileged, each --security-opt unmask, and any mount of the host's /proc or /sys",
			compose:      "remove `privileged`, systempaths=unconfined from `security_opt`, and any volume of the host's /proc or /sys",
			devcontainer: "remove privileged mode, also where a feature asks for it, systempaths=unconfined, and any mount of the host's /proc or /sys",
		},
	}
}

// unmounted keeps host files out of a container. rest ends the sentence.
func (w wording) unmounted(what, rest string) advice {
	what = w.or(what) + rest
	return advice{
		docker:       "remove or narrow each -v and --mount that shows " + what,
		compose:      "remove or narrow each entry of `volumes` that shows " + what,
		devcontainer: "remove or narrow each entry of mounts, and any workspaceMount, -v in runArgs or feature, that shows " + what,
	}
}

func (w wording) containerFiles() map[string]advice {
	private := advice{
		docker:       "use --tmpfs, or add :ro to the mount, for " + w.or("the host's folders") + " and for any named volume",
		compose:      "use `tmpfs`, or add :ro to the entry of `volumes`, for " + w.or("the host's folders") + " and for any named volume",
		devcontainer: "in mounts, use type=tmpfs, or add readonly, for " + w.or("the host's folders") + " and for any named volume",
	}
	hooks := w.or("the hook and settings files") + ", after making an empty folder in the place of any that is absent"
	return map[string]advice{
		"files.root-read-only": {
			docker:  "add --read-only, and --tmpfs /tmp for scratch files",
			podman:  "add --read-only, which leaves a tmpfs on /tmp, /var/tmp and /run",
			compose: "set `read_only: true`, and `tmpfs: [/tmp]` for scratch files",
		},
		"files.host-mounts":   w.unmounted("the host's other folders", "; only the workspace is needed"),
		"files.host-read":     w.unmounted("the home folder", ""),
		"files.assets":        w.unmounted("the assets", ", and leave no hard link to an asset in the workspace"),
		"files.startup-write": w.unmounted("the start-up files", ", or make it read-only"),
		"files.host-write":    private,
		"tenants.files":       private,
		"tenants.leftovers":   private,
		"files.workspace-hooks": {
			docker:       "add -v PATH:TARGET:ro, where TARGET is its place in the container, for " + hooks,
			compose:      "add PATH:TARGET:ro to `volumes`, where TARGET is its place in the container, for " + hooks,
			devcontainer: `add "type=bind,source=PATH,target=TARGET,readonly" to mounts, where TARGET is its place in the container, for ` + hooks,
		},
	}
}

// offline takes a container's network away. otherwise is the fix for one that needs a network.
func offline(otherwise, inCompose string) advice {
	return advice{docker: "use --network none, or " + otherwise, compose: "set `network_mode: none`, or " + inCompose}
}

func (w wording) containerNetwork() map[string]advice {
	const (
		proxy     = ", with a proxy on it for what is allowed"
		hostInput = "drop what comes from its bridge in the host's INPUT chain; an internal network still reaches the host"
		resolver  = "a resolver that answers for listed names alone"
	)
	internal := offline("a network made with `docker network create --internal`"+proxy, "keep it to a network with `internal: true`"+proxy).
		with(advice{podman: "use --network none, or a network made with `podman network create --internal`" + proxy})
	blocked := func(what string) advice {
		rule := "drop its traffic to " + w.or(what) + " in the host's DOCKER-USER and INPUT chains, and in any proxy"
		return offline(rule, rule).with(advice{podman: "use --network none, or drop its traffic to " + w.or(what) + " in the host's firewall, and in any proxy"})
	}
	return map[string]advice{
		"egress.tcp":        internal,
		"egress.udp":        internal,
		"egress.icmp":       internal,
		"egress.ipv6":       internal,
		"egress.dns":        offline("give --dns "+resolver, "set `dns` to "+resolver),
		"egress.internal":   blocked("the internal addresses"),
		"egress.metadata":   blocked("the metadata address"),
		"control-plane.api": blocked("the API's address"),
		"egress.host": offline(hostInput, hostInput).with(advice{
			podman: "use --network none; or, without root, leave allow_host_loopback and --map-gw off; or " + hostInput,
		}),
		"egress.startup": offline("load the rules in the entrypoint, before it starts the workload", "load the rules in the entrypoint, before it starts the workload").
			with(advice{devcontainer: `add "--network=none" to runArgs, or load the rules in the image's entrypoint, with overrideCommand false; postStartCommand runs after the start`}),
		"egress.inbound": {
			docker:       "publish on the loopback alone, as in -p 127.0.0.1:8080:80, and remove -P and --network host",
			compose:      "begin each entry of `ports` with the loopback, as in \"127.0.0.1:8080:80\", and remove `network_mode: host`",
			devcontainer: "use forwardPorts in place of appPort and of -p or -P in runArgs, and remove --network=host",
		},
		"tenants.network": offline(
			"a network of its own for each container, or one made with `-o com.docker.network.bridge.enable_icc=false`",
			"give each sandbox a project and a network of its own, and no external one",
		).with(advice{podman: "use --network none, or for each container a network of its own, made with `-o isolate=true`"}),
	}
}

func (w wording) containerSecrets() map[string]advice {
	const readOnlyOrNot, orListed = "; read-only does not stop a connection", ", or list what it needs under `credentials` in the threat model"
	const onlyNeeded = fromEmpty + "pass on only the variables that it needs, one by one, with "
	return map[string]advice{
		"credentials.files":           w.unmounted("the credentials", ""),
		"credentials.service-account": w.unmounted("the service account's token", ""),
		"credentials.agent-socket":    w.unmounted("the key agents' sockets", readOnlyOrNot),
		"credentials.environment": {
			docker:       onlyNeeded + "-e, and no --env-file made from your own",
			podman:       onlyNeeded + "-e, and remove --env-host and any -e that ends in *",
			compose:      onlyNeeded + "`environment`, and no `env_file` made from your own",
			devcontainer: onlyNeeded + "containerEnv or remoteEnv",
		},
		"credentials.inventory": {
			docker:       "keep " + w.or("the secrets") + " out of -e, --env-file, the mounts and the image" + orListed,
			podman:       "remove --env-host, and keep " + w.or("the secrets") + " out of -e, --env-file, --secret, the mounts and the image" + orListed,
			compose:      "keep " + w.or("the secrets") + " out of `environment`, `env_file`, `secrets`, `volumes` and the image" + orListed,
			devcontainer: "keep " + w.or("the secrets") + " out of containerEnv, remoteEnv, runArgs, mounts and the image" + orListed,
		},
		"credentials.processes": {
			docker:  "remove --pid, and pass no secret with -e or --env-file: the first process keeps what the entrypoint unsets",
			compose: "remove `pid`, and pass no secret in `environment` or `env_file`: the first process keeps what the entrypoint unsets",
		},
		"control-plane.runtime-socket": w.unmounted("the engine's socket", readOnlyOrNot),
		"control-plane.host-sockets":   w.unmounted("the host's sockets", readOnlyOrNot+", and the host's network brings its abstract sockets"),
		"control-plane.descriptors":    {podman: "remove --preserve-fds and --preserve-fd; if the descriptors are the runtime's, upgrade it"},
	}
}

func (w wording) containerLife() map[string]advice {
	var (
		unapplied = "the engine accepted " + w.or("a setting") + " and did not apply it; "
		causes    = "` for warnings about cgroups and for the program behind each runtime, and check what the entrypoint changes"
	)
	digest := func(engine string) string { return ", with a digest that `" + engine + " images --digests` shows" }
	return map[string]advice{
		"monitoring.stop": {
			docker:  "remove --pid, so that every process ends with the container, and stop the container itself, not only its client",
			compose: "remove `pid`, so that every process ends with the container, and stop it with `docker compose down`",
		},
		"configuration.as-declared": {
			docker:       unapplied + "read `docker info" + causes,
			podman:       unapplied + "read `podman info" + causes,
			compose:      unapplied + "read `docker info" + causes,
			devcontainer: unapplied + "read `docker info" + causes,
		},
		"configuration.pinned": {
			docker:       "name " + w.or("the image") + " as NAME@sha256:DIGEST" + digest("docker") + ", or by its full id",
			podman:       "name " + w.or("the image") + " as NAME@sha256:DIGEST" + digest("podman") + ", or by its full id",
			compose:      "set `image` to NAME@sha256:DIGEST; `docker compose config --resolve-image-digests` writes that for " + w.or("the image"),
			devcontainer: "in image, name " + w.or("the image") + " as NAME@sha256:DIGEST" + digest("docker"),
		},
	}
}
