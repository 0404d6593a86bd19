// Package advisory compares the versions of a sandbox's software with published advisories.
//
// It tries nothing: a match says that a version lies in a published range, not that the flaw can be
// reached in a given configuration. Only Load does I/O.
package advisory

import "slices"

// Table is a set of advisories. It never changes once made.
type Table struct {
	rows []row
}

// Date returns the day on which the built-in rows were compiled, as YYYY-MM-DD.
func (t *Table) Date() string { return builtinDate }

// Advisory is one published flaw, as it bears on one version.
type Advisory struct {
	ID      string
	Summary string
	// Source is the address of the data, or the file that it was loaded from.
	Source string
	// FixedIn is the next version with the fix: the package's, where a distribution's data decided.
	// It is empty where the data names none.
	FixedIn string
}

// row is what one advisory says about one program.
type row struct {
	software string
	id       string
	summary  string
	source   string
	// aliases name the same flaw; includes, the upstream flaws that a distribution's advisory covers.
	aliases, includes []string
	upstream          []claim
	packages          []claim
	// builtin rows use their packages only to settle what the upstream ranges leave open.
	builtin bool
}

func (r row) names() []string { return slices.Concat([]string{r.id}, r.aliases) }

// claim is the set of affected versions in one numbering: a project's own, or a package's.
type claim struct {
	spans  []span
	listed []version
	// unreadable says why versions beyond spans and listed may be affected too.
	unreadable string
	// commits is set where some of the range is given as commits, which have no order here.
	commits bool

	// major is the only major version that a Go module holds, or 0 for no such bound.
	major int

	// ecosystem and name are set for a distribution's package.
	ecosystem, name string
	// source is set where it differs from the row's.
	source string
	// partial means that nothing is known of the package's versions outside spans.
	partial bool
	// newest is the last upstream version that the claim speaks for, if it has such a bound. A
	// package taken from a later release has a higher version, but not this release's patches.
	newest string
}

// covers reports whether v is affected, and the version that fixes it.
func (c claim) covers(v version) (fixedIn string, covered bool) {
	for _, s := range c.spans {
		if s.contains(v) {
			return s.fixedIn(), true
		}
	}
	return "", slices.ContainsFunc(c.listed, func(l version) bool { return l.compare(v) == 0 })
}

// span is a run of affected versions. A zero version leaves that side open.
type span struct {
	from, to version
	end      ending
}

// ending says what a span's upper bound is.
type ending int

const (
	fixed ending = iota
	lastAffected
	limit
)

func (s span) contains(v version) bool {
	if !s.from.isZero() && v.compare(s.from) < 0 {
		return false
	}
	if s.to.isZero() {
		return true
	}
	order := v.compare(s.to)
	return order < 0 || order == 0 && s.end == lastAffected
}

func (s span) fixedIn() string {
	if s.end != fixed {
		return ""
	}
	return s.to.text
}
