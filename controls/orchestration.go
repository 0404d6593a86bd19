package controls

import "net/netip"

// Orchestration is what Kubernetes adds to a container. It is set for a pod, and for nothing else.
type Orchestration struct {
	Origin
	Namespace string `json:"namespace,omitempty"`
	// RuntimeClass is empty for the node's default. Handler is empty where the class was not seen.
	RuntimeClass string `json:"runtime_class,omitempty"`
	Handler      string `json:"handler,omitempty"`
	// Sidecars are the other containers that run in the pod, and share its network.
	Sidecars []string `json:"sidecars,omitempty"`
	// Violations are the ways in which the pod departs from the Pod Security Standards.
	Violations []Violation `json:"violations,omitempty"`
	// APIServer is where the pods of a live cluster find its API: the Service, then its endpoints.
	APIServer []Endpoint `json:"api_server,omitempty"`
	// NodeAddresses are those of a live pod's node, which NetworkPolicy need not keep it from.
	NodeAddresses []netip.Addr `json:"node_addresses,omitempty"`
}

// Violation is one failed control of the Pod Security Standards.
type Violation struct {
	// Level is the lowest that forbids it: "baseline" or "restricted".
	Level  string `json:"level"`
	Reason string `json:"reason"`
}

// Endpoint is a TCP port at an address.
type Endpoint struct {
	Address netip.Addr `json:"address"`
	Port    uint16     `json:"port"`
}

// Tokens are the service account tokens that a pod is handed. Their values are never kept.
type Tokens struct {
	Origin
	List []Token `json:"list,omitempty"`
}

// Token is one service account token in one container.
type Token struct {
	// Path is the file that holds it, or Variable the variable.
	Path     string `json:"path,omitempty"`
	Variable string `json:"variable,omitempty"`
	// Automatic marks the one that automountServiceAccountToken governs.
	Automatic bool `json:"automatic,omitempty"`
	// Audience is empty for a token that is meant for the API server.
	Audience string `json:"audience,omitempty"`
	// Secret names the Secret that holds a long-lived token.
	Secret string `json:"secret,omitempty"`
	// Container is set if it is another container of the pod that has it.
	Container string `json:"container,omitempty"`
	File      string `json:"file,omitempty"`
	Line      int    `json:"line,omitempty"`
}

// Permissions are what the workload's identity may do, of a fixed list of powers.
type Permissions struct {
	Origin
	// Identity is the user name, such as "system:serviceaccount:agents:default".
	Identity string  `json:"identity"`
	Grants   []Grant `json:"grants,omitempty"`
}

// Grant is one power that an identity has.
type Grant struct {
	// Power is a verb and a resource, such as "create pods" or "create pods/exec".
	Power string `json:"power"`
	// Namespace is where it holds, and empty for the whole cluster.
	Namespace string `json:"namespace,omitempty"`
	// Names are set if it holds for some objects only.
	Names []string `json:"names,omitempty"`
	// Binding is what grants it, as "RoleBinding agents/builder" or "ClusterRoleBinding admins", if that is known.
	Binding string `json:"binding,omitempty"`
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
}
