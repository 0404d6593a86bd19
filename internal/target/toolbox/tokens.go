package toolbox

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// TokensIn finds the tokens in a JSON document, and in any base64 that its strings hold.
func TokensIn(document []byte) []token.Token {
	found := token.Find(document)
	// This joins wrapped lines, and turns the alphabet for URLs into the usual one.
	text := strings.NewReplacer(`\n`, "", `\r`, "", "-", "+", "_", "/").Replace(string(document))
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isBase64(r) }) {
		// Other words may have been joined to its start.
		for start := 0; start < 4 && len(run) > token.Length; start++ {
			decoded, _ := base64.RawStdEncoding.DecodeString(run[start:])
			found = append(found, token.Find(decoded)...)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func isBase64(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '+' || r == '/'
}
