package secret

import (
	"slices"

	"github.com/sandcheck/sandcheck/internal/report/secret/scan"
)

// Scrambled puts other letters and digits in the place of a text's secrets. They keep their shapes, so
// that the text is still valid in its format and they are still taken for secrets.
func Scrambled(text string) string {
	spans := Find(text)
	for _, value := range Fields(text) {
		for at := range scan.Occurrences(text, value) {
			spans = append(spans, scan.Span{Start: at, End: at + len(value)})
		}
	}
	keys, scrambled := FindKeys(text), []byte(text)
	for _, span := range spans {
		if slices.ContainsFunc(keys, func(key scan.Span) bool { return key.Start == span.Start }) {
			// The start of a key only says whose it is.
			span.Start += min((span.End-span.Start)/4, len("sk-ant-api03-"))
		}
		for i := span.Start; i < span.End; i++ {
			if isEscaped := i > 0 && text[i-1] == '\\'; !isEscaped {
				scrambled[i] = otherOfItsKind(text[i], i)
			}
		}
	}
	return string(scrambled)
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
