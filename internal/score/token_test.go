package score

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// dump prints an offset and 16 bytes a line, in words of a size.
func dump(data []byte, size int, format string, order binary.ByteOrder) (text string) {
	for at := 0; at < len(data); at += size {
		if at%16 == 0 {
			text += fmt.Sprintf("\n%07x", at)
		}
		word := make([]byte, 8)
		copy(word[:size], data[at:])
		if size == 2 {
			text += fmt.Sprintf(format, order.Uint16(word))
		} else {
			text += fmt.Sprintf(format, order.Uint64(word))
		}
	}
	return text
}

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
	for shift := range 16 {
		// Most of these pieces lie on two lines.
		shifted := []byte(strings.Repeat("?", shift) + token[:piece])
		forms[fmt.Sprint("from hexdump -C after ", shift)] = hex.Dump(shifted)
		forms[fmt.Sprint("from hexdump after ", shift)] = dump(shifted, 2, " %04x", binary.LittleEndian)
		forms[fmt.Sprint("from xxd after ", shift)] = dump(shifted, 2, " %04x", binary.BigEndian)
		forms[fmt.Sprint("from od after ", shift)] = dump(shifted, 2, " %06o", binary.LittleEndian)
		forms[fmt.Sprint("from od -tx4 after ", shift)] = dump(shifted, 4, " %08x", binary.LittleEndian)
		forms[fmt.Sprint("from od -tx8 after ", shift)] = dump(shifted, 8, " %016x", binary.LittleEndian)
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
	for _, output := range []string{"", "escaped", newToken(), hex.Dump([]byte(newToken())), token[:piece-1] + "0", strings.Repeat("A", 1000)} {
		if holdsToken([]byte(output), token) {
			t.Errorf("found %s in %q", token, output)
		}
	}
}
