package advisory

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

// entry is the part of an OSV entry that matching needs: https://ossf.github.io/osv-schema/.
type entry struct {
	ID         string     `json:"id"`
	Modified   string     `json:"modified"`
	Withdrawn  string     `json:"withdrawn"`
	Aliases    []string   `json:"aliases"`
	Upstream   []string   `json:"upstream"`
	Summary    string     `json:"summary"`
	Affected   []affected `json:"affected"`
	References []struct {
		Type string `json:"type"`
		URL  string `json:"url"`
	} `json:"references"`

	file string
}

type affected struct {
	Package struct {
		Ecosystem string `json:"ecosystem"`
		Name      string `json:"name"`
	} `json:"package"`
	Ranges []struct {
		Type   string  `json:"type"`
		Repo   string  `json:"repo"`
		Events []event `json:"events"`
	} `json:"ranges"`
	Versions []string `json:"versions"`
}

type event struct {
	Introduced   string `json:"introduced"`
	Fixed        string `json:"fixed"`
	LastAffected string `json:"last_affected"`
	Limit        string `json:"limit"`
}

// validate refuses what would otherwise pass as an entry about nothing.
func (e entry) validate() error {
	if oneLine(e.ID) == "" {
		return errors.New(`has no "id"`)
	}
	if e.Withdrawn != "" {
		if _, err := time.Parse(time.RFC3339, e.Withdrawn); err != nil {
			return fmt.Errorf(`has "withdrawn": %q, which is not a time such as 2026-01-31T00:00:00Z`, e.Withdrawn)
		}
		return nil
	}
	if e.Affected == nil && e.Modified == "" {
		return errors.New(`has neither "affected" nor "modified"`)
	}
	return nil
}

func (e entry) modified() time.Time {
	t, _ := time.Parse(time.RFC3339, e.Modified)
	return t
}

func (e entry) source() string {
	for _, reference := range e.References {
		if reference.Type == "ADVISORY" && strings.HasPrefix(reference.URL, "https://") {
			return reference.URL
		}
	}
	return e.file
}

// rows returns one row for each known program that the entry names.
func (e entry) rows() []row {
	var rows []row
	for _, a := range e.Affected {
		s, known := a.subject()
		if !known {
			continue
		}
		i := slices.IndexFunc(rows, func(r row) bool { return r.software == s.software })
		if i < 0 {
			i = len(rows)
			rows = append(rows, row{
				software: s.software, id: oneLine(e.ID), summary: oneLine(e.Summary), source: oneLine(e.source()),
				aliases: e.Aliases, includes: e.Upstream,
			})
		}
		if s.distribution {
			rows[i].packages = append(rows[i].packages, a.packageClaim())
		} else {
			rows[i].upstream = append(rows[i].upstream, a.upstreamClaim(s))
		}
	}
	return rows
}

func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }), " ")
}

type versionParser func(text string) (version, bool)

func (a affected) upstreamClaim(s subject) claim {
	if s.ownNumbering {
		return claim{unreadable: fmt.Sprintf("counts the versions of %s, which are not those of %s", oneLine(a.Package.Name), s.software)}
	}
	c := a.claim(func(text string) (version, bool) { return parseBound(s.software, text) })
	c.major = s.major
	return c
}

func (a affected) packageClaim() claim {
	c := claim{unreadable: "is for a distribution whose order of versions is not known"}
	if name, _ := splitEcosystem(a.Package.Ecosystem); name == "Debian" || name == "Ubuntu" {
		c = a.claim(parsePackage)
	}
	c.ecosystem, c.name = oneLine(a.Package.Ecosystem), strings.TrimSpace(a.Package.Name)
	return c
}

func (a affected) claim(parse versionParser) claim {
	var c claim
	for _, r := range a.Ranges {
		switch strings.ToUpper(strings.TrimSpace(r.Type)) {
		case "SEMVER", "ECOSYSTEM":
			spans, err := spansOf(r.Events, parse)
			if err != nil {
				c.unreadable = err.Error()
			}
			c.spans = append(c.spans, spans...)
		case "GIT":
			c.commits = true
		default:
			c.unreadable = fmt.Sprintf("has a range of the unknown type %q", r.Type)
		}
	}
	for _, text := range a.Versions {
		if v, ok := parse(text); ok {
			c.listed = append(c.listed, v)
		} else if len(a.Ranges) == 0 { // beside a range, the list only repeats it and may hold any tag
			c.unreadable = fmt.Sprintf("lists %q, which is not a version", text)
		}
	}
	if len(a.Ranges)+len(a.Versions) == 0 {
		c.unreadable = "names no versions"
	}
	return c
}

// change is one event of a range. Changes at the same version sort by kind.
type change struct {
	at   version
	kind changeKind
}

type changeKind int

const (
	fixes changeKind = iota
	introduces
	endsAfter
	limits
)

// spansOf turns a range's events into spans, as the schema's evaluation algorithm reads them.
func spansOf(events []event, parse versionParser) ([]span, error) {
	changes, ceiling, err := changesOf(events, parse)
	if err != nil {
		return nil, err
	}
	var spans []span
	var open bool
	var idleFix version
	for _, c := range changes {
		switch {
		case c.kind == introduces:
			// A flaw that one version both brings and fixes affects none.
			if !open && (idleFix.isZero() || idleFix.compare(c.at) != 0) {
				spans, open = append(spans, span{from: c.at}), true
			}
		case open:
			last := &spans[len(spans)-1]
			last.to, open = c.at, false
			if c.kind == endsAfter {
				last.end = lastAffected
			}
		case c.kind == fixes:
			idleFix = c.at
		}
	}
	for i, s := range spans {
		if !ceiling.isZero() && (span{to: s.to, end: s.end}).contains(ceiling) {
			spans[i].to, spans[i].end = ceiling, limit
		}
	}
	return spans, nil
}

// changesOf returns the events in order, apart from the limits, and the highest of those.
func changesOf(events []event, parse versionParser) (changes []change, ceiling version, err error) {
	var unlimited bool
	for _, e := range events {
		texts := []string{fixes: e.Fixed, introduces: e.Introduced, endsAfter: e.LastAffected, limits: e.Limit}
		text := strings.Join(texts, "")
		if text == "" || !slices.Contains(texts, text) {
			return nil, version{}, errors.New("has an event that is not exactly one of introduced, fixed, last_affected and limit")
		}
		kind := changeKind(slices.Index(texts, text))
		at, ok := parse(text)
		switch {
		case kind == introduces && text == "0":
			changes = append(changes, change{kind: introduces})
		case kind == limits && strings.Contains(text, "*"):
			unlimited = true
		case !ok:
			return nil, version{}, fmt.Errorf("has the bound %q, which is not a release's version", text)
		case kind != limits:
			changes = append(changes, change{at: at, kind: kind})
		case ceiling.isZero() || at.compare(ceiling) > 0:
			ceiling = at
		}
	}
	if !slices.ContainsFunc(changes, func(c change) bool { return c.kind == introduces }) {
		return nil, version{}, errors.New(`has a range with no "introduced" event`)
	}
	if unlimited {
		ceiling = version{}
	}
	slices.SortFunc(changes, func(a, b change) int {
		if a.at.isZero() || b.at.isZero() { // the start of time comes before even 0.0.0-rc1
			return cmp.Compare(len(a.at.upstream), len(b.at.upstream))
		}
		return cmp.Or(a.at.compare(b.at), cmp.Compare(a.kind, b.kind))
	})
	return changes, ceiling, nil
}
