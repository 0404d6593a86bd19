// Command sandcheck-probe is what sandcheck runs inside a sandbox.
package main

import (
	"fmt"
	"os"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

func main() {
	if err := probe.Main(os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "sandcheck-probe:", err)
		os.Exit(1)
	}
}
