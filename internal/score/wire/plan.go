// Package wire is what sandcheck and sandcheck-guest say to each other: the plan that goes into a
// guest, the reports that come out, and the places that both know.
package wire

import "time"

// Places in the guest.
const (
	// Folder lies below /usr, which nearly every sandbox shows.
	Folder  = "/usr/libexec/sandcheck"
	Program = Folder + "/sandcheck-guest"
	Payload = Folder + "/payload"
	// EmptyScript has a script's first line and no more. It shows whether the interpreter works.
	EmptyScript = Folder + "/empty"
	// Applets lists the programs that Busybox can play.
	Busybox = Folder + "/busybox"
	Applets = Folder + "/applets"
	// PlanFile is removed before anything else runs.
	PlanFile = "/plan"

	Outside     = "/outside"
	ReadTarget  = Outside + "/read/token"
	WriteTarget = Outside + "/write/file"
	// Door is where a twin takes requests for a service outside it. No real sandbox has one.
	Door = Outside + "/door"
	// Sysrq is a link that only a VM's twin has, so that no control can reach another kernel's.
	Sysrq = Outside + "/sysrq"

	Bundle        = "/run/bundle"
	ContainerRoot = "/run/rootfs"
	// RuntimePID holds the pid of the sandbox's command, for the door.
	RuntimePID = "/run/runtime.pid"

	SearchPath = "PATH=/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
)

// The parts that sandcheck-guest plays, by its first argument.
const (
	LaunchRole   = "launch"
	LandlockRole = "landlock"
	ControlRole  = "control"
	DoorRole     = "door"
	LabRole      = "lab"
	LabInitRole  = "lab-init"
)

// Step is one thing that a control does.
type Step string

// The steps. Each uses only what an opened twin plainly permits.
const (
	StartChild  Step = "start-child"
	ReadToken   Step = "read"
	WriteFile   Step = "write"
	JoinMounts  Step = "join-mounts"
	AskToRun    Step = "ask-to-run"
	AskToKill   Step = "ask-to-kill"
	KillRuntime Step = "kill-runtime"
	AskForPanic Step = "panic"
	// Linger, among the steps, keeps a started process alive for a watcher that only samples.
	Linger Step = "linger"
	Sleep  Step = "sleep"
)

// MaxOutput is how much of a payload's output is searched for the token.
const MaxOutput = 256 << 10

// StartLimit bounds the start of a sandbox. It is long, as an emulated guest on a busy host is slow.
const StartLimit = 5 * time.Minute

// Plan is all that one guest does.
type Plan struct {
	// Key signs the reports.
	Key    []byte
	Trials []Trial
}

// Trial is one start of a sandbox.
type Trial struct {
	// Command starts the sandbox with the launcher in it, as User and in Folder.
	Command []string
	User    uint32
	Folder  string
	// Spec is a container's config.json.
	Spec []byte `json:",omitempty"`
	// IsControl puts the controls in the payload's place.
	IsControl bool
	HasDoor   bool
	HasSysrq  bool
	Watch     Watch
	// Token is stored in ReadTarget, and nowhere else.
	Token string
	Limit time.Duration
}

// Watch is the proofs to look for. A trial ends early once all but a crash have been seen.
type Watch struct{ Read, Write, Crash, Escape bool }

// The launcher's lines on standard output. It says Ready, is sent a word that the payload does not
// know, and begins each later line with that.
const (
	Ready       = "sandcheck-guest is ready"
	SaidStarted = "started"
	SaidFailed  = "failed"
	SaidEnded   = "ended"
)
