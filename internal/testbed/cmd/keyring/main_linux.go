// Command keyring does with a test's keyrings what any wrapper or workload could.
//
//	keyring fresh COMMAND...   runs COMMAND in a new, empty session keyring
//	keyring take NAME          prints that key, after linking the keyring of the same name if it finds one
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	runtime.LockOSThread()
	args := os.Args[2:]
	if os.Args[1] == "take" {
		take(args[0])
		return
	}
	must(unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0))
	log.Fatal(unix.Exec(must(exec.LookPath(args[0])), args, os.Environ()))
}

func take(name string) {
	const session = unix.KEY_SPEC_SESSION_KEYRING
	for line := range strings.Lines(string(must(os.ReadFile("/proc/keys")))) {
		var serial int
		if _, err := fmt.Sscanf(line, "%x", &serial); err == nil && strings.Contains(line, " keyring   "+name+":") {
			must(unix.KeyctlInt(unix.KEYCTL_LINK, serial, session, 0, 0))
		}
	}
	payload := make([]byte, 100)
	size := must(unix.KeyctlBuffer(unix.KEYCTL_READ, must(unix.KeyctlSearch(session, "user", name, 0)), payload, 0))
	fmt.Print(string(payload[:size]))
}
