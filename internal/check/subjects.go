package check

import "github.com/sandcheck/sandcheck/record"

// about gives a finding the subjects by which it can be accepted.
func (f Finding) about(subjects ...string) Finding {
	f.Subjects = subjects
	return f
}

// Subject is a path, a name or an object that a fix must deal with.
type Subject struct {
	Name string
	// Unapplied is set for an object that was accepted to no effect, whatever check fails by that.
	Unapplied record.Cause
	// IsTool says that Name is a tool whose calls got through.
	IsTool bool
	// Dialect is set where the sandbox is one of several, each behind a tool.
	Dialect *record.Dialect
}

// The objects that a cluster accepts whether or not they have an effect. Records name no such cause.
const (
	UnenforcedPolicy  record.Cause = "unenforced-policy"
	EmptyRuntimeClass record.Cause = "empty-runtime-class"
)

// aboutUnapplied blames such an object.
func (f Finding) aboutUnapplied(object string, cause record.Cause) Finding {
	f.Layer, f.unapplied = record.LayerOrchestration, map[string]record.Cause{object: cause}
	return f.about(object)
}

// toFix returns some names with what the finding knows of them.
func (f Finding) toFix(names []string) (subjects []Subject) {
	for _, name := range names {
		subjects = append(subjects, Subject{Name: name, Unapplied: f.unapplied[name]})
	}
	return subjects
}
