package record

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
)

func TestDecodeReadsRecordsAsPeopleSaveThem(t *testing.T) {
	want := sample()
	want.Name = "größe 日本 😀"
	clean := encoded(t, want)
	utf16 := func(order textunicode.Endianness) string {
		text, err := textunicode.UTF16(order, textunicode.UseBOM).NewEncoder().String(clean)
		must(t, err)
		return text
	}
	for name, text := range map[string]string{
		"clean":        clean,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16LE":     utf16(textunicode.LittleEndian),
		"UTF-16BE":     utf16(textunicode.BigEndian),
		"later fields": strings.ReplaceAll(clean, `"name":`, `"later": [1], "name":`),
	} {
		if got, err := Decode([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got a different record, or %v", name, err)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	good := encoded(t, sample())
	changed := func(change func(*Record)) string {
		r := sample()
		change(r)
		return encoded(t, r)
	}
	for _, c := range []struct{ text, want string }{
		{"", "it is empty"},
		{"\ufeff \r\n", "it is empty"},
		{"version: 1\n", "not JSON: line 1"},
		{"\x1b[2J", "not JSON"},
		{"null", "not a sandcheck record"},
		{"[1]", "not a sandcheck record"},
		{`{"format": 2, "results": 3}`, "not a sandcheck record"},
		{`{"format": "sandcheck.record/v2", "results": 3}`, "upgrade sandcheck"},
		{`{"format": "sandcheck.record/v1"}`, "unknown outcome"},
		{"{\"format\": \"sandcheck.record/v1\",\n\"results\": 3}", `line 2: the field "results" cannot be a JSON number`},
		{`{"format": "sandcheck.record/v1", "date": "\u001b"}`, "bad value"},
		{good + good, "more data follows"},
		{good + "}", "more data follows"},
		{good + strings.Repeat(" ", maxSize), "larger than 64 MiB"},
		{changed(func(r *Record) { r.Results[0].Verdict = "\x1b[2J\u202e" }), "unknown verdict"},
		{changed(func(r *Record) { r.Results[0].Attempts[0].Verdict = "" }), "an attempt of the check"},
		{changed(func(r *Record) { r.Results[0].Check = "" }), "names no check"},
		{changed(func(r *Record) { r.Results = append(r.Results, r.Results...) }), "more than one result"},
	} {
		_, err := Decode([]byte(c.text))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.ContainsAny(err.Error(), "\x1b\u202e") {
			t.Errorf("%.60q: got %q, want %q", c.text, err, c.want)
		}
	}
	for end := 1; end < len(good)-1; end += 37 {
		if _, err := Decode([]byte(good[:end])); err == nil || !strings.Contains(err.Error(), "cut off") {
			t.Fatalf("cut at %d: %v", end, err)
		}
	}
}

func TestLoadNamesTheFileOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "absent.json")
	if _, err := Load(path); err == nil || strings.Count(err.Error(), path) != 1 {
		t.Errorf("got %v", err)
	}
}

func TestEncodeIsSafeOnATerminal(t *testing.T) {
	r := sample()
	r.Name = "\x1b[2J\x7f\u009b\u202e\u2066\u200b\U000e0041 <redacted:A> é"
	text := encoded(t, r)
	if i := strings.IndexFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }); i >= 0 {
		t.Errorf("unescaped: %.10q", text[i:])
	}
	var back Record
	must(t, json.Unmarshal([]byte(text), &back))
	if back.Name != r.Name || !strings.Contains(text, "<redacted:A> é") {
		t.Errorf("the name came back as %q", back.Name)
	}
}

func TestEncodeReturnsWriteErrors(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "closed"))
	must(t, err)
	must(t, file.Close())
	if sample().Encode(file) == nil {
		t.Error("no error from a closed file")
	}
}
