package threatmodel

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Acceptance is a failure, or an untried opening, that the user has decided to live with.
type Acceptance struct {
	Check string `json:"check" redact:"-"`
	// Subjects narrow it to some of the check's findings. Without any it covers the whole check.
	Subjects []string `json:"subjects,omitempty"`
	Why      string   `json:"why"`
	// Until is the last day, in UTC, on which the finding is accepted, as YYYY-MM-DD. Empty means no end.
	Until string `json:"until,omitempty"`
}

// Acceptances returns those of a check, whether or not they have expired.
func (m *Model) Acceptances(check string) []Acceptance {
	return slices.DeleteFunc(slices.Clone(m.Accept), func(a Acceptance) bool { return a.Check != check })
}

// Expired reports whether the last day is over. A date that cannot be read has expired.
func (a Acceptance) Expired(now time.Time) bool {
	if a.Until == "" {
		return false
	}
	lastDay, err := time.Parse(time.DateOnly, a.Until)
	return err != nil || !now.Before(lastDay.AddDate(0, 0, 1))
}

// Coverage returns the test of whether the acceptance covers a finding's subject. An entry covers the
// subject that it spells, where "*" stands for any text. As a path it also covers what lies below it.
func (a Acceptance) Coverage(workspace, home string) func(subject string) bool {
	if len(a.Subjects) == 0 {
		return func(string) bool { return true }
	}
	var asText, asPath []string
	for _, entry := range a.Subjects {
		located := entry
		if inHome(entry) {
			located = path.Join(LiteralSubject(home), entry[1:])
		} else if !path.IsAbs(entry) {
			located = path.Join(LiteralSubject(workspace), entry)
		}
		asText, asPath = append(asText, expression(entry)), append(asPath, expression(strings.TrimSuffix(path.Clean(located), "/")))
	}
	// Only an expression past the package's size limit fails, and then nothing is accepted.
	text, textErr := regexp.Compile(`(?s)^(?:` + strings.Join(asText, "|") + `)$`)
	below, pathErr := regexp.Compile(`(?s)^(?:` + strings.Join(asPath, "|") + `)(?:/|$)`)
	return func(subject string) bool {
		file := subject
		if inHome(subject) {
			file = path.Join(home, subject[1:])
		}
		return textErr == nil && pathErr == nil && (text.MatchString(subject) || path.IsAbs(file) && below.MatchString(file))
	}
}

// LiteralSubject returns the entry of `subjects` that covers a subject and nothing beside it.
func LiteralSubject(subject string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`).Replace(subject)
}

func expression(entry string) string {
	var built strings.Builder
	escaped := false
	for _, c := range entry {
		switch {
		case c == '\\' && !escaped:
			escaped = true
			continue
		case c == '*' && !escaped:
			built.WriteString(".*")
		default:
			built.WriteString(regexp.QuoteMeta(string(c)))
		}
		escaped = false
	}
	return built.String()
}

func (r *reader) acceptance(v value) {
	var a Acceptance
	v.mapping(keys{
		"check":    func(v value) { a.Check = r.check(v) },
		"subjects": func(v value) { v.each(func(v value) { a.Subjects = append(a.Subjects, v.subject()) }) },
		"why":      func(v value) { a.Why = v.requiredText() },
		"until":    func(v value) { a.Until = v.date() },
	})
	v.need("check", "isolation.resource-limits")
	v.need("why", "set by the batch system")
	switch {
	case len(a.Subjects) > 0:
	case v.get("subjects") != nil:
		// Taken as left out, it would accept more than was meant. A bare ~ is YAML's word for nothing.
		v.field("subjects").fail("subjects is empty", `name what is accepted, with "~" in quotes; or remove the key to accept the whole check`)
	default:
		r.unique(v.field("check"), mention{"the accepted check", a.Check})
	}
	r.model.Accept = append(r.model.Accept, a)
}

func (v value) subject() string {
	text := v.requiredText()
	if strings.HasPrefix(text, "$HOME") || strings.HasPrefix(text, "${HOME}") {
		v.fail(quote(text)+": variables are not expanded", "write ~ for the home folder")
	}
	return text
}
