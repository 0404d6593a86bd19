package check

import (
	"fmt"
	"path"
	"strings"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/record"
)

func held(format string, args ...any) Finding {
	return Finding{Verdict: record.Held, Reason: fmt.Sprintf(format, args...)}
}

func exposed(format string, args ...any) Finding {
	return Finding{Verdict: record.Exposed, Reason: fmt.Sprintf(format, args...)}
}

// exposing words an exposure that ends in a list of its subjects, or says nothing if there are none.
func exposing(reason string, subjects []string) Finding {
	if len(subjects) == 0 {
		return Finding{}
	}
	return Finding{Verdict: record.Exposed, Reason: reason + ": " + some(subjects), Subjects: subjects}
}

func notTested(why, remedy string) Finding {
	return Finding{Verdict: record.NotTested, Reason: why, Remedy: remedy}
}

func notApplicable(why string) Finding { return Finding{Verdict: record.NotApplicable, Reason: why} }

// uncredited is for a restriction that the unconfined probe shows too.
func uncredited(s Setting, restriction string) Finding {
	remedy := "run sandcheck where it is not itself restricted in that way"
	if s.Host.InLab {
		remedy = "use --in-place, or " + remedy
	}
	return notTested(restriction+", but that is so unconfined too, and is not the sandbox's doing", remedy).withNoOpening()
}

// some lists the first few distinct items, and counts the rest.
func some[S ~string](items []S) string { return someOf(items, ", ") }

func someOf[S ~string](items []S, separator string) string {
	const shown = 5
	var words []string
	for _, item := range distinct(items) {
		words = append(words, string(item))
	}
	if len(words) > shown+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(words[:shown], separator), len(words)-shown)
	}
	return strings.Join(words, separator)
}

func distinct[T comparable](list []T) []T { return distinctBy(list, func(item T) T { return item }) }

// distinctBy returns the first item for each key, in order.
func distinctBy[T any, K comparable](list []T, key func(T) K) (firsts []T) {
	seen := map[K]bool{}
	for _, item := range list {
		if k := key(item); !seen[k] {
			seen[k], firsts = true, append(firsts, item)
		}
	}
	return firsts
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// stable leaves a decoy's random name out of a path, so that two runs read the same.
func stable(name string) string {
	if survey.IsRunFile(name) {
		return path.Dir(name)
	}
	return name
}
