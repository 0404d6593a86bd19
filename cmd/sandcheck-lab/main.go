// Command sandcheck-lab is the processes that sandcheck starts to make its lab. sandcheck can play
// them itself, but takes several times as long to start, with all the libraries that it carries.
package main

import (
	"fmt"
	"os"

	"github.com/sandcheck/sandcheck/internal/host/lab"
)

func main() {
	lab.PlayRole(os.Args[0])
	fmt.Fprintln(os.Stderr, "sandcheck-lab: only sandcheck starts this program; see `sandcheck --help`")
	os.Exit(2)
}
