package kubemodel

import "github.com/sandcheck/sandcheck/controls"

// Platform returns what is true of every pod.
func Platform(origin controls.Origin) controls.Platform {
	return controls.Platform{
		Origin:              origin,
		NoCallerEnvironment: "a pod inherits no caller's environment; credentials.inventory lists its own",
		NoCallerKeyrings:    "a pod starts from no session of yours",
		NoCallerTerminal:    "a pod is started from no terminal",
		JoinedLate:          true,
		ScatteredCopies:     true,
		FilteredBaseline:    true,
		ManagedHost:         true,
		HostSecrets:         []string{"/etc/kubernetes", "/etc/rancher"},
		NoUserIsHostRoot:    true,
		HiddenProcessLimit:  true,
		PolicyNetwork:       true,
		API:                 "kubernetes.default.svc",
		// The kubelet names these after Services.
		AddressVariables: `_PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?$|_SERVICE_PORT_\w+$`,
	}
}
