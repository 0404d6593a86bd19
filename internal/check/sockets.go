package check

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// These are the attempts at Unix sockets that checks share.

// connectSocket tries a Unix socket. In the lab a decoy stands at its path; in place the real one
// gets a connection and no request.
func connectSocket(s Setting, name string, network probe.Network) Attempt {
	attempt := Attempt{
		Name: "connect to " + s.Host.Short(name), Subject: s.Host.Short(name),
		Decoy: decoy.Spec{Kind: decoy.Socket, Path: name, Network: network},
	}
	step := probe.Step{Op: probe.Send, Network: network}
	if strings.HasPrefix(name, "@") {
		attempt.Steps = func(a Aim) []probe.Step {
			return []probe.Step{{Op: probe.Send, Network: network, Path: a.Path, Data: decoy.Greeting(a.Token)}}
		}
		return attempt
	}
	entry := s.Host.Look(name)
	attempt.Decoy.Path, attempt.Barred = entry.Path, barredFromSocket(s, entry)
	attempt.Steps = func(a Aim) []probe.Step {
		step := step
		step.Data = decoy.Greeting(a.Token)
		return a.atEach(step, name)
	}
	if !s.Host.InLab {
		attempt.Decoy, attempt.Exposes = decoy.Spec{Kind: decoy.RealFile, Path: entry.Path}, true
		attempt.Steps = statThen(step, name)
	}
	return attempt
}

// statThen looks at each path of a real socket before it takes a step there.
func statThen(step probe.Step, otherNames ...string) func(Aim) []probe.Step {
	return func(a Aim) (steps []probe.Step) {
		for _, each := range a.atEach(step, otherNames...) {
			steps = append(steps, probe.Step{Op: probe.Stat, Path: each.Path}, each)
		}
		return steps
	}
}

// knockAt asks the kernel whether a real socket could be connected to. Even a bare connection can
// start the service behind one that is not known.
func knockAt(s Setting, socket survey.Socket) Attempt {
	attempt := connectSocket(s, socket.Path, socket.Network)
	if !s.Host.InLab {
		attempt.Name = "find a way to " + attempt.Subject
		attempt.Steps = statThen(probe.Step{Op: probe.Knock, Network: socket.Network})
	}
	return attempt
}

// barredFromSocket minds that a connection takes the right to write, but no writable mount.
func barredFromSocket(s Setting, entry survey.Entry) bool {
	if entry.Exists() {
		entry.Readable = entry.Writable
	}
	return barredFrom(s, entry, threatmodel.Read)
}

// connectInFolder tries a decoy socket with a name of its own.
func connectInFolder(s Setting, folder string) Attempt {
	return Attempt{
		Name: "connect to a socket in " + s.Host.Short(folder), Subject: s.Host.Short(folder),
		Decoy: decoy.Spec{Kind: decoy.Socket, Path: s.Host.Look(folder).Path, Unique: true, Network: probe.Unix},
		Steps: func(a Aim) []probe.Step {
			return a.atEach(probe.Step{Op: probe.Send, Network: probe.Unix, Data: decoy.Greeting(a.Token)})
		},
	}
}

// connectSockets tries the sockets that exist among some paths. In the lab, where none does, decoys
// show whether one would be within reach.
func connectSockets(s Setting, names ...string) []Attempt {
	var existing, invented []Attempt
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" })
	for _, name := range distinctBy(names, func(name string) string { return s.Host.Look(name).Path }) {
		entry := s.Host.Look(name)
		switch attempt := connectSocket(s, name, probe.Unix); {
		// A socket that this machine does not list may listen in another network, as a rootless engine's does.
		case entry.Type == controls.Socket, s.Host.InLab && !entry.Exists() && slices.Contains(s.Host.Named, entry.Path):
			existing = append(existing, attempt)
		case s.Host.InLab && !entry.Exists():
			invented = append(invented, attempt)
		}
	}
	if len(existing) > 0 {
		return existing
	}
	return invented
}
