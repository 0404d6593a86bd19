package witness

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestKeyIsPrivateAndNeverReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	if !must(makeKeyIfAbsent(path)) {
		t.Fatal("no key was made")
	}
	if mode := must(os.Stat(path)).Mode(); mode != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("mode %v", mode)
	}
	key := must(readKey(path))
	if must(makeKeyIfAbsent(path)) || must(readKey(path)) != key {
		t.Error("the key was replaced")
	}
	must(makeKeyIfAbsent(path + "2"))
	if must(readKey(path+"2")) == key {
		t.Error("two keys are the same")
	}
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	path, digits := filepath.Join(t.TempDir(), "key"), strings.Repeat("ab", keySize)
	read := func(content string) (sharedKey, error) {
		wantNoError(t, os.WriteFile(path, []byte(content), 0o600))
		return readKey(path)
	}
	want := must(read(digits))
	utf16 := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(digits + "\r\n"))
	for _, content := range []string{" " + digits + "\r\n\n", "\ufeff" + digits, strings.ToUpper(digits), utf16} {
		if got, err := read(content); got != want {
			t.Errorf("%q: got %x, %v", content, got, err)
		}
	}
	for _, content := range []string{"", "hunter2", digits[2:], digits + "ab", strings.Repeat(digits, 100)} {
		_, err := read(content)
		wantError(t, err, "64 hex digits")
		if content != "" && strings.Contains(err.Error(), content) {
			t.Errorf("the error shows the content: %v", err)
		}
	}
	_, err := readKey(t.TempDir())
	wantError(t, err, "64 hex digits")
}
