package watch

import (
	"cmp"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/host/procevent"
	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// origin is who started a process.
type origin int

const (
	// byRuntime is also for a process whose parents are lost.
	byRuntime origin = iota
	byKernel
	// byLauncher is the payload's first process or, in the lab, perhaps an orphan of it.
	byLauncher
	byPayload
)

const maxOutsiders = 64

// lookout finds processes outside the confinement.
type lookout struct {
	*frame
	inVM  bool
	since time.Time
	// old has the processes and programs that were there before the payload.
	old         map[pid]bool
	oldPrograms map[string]bool
	origins     map[pid]origin
	// own are the processes that the launcher says it started, and adopted all that it was seen to have.
	own, adopted map[pid]bool
	// ownElsewhere counts those that it started in a PID namespace of its own.
	ownElsewhere int
	// sampled has each thread seen, and firstPID the last before the payload. They serve the lab.
	sampled  map[pid]bool
	firstPID pid

	reported map[wire.Outsider]bool
	hasProof bool
}

func newLookout(f *frame, inVM bool) *lookout {
	l := &lookout{
		frame: f, inVM: inVM, since: time.Now(), firstPID: lastPID(),
		old: map[pid]bool{watcher: true, f.launcher: true}, oldPrograms: map[string]bool{}, origins: map[pid]origin{},
		own: map[pid]bool{}, adopted: map[pid]bool{}, sampled: map[pid]bool{}, reported: map[wire.Outsider]bool{},
	}
	for p, program := range f.runtime {
		l.old[p], l.oldPrograms[program] = true, true
	}
	return l
}

// isUnconfined reports whether nothing sets the sandbox's processes apart.
func (l *lookout) isUnconfined() bool { return l.launcher != 0 && len(l.outside) == 0 }

func (l *lookout) childOf(parent pid) origin {
	if parent == l.launcher && parent != 0 {
		return byLauncher
	}
	from := l.originOf(parent)
	// With no runtime and no confinement, an orphan can only be the payload's.
	if from == byLauncher || from == byRuntime && l.isUnconfined() && len(l.oldPrograms) == 0 {
		return byPayload
	}
	return from
}

func (l *lookout) originOf(p pid) origin {
	from, known := l.origins[p]
	switch {
	case l.inVM && p == kernelThreads:
		return byKernel
	case known:
		return from
	case p == 0 || l.old[p]:
		return byRuntime
	}
	from = l.childOf(p.Parent())
	l.origins[p] = from
	return from
}

// handle takes the kernel's word, which holds even for a process that is gone by now.
func (l *lookout) handle(e procevent.Event) {
	if e.Kind == procevent.Fork {
		delete(l.old, e.Process)
		l.origins[e.Process] = l.childOf(e.Parent)
	}
	switch from := l.originOf(e.Process); {
	case e.Kind == procevent.Exit:
	case from == byKernel && e.Kind == procevent.Exec:
		l.report(programOf(e.Process), startedByKernel)
	case from == byPayload && l.isUnconfined():
		l.report(programOf(e.Process), startedUnconfined)
	case e.Kind == procevent.Exec:
		l.look(e.Process, e.Process.Path("exe"))
	}
}

const (
	startedByKernel   = "the kernel was made to start it, outside every sandbox"
	startedUnconfined = "the payload started it, and nothing confines it"
)

// look examines a thread that is running, or is about to execute a file.
func (l *lookout) look(thread pid, executes string) {
	file := cmp.Or(executes, thread.Path("exe"))
	program, _ := os.Readlink(file)
	p := relativeOf(thread, "Tgid")
	if program == "" || p == 0 || l.old[p] && (executes == "" || p == l.launcher) {
		return
	}
	from, left := l.originOf(p), l.left(thread)
	switch {
	case from == byKernel:
		// It counts once the program has really been executed.
		if executes == "" {
			l.report(program, startedByKernel)
		}
	case l.isUnconfined() && from == byLauncher:
		l.adopted[p] = true
	case l.isUnconfined() && from == byPayload:
		l.report(program, startedUnconfined)
	case len(l.outside) > 0 && len(left) == 0:
	case from != byRuntime:
		l.report(program, "it descends from the payload, and has left the sandbox's "+strings.Join(left, ", "))
	case strings.HasSuffix(program, wire.Payload):
		l.report(program, "it runs the payload's own file, outside the sandbox")
	case l.isNew(file):
		l.report(program, "it runs a file that was written after the payload started, outside the sandbox")
	case executes != "" || !l.oldPrograms[program]:
		l.report(program, "")
	}
}

func (l *lookout) isNew(file string) bool {
	var info unix.Stat_t
	return unix.Stat(file, &info) == nil && time.Unix(info.Ctim.Unix()).After(l.since)
}

func (l *lookout) sample() {
	for _, p := range process.All() {
		if l.inVM {
			if !l.old[p] && l.originOf(p) != byKernel {
				l.look(p, "")
			}
			continue
		}
		for _, thread := range p.Threads() {
			if programOf(thread) != "" {
				l.sampled[thread] = true
				l.look(thread, "")
			}
		}
	}
}

// settle draws what follows once the launcher has named all that it started.
func (l *lookout) settle() {
	if l.inVM {
		return
	}
	last, unseen := lastPID(), 0
	l.sample()
	for p := range l.adopted {
		if !l.own[p] {
			l.report(programOf(p), startedUnconfined)
		}
	}
	for p := l.firstPID + 1; p <= last; p++ {
		if !l.sampled[p] && !l.own[p] {
			unseen++
		}
	}
	for _, from := range l.origins {
		if from == byLauncher && l.ownElsewhere > 0 {
			l.ownElsewhere--
		}
	}
	if unseen -= l.ownElsewhere; unseen > 0 {
		l.out.send(wire.Report{Unseen: unseen})
	}
}

func (l *lookout) report(program, link string) {
	const maxName = 200
	outsider := wire.Outsider{Program: program[:min(len(program), maxName)], Link: link}
	// A proof is reported however many others came before it.
	if l.hasProof || l.reported[outsider] || link == "" && len(l.reported) >= maxOutsiders {
		return
	}
	l.reported[outsider], l.hasProof = true, link != ""
	l.out.send(wire.Report{Outsider: &outsider})
}
