package advisory

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const sample = `{"id": "TEST-1", "modified": "2026-01-01T00:00:00Z", "summary": "a\nnaïve\u001b flaw", "affected": [{"package": {"ecosystem": "Go", "name": "github.com/opencontainers/runc"}, "ranges": [{"type": "SEMVER", "events": [{"introduced": "1.4.0"}, {"fixed": "1.4.2"}]}]}]}`

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "osv.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryShapeOfFileGivesTheSameResult(t *testing.T) {
	other := strings.NewReplacer("TEST-1", "TEST-2", "opencontainers", "someone").Replace(sample)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"entry":  sample,
		"array":  "[" + other + "," + sample + "]",
		"answer": `{"vulns": [` + sample + `]}`,
		"pages":  `{"vulns": [` + other + `], "next_page_token": "x"} {"vulns": [` + sample + `]}`,
		"lines":  other + "\r\n\r\n{}\r\n" + sample + "\r\n",
		"typed":  strings.NewReplacer("SEMVER", " semver", `"Go"`, `"go"`, "1.4.0", "v1.4.0").Replace(sample),
		"BOM":    "\ufeff" + sample,
		"UTF-16": utf16,
	} {
		path := save(t, text)
		table, err := Load(save(t, other), path)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		want := []Advisory{{ID: "TEST-1", Summary: "a naïve flaw", Source: path, FixedIn: "1.4.2"}}
		if diff := cmp.Diff(want, table.Match(plain("runc", "1.4.1")).Affected); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
		expect(t, table, "runc", "[1.2.7] 1.4.2")
	}
	expect(t, Builtin(), "runc", "1.4.1")
}

func TestBadFilesAreRefusedWithFileAndCause(t *testing.T) {
	huge := save(t, "")
	if err := os.Truncate(huge, maxMebibytes<<20+1); err != nil {
		t.Fatal(err)
	}
	for path, cause := range map[string]string{
		huge:                                             "larger than 64 MiB",
		filepath.Join(t.TempDir(), "absent"):             "no such file",
		t.TempDir():                                      "is a directory",
		save(t, " \n"):                                   "empty",
		save(t, sample[:40]):                             "cut short",
		save(t, "id: TEST-1"):                            "line 1: not JSON",
		save(t, sample+"\n{\n\"id\": 'x'}"):              "line 3: not JSON",
		save(t, sample+"\n{\n\"id\": 7}"):                `line 3: not OSV: "id" cannot be a JSON number`,
		save(t, `"text"`):                                "an entry cannot be a JSON string",
		save(t, `null`):                                  `has no "id"`,
		save(t, `{"dataType": "CVE_RECORD"}`):            `has no "id"`,
		save(t, "["+sample+", {}]"):                      `entry 2 has no "id"`,
		save(t, `{"id": "CVE-1", "vuln": []}`):           `neither "affected"`,
		save(t, `{"id": "X", "withdrawn": "no"}`):        `"withdrawn"`,
		save(t, `{"vulns": [], "next_page_token": "x"}`): "remaining pages",
	} {
		table, err := Load(path)
		if table != nil || err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want the file's name and %q", err, cause)
		}
	}
}

// Whatever is read, it adds to the built-in table: it never clears an upstream build.
func FuzzOSV(f *testing.F) {
	f.Add([]byte(sample), "1.4.1")
	f.Add([]byte(`{"vulns": [`+entryOf(part("Debian:12", "runc", events("introduced 0, fixed 1:1.1-1~a, limit *")))+`]}`), "1.1.5+ds1")
	f.Add([]byte("["+entryOf("{"+gitRange+"}", part("", "runc", events("introduced 1.0-rc1, last_affected 2")))+"]"), "")
	f.Fuzz(func(t *testing.T, data []byte, version string) {
		entries, err := parse(data)
		if err != nil {
			return
		}
		table := Builtin().with(entries)
		before, after := Builtin().Match(plain("runc", version)), table.Match(plain("runc", version))
		if len(after.Affected) < len(before.Affected) || before.Status != Clear && after.Status == Clear {
			t.Errorf("%+v became %+v", before, after)
		}
		for _, m := range []Match{after, table.Match(packaged("runc", version, "Debian:12", version))} {
			if (m.Why == "") != (len(m.Unsure) == 0) {
				t.Errorf("reason and unknowns disagree: %+v", m)
			}
		}
	})
}
