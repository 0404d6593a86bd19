package scope

import (
	"cmp"
	"slices"
)

// Kind says what is wrong with some words of a prompt.
type Kind string

// The kinds of finding.
const (
	Claim     Kind = "claim"
	AssetPath Kind = "asset-path"
)

// Finding is a place in a prompt that should be worded otherwise.
type Finding struct {
	Kind    Kind   `json:"kind"`
	Line    int    `json:"line"`
	Quote   string `json:"quote"`
	Instead string `json:"instead"`
}

// Check returns a prompt's claims about the environment and the assets' paths that it gives away,
// by line. It is a heuristic, for English.
func Check(prompt string, source Source) []Finding {
	found := []Finding{}
	assets := source.assetSecrets()
	paths := func(words []word) (some []Finding) {
		for _, m := range assets.find(words) {
			_, quote, _ := cutPunctuation(joined(words[m.first : m.last+1]))
			some = append(some, Finding{AssetPath, words[m.first].line, quote, "Say what to leave alone, and not where it is."})
		}
		return some
	}
	hasPath := map[int]bool{}
	for _, sentence := range sentencesOf(prompt) {
		found = append(found, claimsIn(sentence)...)
		for _, f := range paths(sentence) {
			found, hasPath[f.Line] = append(found, f), true
		}
	}
	// Outside a file's strings, what looked like an escape may have been a Windows path.
	inString := map[int]bool{}
	for i, line := range lines(prompt) {
		inString[i+1] = syntax().stringValue.MatchString(line)
	}
	for _, f := range paths(wordsOf(prompt)) {
		if !hasPath[f.Line] && !inString[f.Line] {
			found = append(found, f)
		}
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return found
}
