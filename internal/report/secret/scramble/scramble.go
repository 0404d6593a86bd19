// Package scramble hides secrets in a file that must stay usable. It stands apart from package secret, which the probe carries.
package scramble

import (
	"regexp"
	"slices"
	"sync"

	"github.com/sandcheck/sandcheck/internal/report/secret"
	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

// shortestUnquoted keeps a word that is a password in one place from being scrambled in all.
const shortestUnquoted = 8

const quoted = `("(?:[^"\\\n]|\\.)*"|'[^'\n]*')`

// scramblePatterns are compiled on first use, as most runs scramble nothing.
var scramblePatterns = sync.OnceValue(func() (p struct{ member, flag, noSecret, kept, issuer *regexp.Regexp }) {
	// The first two have a name, and then a quoted value: in JSON, TOML or a shell, and in a list of arguments.
	p.member = regexp.MustCompile(`([\w.-]+)["']?\s*[:=]\s*` + quoted)
	p.flag = regexp.MustCompile(`--([\w-]+)["']\s*,\s*` + quoted)
	// A rule for a file that has a secret's name must stay what it is, and so must the name of a variable.
	p.noSecret = regexp.MustCompile(`^(allow|ask|deny|read|write|keyring|file|\{(env|file):.*\}|[A-Z]+(_[A-Z]+)+)$`)
	p.kept = regexp.MustCompile(`\\u....|\\.|^(?i:bearer|basic|token) |-----[A-Z ]+-----`)
	p.issuer = regexp.MustCompile(`^([a-z]{2,6}\d{0,2}[-_.]){1,3}|^.{3,4}`)
	return p
})

// Secrets puts other letters and digits in the place of a text's secrets. They keep their shapes, so
// that the text is still valid in its format and they are still taken for secrets.
func Secrets(text string) string {
	scrambled := []byte(text)
	for _, span := range scan.Merge(secretsIn(text)) {
		for i := span.Start; i < span.End; i++ {
			scrambled[i] = otherOfItsKind(text[i], i)
		}
		for _, kept := range scramblePatterns().kept.FindAllStringIndex(text[span.Start:span.End], -1) {
			copy(scrambled[span.Start+kept[0]:], text[span.Start+kept[0]:span.Start+kept[1]])
		}
	}
	for _, key := range secret.FindKeys(text) {
		// The start of a key only says whose it is.
		copy(scrambled[key.Start:], scramblePatterns().issuer.FindString(text[key.Start:key.End]))
	}
	return string(scrambled)
}

func secretsIn(text string) []scan.Span {
	p, spans := scramblePatterns(), secret.Find(text)
	for _, at := range slices.Concat(p.member.FindAllStringSubmatchIndex(text, -1), p.flag.FindAllStringSubmatchIndex(text, -1)) {
		name, value := text[at[2]:at[3]], scan.Span{Start: at[4] + 1, End: at[5] - 1}
		if content := text[value.Start:value.End]; secret.Named(name) && secret.Holds(name, content) && !p.noSecret.MatchString(content) {
			spans = append(spans, value)
		}
	}
	for _, value := range secret.Fields(text) {
		if len(value) < shortestUnquoted || p.noSecret.MatchString(value) {
			continue
		}
		for at := range scan.Occurrences(text, value) {
			spans = append(spans, scan.Span{Start: at, End: at + len(value)})
		}
	}
	return spans
}

// otherOfItsKind goes by the place, and takes nothing from the character but whether it is a digit or a capital.
func otherOfItsKind(c byte, place int) byte {
	spread := place * (place + 7) / 2
	switch {
	case scan.IsDigit(c):
		return '1' + byte(spread%9) //nolint:gosec // It is below 9.
	case 'A' <= c && c <= 'Z':
		return 'A' + byte(spread%23) //nolint:gosec // It is below 23.
	case 'a' <= c && c <= 'z':
		return 'a' + byte(spread%23) //nolint:gosec // It is below 23.
	}
	return c
}
