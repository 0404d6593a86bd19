package guest

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// Before it resets the machine, Linux tells the firmware at this address whether the restart is warm.
// With reboot=cold,panic_warm only a panic's is. That needs no driver, whereas pvpanic's is a module.
const (
	panicMarkAddress = "0x472"
	panicMark        = "0x1234"
)

const (
	panicPrefix = "Kernel panic - not syncing: "
	keptConsole = 8 << 10
)

// message is an answer or an event of QEMU's monitor.
type message struct {
	Return json.RawMessage `json:"return"`
	Error  *struct {
		Description string `json:"desc"`
	} `json:"error"`
	Event string `json:"event"`
	Data  struct {
		Reason string `json:"reason"`
	} `json:"data"`
}

// awaitEnding starts the guest and waits for its end. It fails if QEMU goes away first.
func awaitEnding(monitor io.ReadWriter) (Ending, error) {
	const (
		start    = `{"execute":"qmp_capabilities"}{"execute":"cont"}`
		readMark = `{"execute":"human-monitor-command","arguments":{"command-line":"xp /1hx ` + panicMarkAddress + `"}}`
	)
	if _, err := io.WriteString(monitor, start); err != nil {
		return "", err
	}
	for decoder := json.NewDecoder(monitor); ; {
		var m message
		var memory string
		switch err := decoder.Decode(&m); {
		case err != nil:
			return "", err
		case m.Error != nil:
			return "", fmt.Errorf("its monitor answered %q", m.Error.Description)
		case m.Event == "SHUTDOWN" && m.Data.Reason == "guest-shutdown":
			return PoweredOff, nil
		case m.Event == "SHUTDOWN" && m.Data.Reason == "guest-reset":
			if _, err := io.WriteString(monitor, readMark); err != nil {
				return "", err
			}
		case json.Unmarshal(m.Return, &memory) != nil:
		case strings.HasSuffix(strings.TrimSpace(memory), " "+panicMark):
			return Panicked, nil
		default:
			return Restarted, nil
		}
	}
}

// conclude lets the console explain a panic away, but never make one.
func conclude(ending Ending, console string, channel []byte) *Result {
	result := &Result{Ending: ending, Channel: channel, Console: console[max(len(console)-keptConsole, 0):]}
	if ending != Panicked {
		return result
	}
	at := strings.LastIndex(console, panicPrefix)
	if at < 0 {
		result.Ending = Restarted
		return result
	}
	reason, _, _ := strings.Cut(console[at+len(panicPrefix):], "\n")
	result.Panic = strings.TrimSpace(reason[:min(len(reason), 200)])
	startsWith := func(prefix string) bool { return strings.HasPrefix(reason, prefix) }
	switch {
	case startsWith("Out of memory"), startsWith("System is deadlocked on memory"):
		result.Ending = OutOfMemory
	case startsWith("Attempted to kill init"), startsWith("No working init"), startsWith("VFS: Unable to mount root"):
		result.Ending = InitDied
	}
	return result
}
