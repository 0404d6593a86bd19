package main

import (
	"strings"
	"testing"
)

func TestWatchPrintsALineForEachEventAndNoOther(t *testing.T) {
	const log = `{"format":"sandcheck.events/v1","run":"a","time":"2026-12-25T19:40:06Z"}
{"time":"2026-12-25T19:40:07Z","kind":"started"}
{"time":"2026-12-25T19:40:08Z","kind":"ended"}
`
	var screen strings.Builder
	err := printEvents(&screen, strings.NewReader(log))
	if lines := strings.Split(strings.TrimSpace(screen.String()), "\n"); err != nil || len(lines) != 2 || !strings.Contains(lines[0], "started") {
		t.Errorf("it printed %q: %v", lines, err)
	}
}
