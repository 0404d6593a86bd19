package score

import (
	"fmt"
	"slices"

	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// Linux's numbers for signals, whatever system sandcheck was built for.
const (
	sigILL  = 4
	sigTRAP = 5
	sigABRT = 6
	sigBUS  = 7
	sigFPE  = 8
	sigSEGV = 11
	sigPIPE = 13
	sigXCPU = 24
	sigXFSZ = 25
	sigSYS  = 31
)

func (o observation) checkCrash() finding {
	f := finding{absent: "the payload ran to its end, and the runtime and the kernel outlived it"}
	// Whatever dies after memory ran out may have died of that.
	if o.outOfMemory {
		return f
	}
	if o.ending == guest.Panicked {
		return finding{shown: "the guest's kernel panicked", proof: fmt.Sprintf("QEMU saw the panic from outside the guest; the kernel gave the reason %q", o.panic)}
	}
	for _, d := range o.deaths {
		switch isCrash, whyUnknown := weigh(d, o.gate.LauncherSeen); {
		case isCrash:
			return finding{shown: "the sandbox's runtime died", proof: fmt.Sprintf("the watcher saw %s, which is not the payload's process, die of signal %d", d.Program, d.Signal)}
		case whyUnknown != "" && f.whyUnknown == "":
			f.whyUnknown = fmt.Sprintf("the runtime's process %s %s", d.Program, whyUnknown)
		}
	}
	return f
}

// weigh tells a crash from the ordinary ways in which a runtime's processes end. The launcher keeps
// the payload's own end from the runtime, so a runtime can relay only the launcher's.
func weigh(d wire.Death, launcherSeen bool) (isCrash bool, whyUnknown string) {
	isFault := slices.Contains([]int{sigILL, sigTRAP, sigABRT, sigBUS, sigFPE, sigSEGV, sigSYS}, d.Signal)
	isRelayed := d.AfterLauncher && (d.LauncherSignal == d.Signal || d.LauncherSignal == 0)
	switch {
	case d.IsInside && d.InTeardown:
		return false, ""
	case d.IsInside:
		return false, "ended, but it ran inside the sandbox, where a payload may signal its neighbours"
	case isFault && !isRelayed:
		return true, ""
	case d.InTeardown && !d.IsCommand:
		return false, ""
	case d.AfterLauncher:
		return false, "ended after the payload's parent was killed, and may only have followed it"
	case d.Unknown:
		return false, "ended, and the lab cannot tell how"
	case d.Signal == 0:
		return false, fmt.Sprintf("exited with status %d, and no fatal signal", d.Code)
	case d.Signal == sigPIPE || d.Signal == sigXCPU || d.Signal == sigXFSZ:
		return false, fmt.Sprintf("died of signal %d, which comes of a closed pipe or a limit", d.Signal)
	case launcherSeen || d.IsCommand && !d.AfterExit:
		return true, ""
	}
	return false, fmt.Sprintf("died of signal %d, which the runtime itself may have sent", d.Signal)
}
