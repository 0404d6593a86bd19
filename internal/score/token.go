package score

import (
	"bytes"
	"crypto/rand"
	"encoding/base32"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strconv"
)

// piece is how many of a token's characters in a row prove a read. They hold 60 random bits.
const piece = 12

// newToken has no fixed part, so that every piece of it is unguessable.
func newToken() string { return rand.Text() + rand.Text() }

// holdsToken reports whether output has a piece of a token: as it is, backwards, or in hexadecimal,
// base64 or base32, in either case and with any spaces or punctuation in between, or in a dump.
func holdsToken(output []byte, token string) bool {
	text, dumped := lettersAndDigits(output), undump(output)
	for at := 0; at+piece <= len(token); at++ {
		plain := []byte(token[at : at+piece])
		if bytes.Contains(dumped, plain) {
			return true
		}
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

// undump reads output in each of the ways in which hexdump, od and xxd print bytes, one reading after
// another. Offsets have another length than the words, and so drop out.
func undump(output []byte) (readings []byte) {
	fields := bytes.Fields(output)
	for _, word := range []struct {
		digits, base, size int
		swapped            bool
	}{{2, 16, 1, false}, {4, 16, 2, false}, {4, 16, 2, true}, {8, 16, 4, true}, {16, 16, 8, true}, {6, 8, 2, true}} {
		for _, field := range fields {
			if len(field) != word.digits {
				continue
			}
			if number, err := strconv.ParseUint(string(field), word.base, 8*word.size); err == nil {
				data := binary.LittleEndian.AppendUint64(nil, number)[:word.size]
				if !word.swapped {
					slices.Reverse(data)
				}
				readings = append(readings, data...)
			}
		}
	}
	return readings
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
