package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// Drills are the records of drills that a run was given.
type Drills struct {
	List []Drill
	// Model is the run's threat model as a record shows it, which is all that a drill's can be compared with.
	Model threatmodel.Model
}

// Drill is one record whose Drill is not nil.
type Drill struct {
	*record.Record
	// SHA256 is of its file.
	SHA256 string
	// Problems keep it from counting.
	Problems []string
}

const drillNote = "the drill of "

// note names a drill in a result.
func (d Drill) note(remark string) string {
	return fmt.Sprintf("%s%s, SHA-256 %s: %s", drillNote, d.when(), d.SHA256, remark)
}

func (d Drill) when() string { return d.Date.UTC().Format("2006-01-02 15:04:05 UTC") }

// NamesDrill reports whether a result says on which drill it rests.
func NamesDrill(result record.Result) bool {
	return slices.ContainsFunc(result.Notes, func(note string) bool { return strings.HasPrefix(note, drillNote) })
}

// last returns the latest of the drills that are about a thing and count for it, and a note on each that is about it.
// differs says why a drill is of another set-up. Of drills made in the same second, one that failed is the last.
func (d Drills) last(thing string, isAbout, failed func(Drill) bool, differs func(Drill) string) (last *Drill, notes []string) {
	var counting []Drill
	for _, drill := range d.List {
		if !isAbout(drill) {
			continue
		}
		if why := append(slices.Clone(drill.Problems), differs(drill))[0]; why != "" {
			notes = append(notes, drill.note("it does not count for "+thing+", as "+why))
			continue
		}
		counting = append(counting, drill)
		if isLast := last == nil || drill.Date.After(last.Date) || drill.Date.Equal(last.Date) && failed(drill); isLast {
			last = &drill
		}
	}
	for _, drill := range counting {
		remark := "a later one replaces it for "
		if drill.SHA256 == last.SHA256 {
			remark = "it is the last for "
		}
		notes = append(notes, drill.note(remark+thing))
	}
	return last, notes
}
