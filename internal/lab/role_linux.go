package lab

import (
	"os"

	"github.com/sandcheck/sandcheck/internal/child"
	"github.com/sandcheck/sandcheck/internal/keeper"
)

// PlayRole plays the part that a process's name gives it and exits, if sandcheck started it as a
// helper. Otherwise it returns.
func PlayRole(name string) {
	child.PlaysRoles()
	play := map[string]func() error{BuilderRole: BuilderMain, KeeperRole: KeeperMain, keeper.Role: keeper.Main}[name]
	if play == nil || !child.WasStarted() {
		return
	}
	if play() != nil {
		os.Exit(1)
	}
	os.Exit(0)
}
