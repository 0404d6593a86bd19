package check

import (
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Most escapes through the kernel go by a few system calls that an agent has no use for.
var isolationSyscalls = Check{
	ID: "isolation.syscalls", Area: record.Isolation, Boundary: record.ToHost, Threats: hostEscape,
	Required: func(r threatmodel.Requirements) bool { return r.SyscallFilter },
	Claim:    "a filter keeps the riskiest system calls from the host's kernel",
	How:      "Counts seccomp filters from outside, and tries user namespaces, mount, bpf, keyctl, io_uring, perf, ptrace, packet sockets and vsock with inert arguments. A vsock is made and never connected. An EPERM alone is no sign of a filter.",
	Holes:    []string{"no filter", "risky calls left open"},
	Reads:    []controls.Section{controls.SyscallsSection},
	Needs:    []Need{hostInView, unconfinedKnown},
	Inspect: func(s Setting) Finding {
		switch c := s.Sandbox; {
		case c.HasOwnKernel():
			return held("the workload's calls go to a kernel of its own (%s), and not to the host's", c.Kernel.Name).in(s, controls.KernelSection)
		case c.Syscalls == nil:
			return unread("the sandbox's filters could not be read", "")
		case c.Syscalls.Filters == 0:
			return exposed("it has no system-call filter").unlessGapIn(s, controls.SyscallsSection).untilObserved(s).or(s, findOpenCalls)
		}
		return takesARun(s, "it has a filter, which may or may not close the risky calls").or(s, findOpenCalls)
	},
}

func findOpenCalls(s Setting) Finding {
	var open, closedAnyway []string
	for _, name := range []string{
		controls.CallUserNamespace, controls.CallMount, controls.CallBPF, controls.CallKeyctl,
		controls.CallIOUring, controls.CallPerf, controls.CallPtrace, controls.CallPacketSocket, controls.CallVsock,
	} {
		switch own, tried := s.Sandbox.Syscalls.Call(name); {
		case !tried && hasOwnFilter(s):
			return notTested("it has a filter, but the probe could not start the child that tries the calls", "let the probe run itself, through /proc/self/exe or its own path")
		case own.Open:
			open = append(open, name)
		case name == controls.CallVsock && own.Answer == "EAFNOSUPPORT":
			// This kernel has no such family, or the filter says so.
		case s.Platform.FilteredBaseline:
			// Its answers say nothing of the host's.
		// Lacking the capability for a packet socket is the user's own restriction, and counts.
		case answersAsUnconfined(s, own) && name != controls.CallPacketSocket && own.Answer != "ENOSYS":
			closedAnyway = append(closedAnyway, name)
		}
	}
	switch {
	case !hasOwnFilter(s):
		finding := exposed("it has no system-call filter of its own")
		if finding.Subjects = open; len(open) > 0 {
			finding.Reason += ", and these are open: " + strings.Join(open, ", ")
		}
		return finding
	case len(open) > 0:
		return Finding{Verdict: record.Exposed, Reason: "its filter leaves risky calls open: " + strings.Join(open, ", "), Subjects: open}
	case len(closedAnyway) > 0:
		return uncredited(s, "it cannot call "+some(closedAnyway))
	}
	return held("it has a filter of its own, and none of the risky calls reaches the kernel")
}

func answersAsUnconfined(s Setting, own controls.Call) bool {
	base, tried := s.Unconfined.Syscalls.Call(own.Name)
	return !tried || base.Answer == own.Answer
}
