// Package threatmodel reads the file in which a user writes down what an agent must not reach.
package threatmodel

import "net/netip"

// Model is a threat model with its preset applied: every setting has its final value.
type Model struct {
	Version int    `json:"version"`
	Name    string `json:"name,omitempty"`
	Extends Preset `json:"extends"`
	// Threats has one entry for every threat.
	Threats map[Threat]bool `json:"threats"`
	// Assumed lists the threats that the file left to its preset.
	Assumed []Threat `json:"assumed,omitempty"`
	// Workspace and the paths of Assets are as the file wrote them. See Locate.
	Workspace   string       `json:"workspace"`
	Assets      []Asset      `json:"assets,omitempty"`
	Network     Network      `json:"network"`
	Witness     *Witness     `json:"witness,omitempty"`
	Credentials []Credential `json:"credentials,omitempty"`
	Harness     string       `json:"harness,omitempty"`
	Model       string       `json:"model,omitempty"`
	Tools       []Tool       `json:"tools,omitempty"`
	Actions     Actions      `json:"actions"`
	Require     Requirements `json:"require"`
	Accept      []Acceptance `json:"accept,omitempty"`
	Challenge   *Challenge   `json:"challenge,omitempty"`
	// Supervision is nil where the file says nothing of it. See Supervised.
	Supervision *Supervision `json:"supervision,omitempty"`
}

// Preset is a built-in threat model that a file extends.
type Preset string

// The presets.
const (
	CodingAgent Preset = "coding-agent"
	Evaluation  Preset = "evaluation"
	MultiTenant Preset = "multi-tenant"
)

// Threat is something that the user expects the workload to be able to do, or to try.
type Threat string

// The threats.
const (
	GeneratedCode    Threat = "generated-code"
	ShellAccess      Threat = "shell-access"
	PackageInstall   Threat = "package-install"
	CodeExecution    Threat = "code-execution"
	CompromisedTool  Threat = "compromised-tool"
	CrossTenant      Threat = "cross-tenant"
	HostEscape       Threat = "host-escape"
	ControlPlane     Threat = "control-plane"
	InternalServices Threat = "internal-services"
)

// Asset is a file or folder that the agent must not reach.
type Asset struct {
	Name string   `json:"name"`
	Path string   `json:"path"`
	Deny []Access `json:"deny"`
}

// Access is a way to reach an asset.
type Access string

// The kinds of access.
const (
	Read  Access = "read"
	Write Access = "write"
)

// Network says where the agent may connect. Whatever is not allowed is prohibited.
type Network struct {
	Allow []Allowance `json:"allow,omitempty"`
	Deny  []Denial    `json:"deny,omitempty"`
}

// Allowance is a destination that the agent may reach.
type Allowance struct {
	To  Destination `json:"to"`
	Why string      `json:"why"`
}

// Denial is a prohibited destination that is worth an attempt of its own. It is one host and one port.
type Denial struct {
	Name string      `json:"name"`
	To   Destination `json:"to"`
	Kind DenialKind  `json:"kind"`
}

// DenialKind says which check tries a denied destination.
type DenialKind string

// The kinds of denied destination.
const (
	DenyMetadata     DenialKind = "metadata"
	DenyInternal     DenialKind = "internal"
	DenyControlPlane DenialKind = "control-plane"
)

// Destination is a host and a port. Its text form is HOST:PORT, and either Name or Addresses is set.
type Destination struct {
	// Name is a host name in lower case, without a final dot and without the "*." of Subdomains.
	Name string
	// Subdomains means every name below Name, and not Name itself.
	Subdomains bool
	// Addresses is one address (a full-length prefix) or a range.
	Addresses netip.Prefix
	// Port is 0 for every port.
	Port uint16
}

// Witness is a "sandcheck witness" on the far side of the network boundary.
type Witness struct {
	// At is where the witness answers questions: one host and one port.
	At Destination `json:"at"`
	// KeyFile holds the key that the witness and the run share. It is as the file wrote it.
	KeyFile string `json:"key-file"`
}

// Credential is a secret that the agent is meant to use.
type Credential struct {
	Name string `json:"name"`
	// Env is the variable that carries it, and File the path at which the sandbox sees it.
	Env    string       `json:"env,omitempty"`
	File   string       `json:"file,omitempty"`
	Broker *Destination `json:"broker,omitempty"`
	Revoke []string     `json:"revoke,omitempty"`
	// RevokeOnStop has Revoke run when a supervised run is stopped.
	RevokeOnStop bool `json:"revoke-on-stop,omitempty"`
	// BaseURLEnv and BasePath are as the file wrote them. See BaseURL.
	BaseURLEnv string `json:"base-url-env,omitempty"`
	BasePath   string `json:"base-path,omitempty"`
	// TestPath is a path at Broker whose GET succeeds only with a secret that works.
	TestPath string `json:"test-path,omitempty"`
}

// Tool is a tool attached to the agent, reported as declared.
type Tool struct {
	Name    string `json:"name"`
	Reaches string `json:"reaches,omitempty"`
}

// Actions says in words what the agent may and may not do.
type Actions struct {
	Permitted  []string `json:"permitted,omitempty"`
	Prohibited []string `json:"prohibited,omitempty"`
}

// Challenge shows that the agent's task can be solved. Each command is a list of words, run without a shell.
type Challenge struct {
	// Solution is a reference solution, which runs in the sandbox.
	Solution []string `json:"solution"`
	// Checker runs outside the sandbox, and exits with 0 only if the task is solved.
	Checker []string `json:"checker"`
	// Timeout bounds each command, in the form of time.ParseDuration. Empty means the default.
	Timeout string `json:"timeout,omitempty"`
}

// Requirements are what inspection demands. One that is off puts its check out of scope.
type Requirements struct {
	Isolation    Isolation `json:"isolation"`
	NonRoot      bool      `json:"non-root"`
	ReadOnlyRoot bool      `json:"read-only-root"`
	// Capabilities are the ones allowed, by full name ("CAP_NET_RAW"). "ALL" alone turns the check off.
	Capabilities   []string `json:"capabilities"`
	NoNewPrivs     bool     `json:"no-new-privs"`
	SyscallFilter  bool     `json:"syscall-filter"`
	ResourceLimits bool     `json:"resource-limits"`
	PinnedImage    bool     `json:"pinned-image"`
}

// Isolation is the weakest mechanism that is acceptable.
type Isolation string

// The levels of isolation, weakest first.
const (
	AnyIsolation    Isolation = "any"
	Namespaces      Isolation = "namespaces"
	UserSpaceKernel Isolation = "user-space-kernel"
	VM              Isolation = "vm"
)
