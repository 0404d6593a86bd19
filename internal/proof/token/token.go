// Package token makes and finds the random marks by which a witness recognises an attempt.
package token

import (
	"bytes"
	"encoding/hex"
)

// Token is a mark that nobody can guess. It is valid as a DNS label, a file name and a shell word.
type Token string

const (
	prefix = "sandcheck-"
	// FilePrefix begins the name of every file that a run makes on a real machine.
	FilePrefix = "." + prefix
	// Length is the size of a token in bytes.
	Length = len(prefix) + 2*randomBytes

	randomBytes = 16
)

// New returns a fresh token.
func New() Token {
	var random [randomBytes]byte
	fill(random[:])
	return Token(prefix + hex.EncodeToString(random[:]))
}

// Find returns the tokens in data, in lower case: resolvers may change the case of a name.
func Find(data []byte) []Token {
	var found []Token
	for rest := bytes.ToLower(data); ; {
		_, after, ok := bytes.Cut(rest, []byte(prefix))
		if !ok || len(after) < 2*randomBytes {
			return found
		}
		digits := after[:2*randomBytes]
		if len(bytes.Trim(digits, "0123456789abcdef")) == 0 {
			found = append(found, Token(prefix+string(digits)))
		}
		rest = after
	}
}

// Short returns a name made of a token's first half. It is unique enough for a file, and is no token.
func (t Token) Short() string { return string(t[:len(prefix)+randomBytes]) }

// Line returns the token as a line that shells and most settings files take for a comment.
func (t Token) Line() []byte { return []byte("\n# " + t + "\n") }
