package target

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

func TestTailKeepsTheEnd(t *testing.T) {
	for name, c := range map[string]struct{ stream, want string }{
		"nothing":             {"", ""},
		"a terminal's lines":  {"\r\none\r\ntwo\r\n", "one\ntwo"},
		"bytes":               {"a\xff\xfeb", "a\uFFFDb"},
		"many lines":          {"first\n" + strings.Repeat("x\n", tailLines), strings.Repeat("x\n", tailLines-1) + "x"},
		"just enough":         {strings.Repeat("x", tailBytes), strings.Repeat("x", tailBytes)},
		"a secret cut in two": {"key=" + strings.Repeat("s", tailBytes) + " was refused", "… was refused"},
		"one endless word":    {strings.Repeat("s", 3*tailBytes), "…"},
	} {
		for _, size := range []int{1, 7, 1 << 20} {
			var words Tail
			for rest := c.stream; rest != ""; rest = rest[min(size, len(rest)):] {
				chunk := rest[:min(size, len(rest))]
				if n, err := words.Write([]byte(chunk)); n != len(chunk) || err != nil {
					t.Fatal(n, err)
				}
			}
			if got := words.String(); got != c.want || len(words.end) > tailBytes {
				t.Errorf("%s, %d bytes at a time: got %q, want %q", name, size, got, c.want)
			}
		}
	}
}

func TestOpenLineKeepsOnlyAPrompt(t *testing.T) {
	for stream, want := range map[string]string{
		"banner\nPassword:":                      "Password:",
		"done\n":                                 "",
		"\n" + string(probe.FromProbe) + "+AAAA": "",
		strings.Repeat("x", 2*tailBytes):         "",
		strings.Repeat("x", 2*tailBytes) + "\n>": ">",
	} {
		var line openLine
		_, _ = line.Write([]byte(stream[:3]))
		_, _ = line.Write([]byte(stream[3:]))
		if got := string(line.forget()); got != want || len(line.forget()) > 0 {
			t.Errorf("%.30q: got %.30q, want %q once", stream, got, want)
		}
	}
}
