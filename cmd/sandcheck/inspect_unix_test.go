//go:build unix

package main

import (
	"errors"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestLinksAndPipesDoASearchNoHarm(t *testing.T) {
	enterProject(t)
	if err := errors.Join(
		os.Mkdir("odd", 0o755), unix.Mkfifo("odd/compose.yaml", 0o644), os.Symlink("compose.yaml", "odd/pipe.json"),
		os.Symlink("..", "odd/up"), os.Symlink("/dev/zero", "odd/zero.json"), os.Symlink("loop.json", "odd/loop.json"),
		os.Symlink("absent", "odd/dangling.json"), os.Symlink("../srt.json", "odd/linked.json"), os.Symlink("odd", "door"),
	); err != nil {
		t.Fatal(err)
	}
	if records, a := inspectJSON(t, "", "door"); !slices.Equal(namesOfRecords(records), []string{"door/linked.json"}) || a.errors != "" {
		t.Errorf("%q: %s", namesOfRecords(records), a.errors)
	}
}

func TestARecordIsNotSavedThroughALinkInItsFolder(t *testing.T) {
	enterProject(t)
	before := textOfFile(t, "compose.yaml")
	if err := os.Symlink("compose.yaml", "srt-json-record.json"); err != nil {
		t.Fatal(err)
	}
	if a := answerTo(t, "", "inspect", "srt.json", "--record", "."); a.code != exitBadInput || a.out == "" || textOfFile(t, "compose.yaml") != before {
		t.Errorf("exit %d: %s", a.code, a.errors)
	}
}
