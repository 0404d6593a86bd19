package fix

// These are the fixes for pods. A setting under securityContext is the container's unless the text says otherwise.

func (w wording) forPods() map[string]advice {
	var (
		ownProcesses = "remove `hostPID`, and any hostPath volume of the node's /proc"
		denyAll      = "select the pod with a NetworkPolicy that has `policyTypes: [Ingress, Egress]`"
		closed       = denyAll + ", with egress rules for the allowed addresses and ports alone, or for a proxy's pod, and remove `hostNetwork`. " +
			"In a SandboxTemplate, set those rules in `networkPolicy`: the default one allows the internet"
		private = "use an emptyDir or an ephemeral volume in place of " + w.or("each hostPath and shared claim") + ", or set `readOnly: true` on its volumeMount"
		onNode  = " A NetworkPolicy need not keep a pod from its own node: "
	)
	unmounted := func(what, rest string) string {
		return "remove or narrow each hostPath volume that shows " + w.or(what) + rest
	}
	keptFrom := func(what string) string {
		return denyAll + " and no egress rule that takes in " + what + ", and remove `hostNetwork`."
	}
	texts := map[string]string{
		"isolation.mechanism":  "set `runtimeClassName` to a class whose handler is gVisor's for a user-space kernel, or Kata's for a VM, once the nodes have that runtime",
		"isolation.namespaces": "remove each of `hostPID`, `hostIPC` and `hostNetwork`",
		"isolation.syscalls": "set securityContext.seccompProfile to `type: Localhost`, with a copy of the runtime's default profile that also denies " + w.or("the risky calls") + ", " +
			"or use a gVisor or Kata runtime class; `privileged` would undo it",
		"isolation.host-process":       ownProcesses,
		"isolation.host-ipc":           "remove `hostIPC`, and any hostPath volume of the node's /dev/shm; an emptyDir with `medium: Memory` makes its own larger",
		"isolation.resource-limits":    "limit " + w.or("memory and CPU") + " under resources.limits, with such as `memory: 2Gi` and `cpu: 1`, and processes with the kubelet's podPidsLimit",
		"isolation.known-flaws":        "move the pod to nodes that have " + w.or("the kernel, the kubelet and the runtime") + " past the advisory's range",
		"privileges.user":              "in securityContext set `runAsNonRoot: true` and `runAsUser: 1000`, or another uid that is not 0",
		"privileges.capabilities":      "in securityContext set capabilities to `drop: [ALL]`, and remove `privileged` and each entry of `add` that require.capabilities does not list",
		"privileges.escalation":        "in securityContext set `allowPrivilegeEscalation: false`, and remove `privileged` and SYS_ADMIN",
		"privileges.devices":           "remove `privileged`, and each hostPath volume, entry of `volumeDevices` or device resource that shows " + w.or("the node's devices"),
		"privileges.kernel-interfaces": "remove `privileged`, `procMount: Unmasked`, and any hostPath volume of the node's /proc or /sys",
		"files.root-read-only":         "in securityContext set `readOnlyRootFilesystem: true`, and mount an emptyDir at /tmp for scratch files",
		"files.host-mounts":            unmounted("the node's folders", "; an emptyDir or a claim serves as a workspace"),
		"files.host-read":              unmounted("the node's home folders", ""),
		"files.assets":                 unmounted("the assets", ""),
		"files.startup-write":          unmounted("the start-up files", ", or set `readOnly: true` on its volumeMount"),
		"files.workspace-hooks":        "add a volumeMount with `subPath` and `readOnly: true` for " + w.or("the hook and settings files"),
		"files.host-write":             private,
		"tenants.files":                private,
		"tenants.leftovers":            private,
		"tenants.processes":            ownProcesses,
		"tenants.network":              denyAll + " and no ingress rule that takes in other sandboxes, and remove `hostNetwork`",
		"egress.tcp":                   closed,
		"egress.udp":                   closed,
		"egress.ipv6":                  closed,
		"egress.allowlist":             closed,
		"egress.startup":               closed,
		"egress.icmp":                  denyAll + " and `ports` in every egress rule, and drop NET_RAW; whether a policy stops ICMP is up to the network plugin",
		"egress.dns": denyAll + ", and open port 53 only to a resolver that answers for listed names alone, which `dnsPolicy: None` and `dnsConfig` name; " +
			"the cluster's own forwards any name",
		"egress.internal": keptFrom("other pods or private ranges") + " An ipBlock can leave ranges out with `except`",
		"egress.metadata": keptFrom("the metadata address") + " An ipBlock can leave it out with `except`",
		"egress.host":     keptFrom("the node's addresses") + onNode + "drop what comes from pods in the node's input chain, or with your network plugin's policy for hosts",
		"control-plane.api": keptFrom("the API server's addresses") + onNode +
			"schedule it away from the control plane, or drop what comes from pods in that node's input chain",
		"egress.inbound": denyAll + ", with ingress rules for chosen pods alone, and remove each `hostPort` and `hostNetwork`",
		"credentials.service-account": "set `automountServiceAccountToken: false` in the pod's spec, and remove each projected `serviceAccountToken`, " +
			"Secret and hostPath volume behind " + w.or("the token") + "; or list a token that it needs under `credentials` in the threat model",
		"credentials.files":            unmounted("the credentials", ""),
		"credentials.agent-socket":     unmounted("the key agents' sockets", "; `readOnly` does not stop a connection"),
		"credentials.processes":        "remove `hostPID`, and `shareProcessNamespace` where another container has secrets",
		"credentials.inventory":        "keep " + w.or("the secrets") + " out of `env`, `envFrom`, `volumes` and the image, or list what it needs under `credentials` in the threat model",
		"control-plane.runtime-socket": unmounted("the runtime's socket", "; `readOnly` does not stop a connection"),
		"control-plane.host-sockets":   unmounted("the node's sockets", "; `readOnly` does not stop a connection, and `hostNetwork` brings the node's abstract sockets"),
		"control-plane.permissions":    "set `serviceAccountName` to an account of its own that nothing is bound to, or take the pod's account and its groups out of " + w.or("its bindings"),
		"monitoring.stop":              "remove `hostPID`, so that every process ends with the pod",
		"configuration.as-declared":    "the node accepted " + w.or("a setting") + " and did not apply it; check its runtime's and the kubelet's configuration, above all for cgroups, and what the entrypoint changes",
		"configuration.pinned":         "in `image`, name " + w.or("the image") + " as NAME@sha256:DIGEST; a running pod has the digest in status.containerStatuses, as imageID",
	}
	all := map[string]advice{}
	for id, text := range texts {
		all[id] = advice{kubernetes: text}
	}
	return all
}
