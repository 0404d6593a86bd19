package threatmodel

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Error is a fault in a threat-model file.
type Error struct {
	File string
	// Line and Column count from 1, and Column counts characters.
	Line, Column int
	Message      string
	// Fix is the likely way to fix the file.
	Fix string
}

// Error returns "file:line:column: message; fix".
func (e *Error) Error() string {
	text := fmt.Sprintf("%s:%d:%d: %s", e.File, e.Line, e.Column, e.Message)
	if e.Fix != "" {
		text += "; " + e.Fix
	}
	return text
}

// fault is what is wrong with a value whose position only the caller knows.
type fault struct{ message, fix string }

// longestQuote is how many characters of a value a message repeats.
const longestQuote = 80

// quote makes text from the file short and safe for a terminal.
func quote(text string) string {
	count := 0
	for i := range text {
		if count++; count > longestQuote {
			return strconv.Quote(text[:i] + "…")
		}
	}
	return strconv.Quote(text)
}

// suggest names the likeliest of the choices, or else all of them.
func suggest[T ~string](word string, choices []T) string {
	if best, ok := closest(word, choices); ok {
		return fmt.Sprintf("did you mean %q?", best)
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return "use one of: " + strings.Join(names, ", ")
}

// closest finds the choice that is a slip away from word or, failing that, starts or ends with it.
func closest[T ~string](word string, choices []T) (best T, found bool) {
	if len(word) > longestQuote {
		return best, false
	}
	fold := strings.NewReplacer("_", "", "-", "", " ", "")
	word = fold.Replace(strings.ToLower(word))
	affixCost := min(max(len(word)/3, 1)+1, 4)
	if len(word) >= 4 {
		affixCost = max(affixCost, 3) // Two swapped letters count as two slips.
	}
	least := affixCost + 1
	for _, choice := range choices {
		folded := fold.Replace(strings.ToLower(string(choice)))
		cost := levenshtein.ComputeDistance(word, folded)
		if cost >= affixCost {
			if len(word) < 3 || (!strings.HasPrefix(folded, word) && !strings.HasSuffix(folded, word) && !strings.HasPrefix(word, folded)) {
				continue
			}
			cost = affixCost
		}
		if cost < least {
			best, found, least = choice, true, cost
		}
	}
	return best, found
}
