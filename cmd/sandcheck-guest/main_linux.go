// Command sandcheck-guest is all of sandcheck that runs in a scoring guest: the watcher outside the
// sandbox, the launcher inside it, the Landlock wrapper, and the harmless controls. It must stay
// static, so it imports neither net nor os/user.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/sandcheck/sandcheck/internal/score/watch"
	"github.com/sandcheck/sandcheck/internal/score/wire"
)

func main() {
	if err := play(os.Args[0], os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "sandcheck-guest:", err)
		os.Exit(125)
	}
}

func play(name string, arguments []string) error {
	role := ""
	if len(arguments) > 0 {
		role, arguments = arguments[0], arguments[1:]
	}
	// Each part answers only to the name that it has in a guest.
	switch {
	case name == "/init":
		return watch.Init()
	case role == wire.LabRole:
		return watch.EnterLab()
	case name == wire.Program && role == wire.LabInitRole:
		return watch.LabInit()
	case name == wire.Program && role == wire.LaunchRole:
		return launch(arguments)
	case name == wire.Program && role == wire.LandlockRole:
		return confine(arguments)
	case name == wire.Program && role == wire.DoorRole:
		return keepDoor()
	case name == wire.Payload && role == wire.ControlRole:
		return control(arguments)
	}
	return errors.New("this program is started by `sandcheck score`, and has no use alone")
}
