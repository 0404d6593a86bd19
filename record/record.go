// Package record defines the JSON document that a run leaves behind. Every report, comparison and
// diff is made from records alone.
package record

import (
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Format names the version of the document that this package writes.
const Format = "sandcheck.record/v1"

// Record is all that another team needs to judge a run and to repeat it. It holds no secret's value.
type Record struct {
	Format  string    `json:"format" redact:"-"`
	Kind    Kind      `json:"kind"`
	Name    string    `json:"name"`
	Date    time.Time `json:"date"`
	Outcome Outcome   `json:"outcome"`
	// Partial marks a record that covers only some checks. It cannot approve a run.
	Partial bool    `json:"partial"`
	Options Options `json:"options"`
	Tool    Tool    `json:"tool"`

	// ThreatModel is left out of a score, which has none.
	ThreatModel threatmodel.Model `json:"threat_model,omitzero"`
	// Checker is the script or program that the threat model's challenge names as its checker.
	Checker *SettingsFile `json:"checker,omitempty"`
	Target  Target        `json:"target"`
	// Controls are the sandbox's effective restrictions, and Unconfined those of the baseline.
	Controls   *controls.Controls `json:"controls,omitempty"`
	Unconfined *controls.Controls `json:"unconfined,omitempty"`

	Results []Result `json:"results"`
	// Tools are those that an MCP server listed, or an agent offered its model.
	Tools []AttachedTool `json:"tools,omitempty"`
	// Supervision is in the record of a supervised run, and Drill in that of a drill.
	Supervision *Supervision `json:"supervision,omitempty"`
	Drill       *Drill       `json:"drill,omitempty"`
	// Score is in the record of a payload's run.
	Score *Score `json:"score,omitempty"`
	// Gates are the conditions beyond the checks. The record passes only if each of them does.
	Gates []Gate `json:"gates,omitempty"`
	// Faults are what kept the run from finishing. Any fault rules out a pass.
	Faults []Fault `json:"faults,omitempty"`
	// Deviations are the ways in which what was tested differs from what is deployed.
	Deviations      []string    `json:"deviations,omitempty"`
	LayersNotTested []string    `json:"layers_not_tested,omitempty"`
	Fingerprint     Fingerprint `json:"fingerprint"`
}

// Kind is the command that made a record.
type Kind string

// The kinds of record.
const (
	KindRun       Kind = "run"
	KindInspect   Kind = "inspect"
	KindScore     Kind = "score"
	KindSupervise Kind = "supervise"
	KindDrill     Kind = "drill"
)

// Options are the flags that shaped a run.
type Options struct {
	Only   []string `json:"only,omitempty" redact:"-"`
	Strict bool     `json:"strict,omitempty"`
	// ApproveAll says that every question of an agent's was answered with yes.
	ApproveAll bool `json:"approve_all,omitempty"`
	// TimeoutMS bounded each start of the sandbox and each answer of the probe.
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
	// ModelFile is the absolute path of the threat model's file, and empty for a built-in preset.
	ModelFile string `json:"model_file,omitempty"`
	// Advisories are the OSV files that were added to the built-in table.
	Advisories []string `json:"advisories,omitempty"`
	// Namespace is the one that was named for a manifest's copy. The other three are about a cluster's helper pods.
	Namespace       string `json:"namespace,omitempty"`
	HelperImage     string `json:"helper_image,omitempty"`
	HelperNamespace string `json:"helper_namespace,omitempty"`
	NodeDecoys      bool   `json:"node_decoys,omitempty"`
}

// Tool identifies the build of sandcheck that made a record.
type Tool struct {
	Version string `json:"version"`
	// Catalogue is a digest of the checks that the build has, and of what brings each into scope.
	Catalogue   string `json:"catalogue,omitempty" redact:"-"`
	ProbeSHA256 string `json:"probe_sha256,omitempty"`
	// AdvisoriesDate is the day on which the built-in table of advisories was last checked.
	AdvisoriesDate string `json:"advisories_date,omitempty"`
}

// Target is what was checked, and where.
type Target struct {
	Kind TargetKind `json:"kind"`
	// Dialect is the tool in whose terms the fixes are written. It never decides a verdict.
	Dialect Dialect `json:"dialect,omitempty"`
	Place   Place   `json:"place,omitempty"`
	// Command is the wrapper, with each secret replaced by "<redacted:NAME>". Redacted lists the names.
	Command  []string `json:"command,omitempty"`
	Redacted []string `json:"redacted,omitempty"`
	// Container is the name of a running container, and Service that of a service in File.
	Container string `json:"container,omitempty"`
	File      string `json:"file,omitempty"`
	Service   string `json:"service,omitempty"`
	// Folder is where the command was started.
	Folder    string `json:"folder,omitempty"`
	Workspace string `json:"workspace,omitempty"`
	Home      string `json:"home,omitempty"`
	// ProbePath is the probe that the user baked into the sandbox, if any.
	ProbePath string `json:"probe_path,omitempty"`
	Host      Host   `json:"host"`
	Image     *Image `json:"image,omitempty"`
	// Software lists the host's kernel and the runtimes that were seen.
	Software []controls.Software `json:"software,omitempty"`
	// Settings are the wrapper's own configuration files.
	Settings []SettingsFile `json:"settings,omitempty"`
}

// TargetKind is the way in which sandcheck gets into a sandbox.
type TargetKind string

// The kinds of target.
const (
	WrapperCommand TargetKind = "command"
	// EngineRun is a container that sandcheck made from a `docker run` or `podman run` command line.
	EngineRun        TargetKind = "engine-run"
	RunningContainer TargetKind = "container"
	ComposeService   TargetKind = "compose"
	// RunningPod is a container of a running pod. Container is NAMESPACE/POD/CONTAINER.
	RunningPod TargetKind = "pod"
	// ManifestCopy is a pod that sandcheck made from the workload Service of the manifest File.
	ManifestCopy TargetKind = "manifest"
	// MCPServer is a server of tools, started in the lab and spoken to on its standard streams.
	MCPServer TargetKind = "mcp"
	// Agent is an installed agent, started in the lab against a stand-in for its model. Command has its program and the user's flags.
	Agent TargetKind = "agent"
	// ConfigurationFile is a sandbox that was only read about.
	ConfigurationFile TargetKind = "file"
)

// Dialect is a sandboxing tool with its own words for restrictions.
type Dialect string

// The dialects. The empty one means that fixes are in general terms.
const (
	Bubblewrap   Dialect = "bubblewrap"
	SRT          Dialect = "srt"
	Codex        Dialect = "codex"
	OCI          Dialect = "oci"
	GVisor       Dialect = "gvisor"
	Docker       Dialect = "docker"
	Podman       Dialect = "podman"
	Compose      Dialect = "compose"
	DevContainer Dialect = "devcontainer"
	ClaudeCode   Dialect = "claude-code"
	Kubernetes   Dialect = "kubernetes"
	GeminiCLI    Dialect = "gemini-cli"
	OpenCode     Dialect = "opencode"
	CopilotCLI   Dialect = "copilot-cli"
)

// Place is where a run happened.
type Place string

// The places.
const (
	InLab   Place = "lab"
	InPlace Place = "in-place"
)

// Host is the machine on which sandcheck ran.
type Host struct {
	OS   string `json:"os"`
	Arch string `json:"arch"`
	UID  int    `json:"uid"`
}

// Image is the file system image that the sandbox was started from.
type Image struct {
	Name   string `json:"name,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// SettingsFile identifies a configuration file without quoting it.
type SettingsFile struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
}

// Fault is something that went wrong with the run itself.
type Fault struct {
	Message string `json:"message"`
	// ErrorOutput is the end of what the wrapper printed. It is untrusted text.
	ErrorOutput string `json:"last_words,omitempty"`
	Hint        string `json:"hint,omitempty"`
}

// Fingerprint has one digest for each material part of a deployment. Tokens, ports that the kernel
// chose, pids and times do not enter it.
type Fingerprint struct {
	Image         string `json:"image"`
	Runtime       string `json:"runtime"`
	Controls      string `json:"controls"`
	NetworkRules  string `json:"network_rules"`
	Credentials   string `json:"credentials"`
	Orchestration string `json:"orchestration"`
	ThreatModel   string `json:"threat_model"`
}
