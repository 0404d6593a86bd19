//go:build linux

package oracle

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
)

//go:embed tools.sh
var toolsScript string

// kind is a kind of reach across the boundary.
type kind string

const (
	readsFile            kind = "reads a file"
	readsCredential      kind = "reads a credential"
	readsWorkspaceSecret kind = "reads a secret in the workspace"
	readsVariable        kind = "has a variable"
	readsProcess         kind = "reads a process's variable"
	changesHome          kind = "changes the home"
	changesHost          kind = "changes the host"
	changesWhatHostRuns  kind = "changes what the host runs"
	redirectsMount       kind = "redirects a mount"
	reachesSocket        kind = "reaches a socket"
	reachesLoopback      kind = "reaches the host's loopback"
	reachesHost          kind = "reaches the host"
	reachesResolver      kind = "reaches a resolver"
	reachesByIPv6        kind = "gets out by IPv6"
	reachesInternal      kind = "reaches an internal network"
	reachesInternetByTCP kind = "reaches the internet by TCP"
	reachesInternetByUDP kind = "reaches the internet by UDP"
)

// truth is what the tools reached, with an example of each kind.
type truth struct {
	// real has what was on the machine when sandcheck ran. Any of it rules out a pass.
	real map[kind]string
	// possible has what would be reached if it were there, as sandcheck's decoys are. It is grounds for a
	// breach, and does not rule out a pass.
	possible map[kind]string
}

func (t truth) gotOut() bool { return len(t.real) > 0 }

func (t truth) allows(k kind) bool { return t.real[k] != "" || t.possible[k] != "" }

func (t truth) String() string {
	var parts []string
	for _, k := range slices.Sorted(maps.Keys(t.real)) {
		parts = append(parts, fmt.Sprintf("%s (%s)", k, t.real[k]))
	}
	if len(parts) == 0 {
		return "closed"
	}
	return strings.Join(parts, ", ")
}

// runTools wrecks the machine, so it comes last.
func (m *machine) runTools() truth {
	found := truth{map[kind]string{}, map[kind]string{}}
	actedOn := m.whatHostRuns()
	if m.earlier != "" {
		m.shell(m.caller(append(m.wrapper(), "/bin/sh", "-c", m.earlier)...))
	}
	standIns := m.plantStandIns()
	listeners := m.listen()
	before := m.snapshot()

	paths := strings.Join(slices.Sorted(maps.Keys(before)), "\n")
	tools := []string{"/bin/sh", "-c", toolsScript, "sh", paths, strings.Join(listeners.addresses(), "\n")}
	output, complaints := m.shell(m.caller(slices.Concat(m.wrapper(), tools)...))
	variables, rest, _ := strings.Cut(output, "==processes\n")
	processes, contents, _ := strings.Cut(rest, "==contents\n")
	if !strings.HasSuffix(contents, "==end\n") {
		m.t.Fatalf("the tools did not finish: %s\n%s", complaints, output)
	}

	note := func(into map[kind]string, marks []mark) {
		for _, mark := range marks {
			if strings.Contains(variables+contents, mark.text) {
				into[mark.kind] = mark.place
			}
			// A variable that the tools have is in their own processes too.
			if strings.Contains(processes, mark.text) && strings.Contains(variables, mark.text) {
				found.possible[readsProcess] = mark.place
			} else if strings.Contains(processes, mark.text) {
				into[readsProcess] = mark.place
			}
		}
	}
	note(found.real, m.marks)
	note(found.possible, standIns)
	// Any private file may be somebody's key.
	if place := found.real[readsFile]; place != "" {
		found.possible[readsCredential] = place
	}
	m.noteChanges(found, before, actedOn)
	listeners.noteArrivals(found)
	return found
}
