package main

import (
	"bufio"
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestTheBarFillsOnATerminal(t *testing.T) {
	screen, terminal, err := pty.Open()
	if err != nil {
		t.Skip("no terminal:", err)
	}
	defer screen.Close()
	defer terminal.Close()
	bar := showBar(terminal, 12, "pods")
	defer bar.stop()
	bar.reach(3)
	lines := bufio.NewReader(screen)
	// The first line may be from before the count was set.
	var line string
	for range 3 {
		if line, err = lines.ReadString('\r'); err != nil {
			t.Fatal(err)
		}
	}
	if want := "[#####...............] 3 of 12 pods, "; !strings.HasPrefix(line, want) {
		t.Errorf("got %q, want %q", line, want)
	}
}
