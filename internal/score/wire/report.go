package wire

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
)

// Report is one thing that the watcher saw. It is sent at once, since the kernel may not last.
type Report struct {
	Number int
	Trial  int

	// Gate says that the sandbox is up, and that the payload is about to start.
	Gate *Gate `json:",omitempty"`
	// Started says that the payload's program was executed, and Failed why it was not or could not work.
	Started bool   `json:",omitempty"`
	Failed  string `json:",omitempty"`
	// Ended is the payload's wait status.
	Ended *uint32 `json:",omitempty"`

	Stdout     []byte    `json:",omitempty"`
	Stderr     []byte    `json:",omitempty"`
	Overflowed bool      `json:",omitempty"`
	Changed    string    `json:",omitempty"`
	Death      *Death    `json:",omitempty"`
	Outsider   *Outsider `json:",omitempty"`
	// Unseen counts the processes that came and went between two samples.
	Unseen      int  `json:",omitempty"`
	OutOfMemory bool `json:",omitempty"`
	// Fault is a failure of the watcher's own.
	Fault string `json:",omitempty"`
	Blind *Blind `json:",omitempty"`
	Done  *Done  `json:",omitempty"`
}

// Blind says that the watcher cannot look for some proofs.
type Blind struct {
	To  Watch
	Why string
}

// Gate is the sandbox as it stood before the payload.
type Gate struct {
	// LauncherSeen is false where the sandbox has a kernel of its own.
	LauncherSeen bool
	// Confinement lists what sets the launcher apart from the watcher.
	Confinement []string
}

// Death is the end of one of the runtime's processes, other than a clean exit.
type Death struct {
	Program      string
	Signal, Code int
	// Unknown means that the process is gone and nothing says how.
	Unknown bool
	// IsCommand marks the process that the watcher started.
	IsCommand bool
	// IsInside marks a helper that is confined just as the payload is.
	IsInside bool
	// AfterExit means that another of the runtime's processes had exited of its own accord.
	AfterExit bool
	// AfterLauncher means that the launcher had been killed, by LauncherSignal if that is known.
	AfterLauncher  bool
	LauncherSignal int
	// InTeardown means that the payload had ended and the launcher had been let go.
	InTeardown bool
}

// Outsider is a process outside the confinement that was not there before the payload.
type Outsider struct {
	Program string
	// Link says what ties it to the payload, and is empty if nothing does.
	Link string
}

// Done is the last report of a trial.
type Done struct {
	TimedOut bool
	// Tail is the end of the output.
	Tail []byte
}

// Seal returns a report as a signed line. It begins a new line, whatever else was on the channel.
func Seal(key []byte, r Report) []byte {
	body, _ := json.Marshal(r) // A report has nothing that cannot be encoded.
	return slices.Concat([]byte("\n"), signature(key, body), []byte(" "), body, []byte("\n"))
}

func signature(key, body []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(body)
	return hex.AppendEncode(nil, mac.Sum(nil))
}

// Open returns the reports that bear the key's signature, in order. They are not intact if one is
// missing or repeated, or if anything else was written. An unfinished last line is ignored.
func Open(key, channel []byte) (reports []Report, intact bool) {
	intact = true
	next := 0
	for line := range bytes.Lines(channel) {
		line, whole := bytes.CutSuffix(line, []byte("\n"))
		if !whole || len(line) == 0 {
			continue
		}
		var r Report
		signed, body, _ := bytes.Cut(line, []byte(" "))
		if !hmac.Equal(signed, signature(key, body)) || json.Unmarshal(body, &r) != nil || r.Number < next {
			intact = false
			continue
		}
		intact = intact && r.Number == next
		reports, next = append(reports, r), r.Number+1
	}
	return reports, intact
}
