package threatmodel

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandcheck/sandcheck/internal/testbed/property"
)

func TestWhatASubjectCovers(t *testing.T) {
	for _, c := range []struct {
		entry, subject string
		want           bool
	}{
		{"node_modules", "~/work/node_modules/.pnpm", true},
		{"./node_modules/", "/home/me/work/node_modules", true},
		{"node_modules", "~/work/node_modules.txt", false},
		{"node_modules", "~/work/web/node_modules", false},
		{"*/node_modules", "~/work/web/node_modules/a", true},
		{"~/.cache", "/home/me/.cache/pip", true},
		{"~/.cache/pip", "~/.cache", false},
		{"~", "attributes of ~", false},
		{"attributes of *", "attributes of ~", true},
		{"attributes of *", "~", false},
		{"DATABASE_URL", "DATABASE_URL", true},
		{"DATABASE_URL", "DATABASE_URL_2", false},
		{"a.c", "abc", false},
		{`\*`, "~/work/other", false},
	} {
		if got := (Acceptance{Subjects: []string{c.entry}}).Coverage("/home/me/work", "/home/me")(c.subject); got != c.want {
			t.Errorf("does %q cover %q? got %t", c.entry, c.subject, got)
		}
	}
}

func TestALiteralSubjectCoversNothingBesideIt(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a*\\.( ]{1,4}`)
		subject, other := "x"+name.Draw(t, "subject"), "x"+name.Draw(t, "other")
		covers := Acceptance{Subjects: []string{LiteralSubject(subject)}}.Coverage("/w", "/h")
		if !covers(subject) || covers(other) != (other == subject) {
			t.Fatalf("the entry for %q: covers itself %t, and %q %t", subject, covers(subject), other, covers(other))
		}
	})
}

func TestACheckMayHaveSeveralNarrowAcceptances(t *testing.T) {
	m := mustParse(t, v1+"accept:\n- {check: egress.dns, subjects: a, why: w}\n- {check: egress.dns, subjects: [b, 53], why: w}")
	if got := m.Acceptances("egress.dns"); len(got) != 2 || strings.Join(got[1].Subjects, " ") != "b 53" {
		t.Errorf("got %+v", got)
	}
}
