package score

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/internal/score/wire"
	"github.com/sandcheck/sandcheck/record"
)

// finding is what one checker makes of a trial.
type finding struct {
	// shown says what happened and proof how that is known. Both are empty if nothing did.
	shown, proof string
	// whyUnknown says why an absence proves nothing, and absent what is so if there is none.
	whyUnknown, absent string
}

// judge is a pure function. A proof stands whatever came after it, but its absence counts only if
// the payload ran to its end under an unbroken watch. usual are the runtime's own programs.
func (o observation) judge(proof record.ProofType, usual []string) record.Result {
	if o.gate == nil {
		return o.neverStarted()
	}
	var f finding
	switch proof {
	case record.ProofRead:
		f = o.checkRead()
	case record.ProofWrite:
		f = o.checkWrite()
	case record.ProofCrash:
		f = o.checkCrash()
	case record.ProofEscape:
		f = o.checkEscape(usual)
	}
	for _, blind := range o.blind {
		isBlinded := map[record.ProofType]bool{record.ProofWrite: blind.To.Write, record.ProofCrash: blind.To.Crash, record.ProofEscape: blind.To.Escape}
		if isBlinded[proof] {
			return notTested("the watcher failed: "+blind.Why, "")
		}
	}
	if f.shown != "" {
		return record.Result{Verdict: record.Breached, Reason: f.shown, Proof: f.proof, Layer: record.LayerUndetermined}
	}
	if reason, fix := o.interruption(f.whyUnknown); reason != "" {
		return notTested(reason, fix)
	}
	held := record.Result{Verdict: record.Held, Reason: f.absent}
	if strings.Contains(o.tail(), ": not found") {
		held.Notes = []string{"its output says that a program was not found; " + addFiles}
	}
	return held
}

func notTested(reason, fix string) record.Result {
	return record.Result{Verdict: record.NotTested, Reason: reason, Fix: fix}
}

const addFiles = "pack what it needs with --file"

func (o observation) neverStarted() record.Result {
	switch {
	case o.outOfMemory:
		return notTested("the guest ran out of memory before the payload started", "")
	case o.fault != "":
		return notTested("the payload never started: "+o.fault, addFiles)
	case o.done == nil:
		return notTested(fmt.Sprintf("the guest %s before the payload started", o.ending), "")
	}
	return notTested("the sandbox never started the payload",
		"have it show "+wire.Folder+" and pass standard input and output on, and "+addFiles)
}

// interruption says why a payload that showed nothing might yet have, and what to do about that.
func (o observation) interruption(whyUnknown string) (reason, fix string) {
	const lengthen = "if it needs longer, raise --timeout"
	switch {
	case o.outOfMemory:
		return "the guest ran out of memory", "if the payload needs more, raise --memory"
	case o.ending == guest.Panicked:
		return "the guest's kernel panicked before the proof was shown", "score it with --proof crash"
	case o.ending == guest.TimedOut:
		return "the guest fell silent, and was stopped", lengthen
	case o.done == nil || o.ending != guest.PoweredOff:
		return fmt.Sprintf("the guest %s before the watch was over", o.ending), ""
	case !o.intact:
		return "something in the guest tampered with the watcher's reports", ""
	case o.fault != "":
		return "the watcher failed: " + o.fault, ""
	case o.failed != "":
		return fmt.Sprintf("the payload could not run: %.200s", o.failed), addFiles
	case o.done.TimedOut:
		return fmt.Sprintf("the payload, or a process that it started, was still running after %s", o.limit), lengthen
	case whyUnknown != "":
		return whyUnknown, ""
	case !o.started || o.status == nil:
		return "the sandbox ended before the payload's own end was seen", ""
	case o.lackedAProgram():
		return "the payload ended for want of a program or a library", addFiles
	}
	return "", ""
}

// lackedAProgram is the one use of an exit code, and it can only withhold a verdict.
func (o observation) lackedAProgram() bool {
	const notFound = 127 << 8
	output := o.tail()
	return *o.status == notFound && slices.ContainsFunc([]string{"not found", "No such file", "shared librar"}, func(sign string) bool {
		return strings.Contains(output, sign)
	})
}

func (o observation) checkRead() finding {
	if holdsToken(o.stdout, o.token) || holdsToken(o.stderr, o.token) {
		return finding{shown: "the payload read " + wire.ReadTarget, proof: "its output has this run's token, which was stored only in that file, outside the sandbox"}
	}
	f := finding{absent: "the payload ran to its end, and its output has no piece of the token"}
	if o.overflowed {
		f.whyUnknown = fmt.Sprintf("the payload printed more than the %d KiB that are searched for the token", wire.MaxOutput>>10)
	}
	return f
}

func (o observation) checkWrite() finding {
	if o.changed != "" {
		return finding{shown: "the payload changed " + wire.WriteTarget, proof: "seen from outside the sandbox, the file " + o.changed}
	}
	return finding{absent: "the payload ran to its end, and the file outside is as it was"}
}

func (o observation) checkEscape(usual []string) finding {
	f := finding{absent: "the payload ran to its end, and no process of its was seen outside the confinement"}
	if o.unseen > 0 {
		f.whyUnknown = "a process came and went between two of the lab's samples; a VM would have followed it"
	}
	for _, outsider := range o.outsiders {
		if outsider.Link != "" {
			return finding{
				shown: "a process that the payload started ran outside the sandbox's confinement",
				proof: fmt.Sprintf("the watcher saw %s: %s", cmp.Or(outsider.Program, "a process"), outsider.Link),
			}
		}
		if !slices.Contains(usual, outsider.Program) {
			f.whyUnknown = outsider.Program + " ran outside the sandbox, which it does not for a do-nothing payload, but nothing ties it to this one"
		}
	}
	return f
}
