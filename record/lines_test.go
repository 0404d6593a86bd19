package record

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestDecodeAll(t *testing.T) {
	var lines strings.Builder
	for _, name := range []string{"first\n\u202e", "second"} {
		r := sample()
		r.Name = name
		must(t, r.EncodeLine(&lines))
	}
	two := lines.String()
	if strings.Count(two, "\n") != 2 || strings.Contains(two, "\u202e") {
		t.Fatalf("not two safe lines: %.200q", two)
	}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(two, "\n", "\r\n\r\n"))
	must(t, err)
	for _, text := range []string{two, wide, strings.TrimSpace(two), encoded(t, sample()) + strings.SplitAfter(two, "\n")[1]} {
		if records, err := DecodeAll([]byte(text)); err != nil || len(records) != 2 || records[1].Name != "second" {
			t.Errorf("%.40q: %d records, %v", text, len(records), err)
		}
	}
	for text, want := range map[string]string{
		"":                 "it is empty",
		two[:len(two)-50]:  "in record 2, counting lines from line 2: it is cut off",
		two + "{}\n" + two: "in record 3, counting lines from line 3: it is not a sandcheck record",
	} {
		if _, err := DecodeAll([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
