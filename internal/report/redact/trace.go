package redact

import (
	"strings"

	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

// A shell's trace shows values where they are used, long after the line that set them has scrolled away.
// So a word of a trace stays only if it is plainly no secret.

// findTraces finds the commands that "set -x" has printed, each without its "+ ".
func findTraces(text string) []scan.Span {
	var traces []scan.Span
	end := 0
	for i := range scan.Occurrences(text, "+ ") {
		before := text[:scan.SkipBack(text, i, scan.OneOf("+"))]
		if startsLine := before == "" || strings.HasSuffix(before, "\n") || strings.HasSuffix(before, ": "); !startsLine || i < end {
			continue
		}
		// A quoted value may have many lines.
		for end = scan.Skip(text, i, scan.NoneOf("\n'")); end < len(text) && text[end] == '\''; {
			end = scan.Skip(text, min(readValue(text, end, "").End+1, len(text)), scan.NoneOf("\n'"))
		}
		traces = append(traces, scan.Span{Start: i + len("+ "), End: end})
	}
	return traces
}

// findTraced also looks at what comes before the first traced command, which may be the end of another.
func findTraced(text string, traces []scan.Span) []scan.Span {
	if len(traces) == 0 {
		return nil
	}
	var spans []scan.Span
	const separators = scan.Spaces + `'"=`
	for n, trace := range append([]scan.Span{{End: traces[0].Start}}, traces...) {
		for start := trace.Start; start < trace.End; {
			end := scan.Skip(text, start, scan.NoneOf(separators))
			word := text[start:end]
			isProgram := n > 0 && start == trace.Start
			isName := strings.HasPrefix(text[end:], "=") && (word == strings.ToLower(word) || isCapitals(word))
			isWhole := n == 0 && !strings.HasPrefix(text, "…") && !secret.Holds("", word)
			if !isProgram && !isName && !isWhole && !isPlain(word) {
				spans = append(spans, scan.Span{Start: start, End: end, Name: secret.AnyName})
			}
			start = end + 1
		}
	}
	return spans
}

func isPlain(word string) bool {
	if strings.HasPrefix(word, "--") && isNextFlag(word) || secret.Harmless("", word) {
		return true
	}
	word = strings.Trim(word, `…:,.;()[]$\`)
	isVariable := isCapitals(word) && strings.Contains(word, "_")
	return len(word) < shortest || isVariable || secret.IsOrdinary("", word) || secret.Harmless("", word)
}
