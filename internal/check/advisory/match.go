package advisory

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// Status sums up a match.
type Status string

// The statuses.
const (
	// Clear means that rows exist for the software and none covers its version.
	Clear Status = "clear"
	// Affected means that at least one row covers the version.
	Affected Status = "affected"
	// Unknown means that no row is known to cover the version, but one may.
	Unknown Status = "unknown"
	// NoData means that the table has no rows for the software.
	NoData Status = "no-data"
)

// Match is what a table says about one program.
type Match struct {
	Status Status
	// Why says what could not be decided. It is set whenever Unsure is not empty.
	Why      string
	Affected []Advisory
	Unsure   []Advisory
	// Rows counts the rows that the program was compared with.
	Rows int
}

// Match compares a program's version with the table.
func (t *Table) Match(s controls.Software) Match {
	b := newBuild(s)
	var findings []finding
	settled := map[string]bool{}
	for _, r := range t.rows {
		if r.software != s.Name {
			continue
		}
		f, applies := b.judge(r)
		if !applies {
			continue
		}
		findings = append(findings, f)
		if f.byPackage {
			for _, name := range slices.Concat(r.names(), r.includes) {
				settled[name] = true
				// A distribution's notice may name a CVE only through its own record of it.
				settled[strings.TrimPrefix(strings.TrimPrefix(name, "UBUNTU-"), "DEBIAN-")] = true
			}
		}
	}

	m := Match{Rows: len(findings)}
	reported := map[string]bool{}
	for _, f := range findings {
		if f.status == Affected && f.firstIn(reported) {
			m.Affected = append(m.Affected, f.advisory())
		}
	}
	for _, f := range findings {
		if f.status == Unknown && !f.namedIn(settled) && f.firstIn(reported) {
			m.Unsure = append(m.Unsure, f.advisory())
			if m.Why == "" {
				m.Why = f.why
			}
		}
	}
	switch {
	case len(m.Affected) > 0:
		m.Status = Affected
	case len(m.Unsure) > 0:
		m.Status = Unknown
	case m.Rows > 0:
		m.Status = Clear
	default:
		m.Status = NoData
	}
	return m
}

// finding is what one row says about one build.
type finding struct {
	row     row
	status  Status
	fixedIn string
	why     string
	// byPackage is set where the distribution's own data decided.
	byPackage bool
}

func (f finding) advisory() Advisory {
	return Advisory{ID: f.row.id, Summary: f.row.summary, Source: f.row.source, FixedIn: f.fixedIn}
}

func (f finding) namedIn(set map[string]bool) bool {
	return slices.ContainsFunc(f.row.names(), func(name string) bool { return set[name] })
}

// firstIn adds the flaw's names to set, and reports whether all were new.
func (f finding) firstIn(set map[string]bool) bool {
	known := f.namedIn(set)
	for _, name := range f.row.names() {
		set[name] = true
	}
	return !known
}

// build is a program with its versions parsed. Either version may be zero.
type build struct {
	controls.Software
	distribution       controls.Distribution
	upstream, packaged version
	// patched means that the build may carry fixes that its upstream version does not show.
	patched bool
}

func newBuild(s controls.Software) build {
	b := build{Software: s}
	text := s.Version
	if s.Distribution != nil {
		b.distribution = *s.Distribution
		b.packaged, _ = parsePackage(b.distribution.Version)
		// Debian's kernel 6.1.0-18 is upstream's 6.1.76, which only the package's version tells.
		if name, _ := splitEcosystem(b.distribution.Ecosystem); s.Name == "linux" && name == "Debian" && !b.packaged.isZero() {
			text = b.packaged.upstream
		}
	}
	v, suffix, _ := parseBuild(s.Name, text)
	if strings.Contains(text, ".") {
		b.upstream = v
	}
	b.patched = s.Distribution != nil || suffix != ""
	return b
}

// judge applies one row. It reports false for a row about other packages of the build's distribution.
func (b build) judge(r row) (finding, bool) {
	upstream := b.judgeUpstream(r)
	if r.builtin && upstream.status == Clear {
		return upstream, true
	}
	own := b.ownPackage(r.packages)
	if f, decided := b.judgePackage(r, own); decided {
		return f, true
	}
	if i := slices.IndexFunc(own, func(c claim) bool { return c.unreadable != "" }); i >= 0 {
		return finding{row: r, status: Unknown, why: r.id + " " + own[i].unreadable}, true
	}
	if len(r.upstream) > 0 {
		return upstream, true
	}
	name, release := splitEcosystem(b.distribution.Ecosystem)
	if len(own) == 0 && release != "" && b.distribution.Package != "" && slices.ContainsFunc(r.packages, func(c claim) bool {
		other, _ := splitEcosystem(c.ecosystem)
		return other == name
	}) {
		return finding{}, false
	}
	why := fmt.Sprintf("%s gives versions only for ecosystems such as %q, which this build is not known to belong to", r.id, r.packages[0].ecosystem)
	return finding{row: r, status: Unknown, why: why}, true
}

// ownPackage returns the claims about the very package that the build came from.
func (b build) ownPackage(claims []claim) []claim {
	name, release := splitEcosystem(b.distribution.Ecosystem)
	var own []claim
	for _, c := range claims {
		if c.newest != "" && compareParts(b.packaged.upstream, c.newest) > 0 {
			continue
		}
		if n, r := splitEcosystem(c.ecosystem); n == name && (r == "" || r == release) && c.name == b.distribution.Package {
			own = append(own, c)
		}
	}
	return own
}

func (b build) judgePackage(r row, own []claim) (f finding, decided bool) {
	if len(own) == 0 || b.packaged.isZero() {
		return finding{}, false
	}
	decided = true
	for _, c := range own {
		if fixedIn, covered := c.covers(b.packaged); covered {
			return finding{row: r, status: Affected, fixedIn: fixedIn, byPackage: true}, true
		}
		decided = decided && !c.partial && c.unreadable == "" && !c.commits
	}
	return finding{row: r, status: Clear, byPackage: true}, decided
}

func (b build) judgeUpstream(r row) finding {
	if b.upstream.isZero() {
		why := fmt.Sprintf("%q is not a version of %s that can be compared", b.Version, b.Name)
		if b.Version == "" {
			why = b.Name + " did not tell its version"
		}
		return finding{row: r, status: Unknown, why: why}
	}
	major := b.upstream.major()
	hasOwnModule := slices.ContainsFunc(r.upstream, func(c claim) bool { return c.major == major })
	hasRanges := slices.ContainsFunc(r.upstream, func(c claim) bool { return len(c.spans) > 0 })
	f := finding{row: r, status: Clear}
	for _, c := range r.upstream {
		otherModule := c.major != 0 && c.major != major
		if otherModule && hasOwnModule {
			continue
		}
		fixedIn, covered := c.covers(b.upstream)
		switch {
		case covered && b.patched:
			why := fmt.Sprintf("%s %s is a vendor's build, which may carry fixes that its version does not show", b.Name, b.Version)
			return finding{row: r, status: Unknown, fixedIn: fixedIn, why: why}
		case covered && otherModule && fixedIn == "":
			f.status, f.why = Unknown, fmt.Sprintf("%s names no fix and is about another major version of %s", r.id, b.Name)
		case covered:
			return finding{row: r, status: Affected, fixedIn: fixedIn}
		case c.unreadable != "":
			f.status, f.why = Unknown, r.id+" "+c.unreadable
		case c.commits && !hasRanges:
			f.status, f.why = Unknown, r.id+" gives its range as commits, not as versions"
		}
	}
	return f
}

// splitEcosystem splits "Ubuntu:Pro:22.04:LTS" into "Ubuntu" and "22.04".
func splitEcosystem(ecosystem string) (name, release string) {
	name, release, _ = strings.Cut(ecosystem, ":")
	return name, strings.TrimSuffix(strings.TrimPrefix(release, "Pro:"), ":LTS")
}
