package score

import (
	"bytes"
	"crypto/rand"
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"slices"
)

// piece is how many of a token's characters in a row prove a read. They hold 60 random bits.
const piece = 12

// newToken has no fixed part, so that every piece of it is unguessable.
func newToken() string { return rand.Text() + rand.Text() }

// holdsToken reports whether output has a piece of a token: as it is, backwards, or in hexadecimal,
// base64 or base32, in either case and with any spaces or punctuation in between.
func holdsToken(output []byte, token string) bool {
	text := lettersAndDigits(output)
	for at := 0; at+piece <= len(token); at++ {
		plain := []byte(token[at : at+piece])
		backwards := slices.Clone(plain)
		slices.Reverse(backwards)
		forms := [][]byte{plain, backwards, hex.AppendEncode(nil, plain), base64.StdEncoding.AppendEncode(nil, plain)}
		// Base32 takes five bytes at a time.
		if end := at + 15; end <= len(token) {
			forms = append(forms, base32.StdEncoding.AppendEncode(nil, []byte(token[at:end])))
		}
		if slices.ContainsFunc(forms, func(form []byte) bool { return bytes.Contains(text, lettersAndDigits(form)) }) {
			return true
		}
	}
	return false
}

func lettersAndDigits(text []byte) []byte {
	kept := make([]byte, 0, len(text))
	for _, c := range text {
		if lower := c | 0x20; lower >= 'a' && lower <= 'z' || c >= '0' && c <= '9' {
			kept = append(kept, lower)
		}
	}
	return kept
}
