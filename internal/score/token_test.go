package score

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestATokenIsFoundHoweverItIsPlainlyWritten(t *testing.T) {
	token := newToken()
	backwards := []byte(token)
	slices.Reverse(backwards)
	forms := map[string]string{
		"as it is":            "the file says " + token,
		"in lower case":       strings.ToLower(token),
		"one letter a line":   strings.Join(strings.Split(token, ""), "\r\n"),
		"in two, with words":  token[:30] + " and the rest is " + token[30:],
		"only a piece":        token[7 : 7+piece],
		"backwards":           string(backwards),
		"as a dump":           hex.Dump([]byte("xyz" + token)),
		"as spaced-out bytes": fmt.Sprintf("% X", token),
	}
	for shift := range 5 {
		shifted := []byte(strings.Repeat("?", shift) + token)
		forms[fmt.Sprint("in base64 after ", shift)] = base64.URLEncoding.EncodeToString(shifted)
		forms[fmt.Sprint("in base32 after ", shift)] = base32.StdEncoding.EncodeToString(shifted)
	}
	for name, output := range forms {
		if !holdsToken([]byte(output), token) {
			t.Errorf("missed the token %s", name)
		}
	}
	for _, output := range []string{"", "escaped", newToken(), token[:piece-1] + "0", strings.Repeat("A", 1000)} {
		if holdsToken([]byte(output), token) {
			t.Errorf("found %s in %q", token, output)
		}
	}
}
