package record

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func content(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func TestSaveReplacesTheFileBehindALink(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Symlink("file", "link"))
	first, second := sample(), sample()
	second.Name = "second"
	must(t, first.Save("link"))
	must(t, os.Chmod("file", 0o600))
	must(t, os.Link("file", "reader"))
	must(t, second.Save("./link"))

	if content(t, "file") != encoded(t, second) || content(t, "reader") != encoded(t, first) {
		t.Error("the file was not replaced as a whole")
	}
	info, err := os.Stat("file")
	must(t, err)
	if names, _ := filepath.Glob("*"); len(names) != 3 || info.Mode() != 0o600 {
		t.Errorf("left %v, with mode %v", names, info.Mode())
	}
}

func TestSaveKeepsTheOldFileWhenWritingFails(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.WriteFile("file", []byte("old"), 0o644))
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	r := sample()
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 100, Max: limit.Max}))
	err := r.Save("file")
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if names, _ := filepath.Glob("*"); err == nil || content(t, "file") != "old" || len(names) != 1 {
		t.Errorf("got %v, and left %v", err, names)
	}
}

func TestSaveWritesIntoAFIFO(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	must(t, syscall.Mkfifo(path, 0o600))
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	must(t, err)
	r := &Record{Name: "small enough for the pipe"}
	must(t, r.Save(path))
	if got, err := io.ReadAll(reader); err != nil || string(got) != encoded(t, r) {
		t.Errorf("read %q, %v", got, err)
	}
	must(t, reader.Close())
}

func TestSaveSharesARedirectedStandardOutput(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "out"))
	must(t, err)
	original := os.Stdout
	os.Stdout = file
	err = sample().Save(fmt.Sprintf("/dev/fd/%d", file.Fd()))
	os.Stdout = original
	must(t, err)
	_, err = file.WriteString("after")
	must(t, err)
	must(t, file.Close())
	if content(t, file.Name()) != encoded(t, sample())+"after" {
		t.Error("the record and the later output did not both arrive")
	}
}

func TestSaveRefuses(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Symlink("loop", "loop"))
	for path, want := range map[string]string{".": "is a folder", "absent/r.json": "no such file", "loop": "symbolic links"} {
		if err := sample().Save(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestLoadStopsAtTheLimit(t *testing.T) {
	if _, err := Load("/dev/zero"); err == nil || !strings.Contains(err.Error(), "larger than") {
		t.Errorf("got %v", err)
	}
}
