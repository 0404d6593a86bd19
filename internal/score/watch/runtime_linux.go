package watch

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// frame is the processes that were there before the payload: the launcher and the runtime's.
type frame struct {
	out *reporter
	// command is the process that the watcher started. launcher is 0 where it cannot be seen.
	command, launcher pid
	// runtime has the program of each that is still there.
	runtime map[pid]string
	// outside has the watcher's own traits, where the launcher's differ.
	outside traits
	// inside marks those of the runtime that have all of the launcher's confinement.
	inside map[pid]bool

	launcherEnded, launcherKilled bool
	launcherSignal                int
	anyExited, inTeardown         bool
}

func (f *frame) survey() {
	f.runtime = map[pid]string{}
	for _, p := range process.All() {
		program := programOf(p)
		if p == watcher || program == "" {
			continue
		}
		// A process may have blanked its command line.
		arguments := slices.DeleteFunc(p.Arguments(), func(word string) bool { return word == "" })
		switch {
		case len(arguments) > 1 && arguments[0] == wire.Program && arguments[1] == wire.LaunchRole:
			f.launcher = p
		case len(arguments) == 0, relativeOf(p, "TracerPid") != 0:
			// gVisor lends such a process to each of its own, and kills it in the ordinary course.
		default:
			f.runtime[p] = program
		}
	}
	if confined := traitsOf(f.launcher); confined != nil {
		f.outside = traitsOf(watcher)
		maps.DeleteFunc(f.outside, func(name, value string) bool { return confined[name] == value })
	}
	f.inside = map[pid]bool{}
	for p := range f.runtime {
		f.inside[p] = len(f.outside) > 0 && len(f.left(p)) == 0
	}
}

// left lists the parts of the confinement that a thread does not have.
func (f *frame) left(thread pid) []string {
	if len(f.outside) == 0 {
		return nil
	}
	var names []string
	for name, value := range traitsOf(thread) {
		if outside, differs := f.outside[name]; differs && value == outside {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (f *frame) ended(p pid, status unix.WaitStatus) {
	if p == f.launcher && !f.launcherEnded {
		f.launcherEnded, f.launcherKilled, f.launcherSignal = true, status != 0, max(int(status.Signal()), 0)
	}
	f.runtimeEnded(p, wire.Death{Signal: max(int(status.Signal()), 0), Code: max(status.ExitStatus(), 0)})
}

func (f *frame) runtimeEnded(p pid, death wire.Death) {
	program, known := f.runtime[p]
	if !known {
		return
	}
	delete(f.runtime, p)
	if death != (wire.Death{}) {
		death.Program, death.IsCommand, death.IsInside, death.AfterExit = program, p == f.command, f.inside[p], f.anyExited
		death.AfterLauncher, death.LauncherSignal, death.InTeardown = f.launcherKilled, f.launcherSignal, f.inTeardown
		f.out.send(wire.Report{Death: &death})
	}
	f.anyExited = f.anyExited || death.Signal == 0 && !death.Unknown
}

// noteLauncher stands in for the kernel's events. The launcher never ends unbidden.
func (f *frame) noteLauncher() {
	if f.launcher != 0 && !f.inTeardown && programOf(f.launcher) == "" {
		f.launcherEnded, f.launcherKilled = true, true
	}
}

// noteMissing stands in for the kernel's events. The watcher's own children are left to wait.
func (f *frame) noteMissing() {
	for p := range f.runtime {
		if !isRunning(p) && p.Parent() != watcher {
			f.runtimeEnded(p, wire.Death{Unknown: true})
		}
	}
}

// isAtRest reports whether the runtime is asleep, so that none of it is in the midst of dying.
func (f *frame) isAtRest() bool {
	for p := range f.runtime {
		if !strings.HasPrefix(statusOf(p).Field("State"), "S") {
			return false
		}
	}
	return true
}

// standsAlone reports whether nothing runs but the runtime.
func (f *frame) standsAlone() bool {
	for _, p := range process.All() {
		if _, isRuntime := f.runtime[p]; p != watcher && !isRuntime && isRunning(p) {
			return false
		}
	}
	return true
}
