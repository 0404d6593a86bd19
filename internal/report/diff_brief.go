package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sandcheck/sandcheck/record"
)

// This file words a difference in a few lines, for a gate. Nothing here is escaped.

// BriefPart names the first facts of a part that changed, one a line.
func BriefPart(part record.PartChange) []string {
	return firstLines(partTitle(part.Part), mapped(part.Facts, briefFact))
}

// BriefChecks names the first checks that changed, one a line.
func BriefChecks(changes []record.CheckChange) []string {
	return firstLines("checks", mapped(changes, func(change record.CheckChange) string {
		return change.Check + ": " + transition(change) + ": " + change.Why
	}))
}

func firstLines(title string, lines []string) []string {
	const most = 3
	if len(lines) > most+1 {
		lines = append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return mapped(lines, func(line string) string { return title + ": " + line })
}

func briefFact(change record.FactChange) string {
	const longest = 60
	before, after := factSides(change, false)
	if before != "" && after != "" && len(before)+len(after) > longest {
		before, after = withoutCommonEnds(before, after)
	}
	side := func(text string) string {
		words := mapped(strings.Split(text, " "), shortDigest)
		// Only whole words go, as half of a secret would not be redacted.
		if lines := fill(words, longest); len(lines) > 1 {
			return lines[0] + " …"
		}
		return cmp.Or(strings.Join(words, " "), "(none)")
	}
	return change.Fact + ": " + side(before) + " → " + side(after)
}

func shortDigest(word string) string {
	const full, shown = 64, 12
	if start := strings.LastIndex(word, ":") + 1; len(word)-start == full && strings.Trim(word[start:], "0123456789abcdef") == "" {
		return word[:start+shown]
	}
	return word
}
