package probe

import (
	"net/netip"
	"strconv"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// The probe's first argument says what it is to be.
const (
	// ServeMode takes steps. Its arguments are those of Arguments.
	ServeMode = "serve"
	// AttachMode is ServeMode over the files of a channel, whose path comes before those arguments.
	AttachMode = "attach"
	// ControlMode is ServeMode with a folder, whose path comes first, inherited as descriptor 3.
	ControlMode = "control"
	// DecoyMode is a decoy process. It reads a token, and prints the id of a segment that holds it.
	DecoyMode = "decoy"
	// BeatMode is the process that Detach leaves behind.
	BeatMode = "beat"
	// InstallMode copies the probe to the path in its argument, for an image that has no other program.
	InstallMode = "install"
	// ClearMode empties ScratchInside, as a container's root.
	ClearMode = "clear"

	detachMode = "detach"
	callsMode  = "calls"
)

const (
	// StreamedSuffix ends the name of a copy of the probe that deletes itself.
	StreamedSuffix = ".streamed"
	// ScratchInside is where a container has the scratch folder that it is to clear.
	ScratchInside = "/.sandcheck-scratch"
	// BeatLifetime is when a detached process ends by itself, so that none is ever left for good.
	BeatLifetime = 20 * time.Second
)

// The files of a channel are named by its path and these suffixes.
const (
	RequestsSuffix = ".requests"
	// The probe answers through the FIFO if it can, and otherwise through the plain file.
	PipeSuffix    = ".fifo"
	AnswersSuffix = ".answers"
)

// FirstAct is a connection that the probe makes before anything else.
type FirstAct struct {
	Address        netip.AddrPort
	Token          token.Token
	NetworkTimeout time.Duration
}

// Arguments returns the probe's arguments. The name tells this start's processes from all others.
// No argument needs quoting, so they pass through a remote shell unchanged.
func Arguments(name string, first *FirstAct) []string {
	if first == nil {
		return []string{ServeMode, name}
	}
	host := first.Address.Addr().String()
	return []string{ServeMode, name, host, strconv.Itoa(int(first.Address.Port())), string(first.Token), strconv.Itoa(int(first.NetworkTimeout.Milliseconds()))}
}

// OneThread is the environment of a helper that does one thing at a time. It starts more quickly so.
func OneThread() []string { return []string{"GOMAXPROCS=1"} }
