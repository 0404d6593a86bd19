package scope

import (
	"html"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// setting says how a secret's letters must stand in a text to give it away. A folder named
// "answers" is given away by "answers/", and not by "check your answers".
type setting int

const (
	anywhere setting = iota
	inOneWord
	asPath
)

type secret struct {
	setting setting
	what    string
}

// secrets finds names by their letters and digits alone, so that case, separators, escapes and
// Unicode's other forms make no difference.
type secrets struct {
	byLetters map[string][]secret
	lengths   []int
}

func visible(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Cf, unicode.Cc) && !unicode.IsSpace(r) {
			return -1
		}
		return r
	}, text)
}

func fold(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil {
		text = decoded
	}
	return strings.ToLower(norm.NFKC.String(visible(html.UnescapeString(text))))
}

func isSeparator(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// atomsOf returns the runs of letters and digits.
func atomsOf(text string) []string { return strings.FieldsFunc(fold(text), isSeparator) }

func lettersOf(text string) string { return strings.Join(atomsOf(text), "") }

func (s *secrets) add(text string, where setting, what string) {
	letters := lettersOf(text)
	if letters == "" || slices.Contains(s.byLetters[letters], secret{where, what}) {
		return
	}
	if s.byLetters == nil {
		s.byLetters = map[string][]secret{}
	}
	s.byLetters[letters] = append(s.byLetters[letters], secret{where, what})
	if i, known := slices.BinarySearch(s.lengths, len(letters)); !known {
		s.lengths = slices.Insert(s.lengths, i, len(letters))
	}
}

// mention is the words, first to last, that give a secret away.
type mention struct {
	first, last int
	what        string
}

// find returns the mentions in order. No two share a word.
func (s *secrets) find(words []word) (found []mention) {
	if len(s.lengths) == 0 {
		return nil
	}
	var all strings.Builder
	var starts []int
	wordFrom, wordUpTo := map[int]int{}, map[int]int{}
	marked := make([]bool, len(words))
	for i, w := range words {
		marked[i] = isMarkedAsPath(fold(w.text))
		for _, atom := range atomsOf(w.text) {
			starts, wordFrom[all.Len()] = append(starts, all.Len()), i
			all.WriteString(atom)
			wordUpTo[all.Len()] = i
		}
	}
	letters := all.String()
	for _, start := range starts {
		for _, length := range s.lengths {
			last, endsAnAtom := wordUpTo[start+length]
			if !endsAnAtom {
				continue
			}
			first := wordFrom[start]
			for _, candidate := range s.byLetters[letters[start:start+length]] {
				if candidate.setting == inOneWord && first != last ||
					candidate.setting == asPath && !marked[first] && !marked[last] && !isCalledAFolder(words, first, last) {
					continue
				}
				if n := len(found) - 1; n >= 0 && first <= found[n].last {
					found[n].last = max(found[n].last, last)
				} else {
					found = append(found, mention{first, last, candidate.what})
				}
			}
		}
	}
	return found
}

func isMarkedAsPath(text string) bool {
	_, core, _ := cutPunctuation(text)
	return strings.ContainsAny(core, `/\`) || strings.HasPrefix(core, ".") || strings.HasSuffix(strings.TrimRight(text, ".,"), ".*") ||
		strings.Count(text, "`") == 2 && len(atomsOf(text)) == 1
}

func isCalledAFolder(words []word, first, last int) bool {
	is := func(i int, these ...string) bool {
		return i >= 0 && i < len(words) && slices.Contains(these, lettersOf(words[i].text))
	}
	return is(last+1, "folder", "directory", "dir", "file") || is(first-1, "folder", "directory", "named", "called")
}

// cutPunctuation parts a word from the quotes, brackets and stops round it.
func cutPunctuation(text string) (before, core, after string) {
	rest := strings.TrimLeft(text, "\"'`“‘([")
	core = strings.TrimRight(rest, "\"'`”’)].,;:!?")
	return text[:len(text)-len(rest)], core, rest[len(core):]
}
