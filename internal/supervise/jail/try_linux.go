package jail

import (
	"os"
	"slices"

	"github.com/sandcheck/sandcheck/internal/host/reaper"
)

// Try starts a program of sandcheck's own with just the workload's rights, to test the jail before
// that. Its end leaves the jail as it is.
func (c *Jail) Try(command []string, streams ...*os.File) (*reaper.Process, error) {
	return c.lab.Reaper.Start(reaper.Command{Arguments: command, Environment: []string{}, Folder: c.Workspace}, streams...)
}

// ReadOnly lists the hooks and the other paths that the workload must be unable to write.
func (c *Jail) ReadOnly() []string { return slices.Clone(c.layout.hold.ReadOnly) }
