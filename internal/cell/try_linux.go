package cell

import (
	"os"
	"slices"

	"github.com/sandcheck/sandcheck/internal/keeper"
)

// Try starts a program of sandcheck's own with just the workload's rights, to test the cell before
// that. Its end leaves the cell as it is.
func (c *Cell) Try(command []string, streams ...*os.File) (*keeper.Process, error) {
	return c.lab.Keeper.Start(keeper.Command{Arguments: command, Environment: []string{}, Folder: c.Workspace}, streams...)
}

// ReadOnly lists the hooks and the other paths that the workload must be unable to write.
func (c *Cell) ReadOnly() []string { return slices.Clone(c.layout.hold.ReadOnly) }
