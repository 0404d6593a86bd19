// Package tamper answers one question about a command of the host: could a workload that may write
// certain places change what it runs?
//
// It reads the command and runs nothing. It follows PATH, links, "#!" lines, wrappers such as env,
// and shell text, with its variables, arrays, functions and redirections. It does not see what a
// program in any other language loads or starts, a shell word that is computed, a program's own
// libraries and settings, or a second mount of the same files on the host. No finding is therefore
// no proof.
package tamper

import (
	"crypto/sha256"
	"slices"
	"strings"
)

// Command is a program of the host and how it will be started.
type Command struct {
	Arguments   []string
	Environment []string
	// Folder is its current folder, an absolute path.
	Folder string
}

// Finding is one way to change what a command does.
type Finding struct {
	// Subject says what the command depends on, such as "the script /srv/check.sh".
	Subject string
	// Way says what the workload could do about it, such as "replace /srv".
	Way string
}

func (f Finding) String() string { return f.Subject + ": the workload could " + f.Way }

// Check returns the ways in which the workload could change what the command runs. Files in the
// workspace that it only names are taken for data, which it is meant to read.
func Check(command Command, reach *Reach) []Finding {
	a := newAnalysis(reach)
	start := a.run(command)
	for _, word := range command.Arguments[min(1, len(command.Arguments)):] {
		if name := start.locate(word); isRegular(name) && !reach.inWorkspace(name) && !a.read[name] {
			a.depends("the file", name)
		}
	}
	return a.findings
}

func newAnalysis(reach *Reach) *analysis {
	return &analysis{reach: reach, read: map[string]bool{}, ways: map[string]string{}}
}

// run follows a command, and returns the setting in which it starts.
func (a *analysis) run(command Command) setting {
	start := setting{folder: command.Folder, variables: map[string]string{}, input: input{fromWorkload: true}}
	for _, entry := range command.Environment {
		name, value, _ := strings.Cut(entry, "=")
		start.variables[name] = value
	}
	// A sourced file may set something in a branch that is never taken, so both readings count.
	for _, forgets := range []bool{false, true} {
		a.reading = reading{forgets: forgets, called: map[[sha256.Size]byte]bool{}}
		a.command(command.Arguments, start)
	}
	return start
}

// The roles in which a command runs a file.
const (
	programRole = "the program"
	scriptRole  = "the script"
)

// analysis collects the findings about one command and all that it starts.
type analysis struct {
	reach    *Reach
	findings []Finding
	ways     map[string]string
	// read has the files that were looked into.
	read map[string]bool
	// inputs is set where the paths are only listed, and nothing is asked of the reach.
	inputs *Inputs
	reading
}

// reading is one pass over a command.
type reading struct {
	// forgets drops what sourced or evaluated text sets, and what a branch does by a call or to the arguments.
	forgets bool
	// called has the ways in which scripts and functions were started.
	called map[[sha256.Size]byte]bool
	// These count towards the limits.
	depth, nesting, followed, calls, work int
}

func (a *analysis) report(subject, way string) {
	if !slices.ContainsFunc(a.findings, func(f Finding) bool { return f.Way == way }) {
		a.findings = append(a.findings, Finding{subject, way})
	}
}

// depends reports a file or folder that the workload could change, and says whether it could.
func (a *analysis) depends(role, name string) bool {
	if name == "" {
		return false
	}
	if a.inputs != nil {
		a.inputs.add(role, name)
		return false
	}
	way, known := a.ways[name]
	if !known {
		way = a.reach.WayToChange(name)
		a.ways[name] = way
	}
	if way != "" {
		a.report(role+" "+name, way)
	}
	return way != ""
}
