package lab

import (
	"os"

	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/reaper"
)

// PlayRole plays the part that a process's name gives it and exits, if sandcheck started it as a
// helper. Otherwise it returns.
func PlayRole(name string) {
	child.PlaysRoles()
	play := map[string]func() error{BuilderRole: BuilderMain, ReaperRole: ReaperMain, reaper.Role: reaper.Main}[name]
	if play == nil || !child.WasStarted() {
		return
	}
	if play() != nil {
		os.Exit(1)
	}
	os.Exit(0)
}
