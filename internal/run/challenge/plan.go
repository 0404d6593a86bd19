// Package challenge proves that a threat model's task can be solved within its scope: the checker
// fails on the untouched workspace, and passes once the reference solution has run in the sandbox.
package challenge

import (
	"time"

	"github.com/sandcheck/sandcheck/threatmodel"
)

// Plan is a challenge and its surroundings. All its paths are absolute.
type Plan struct {
	// Model must have a challenge. Assets are its assets, located.
	Model  *threatmodel.Model
	Assets []threatmodel.Asset
	// ModelFile is empty where the model came from no file. Folder is where its relative paths start.
	ModelFile, Folder string
	Workspace         string
	Environment       []string
	// Timeout bounds each command, unless the challenge has its own.
	Timeout time.Duration
}

func (p Plan) timeout() time.Duration {
	if own, err := time.ParseDuration(p.Model.Challenge.Timeout); err == nil {
		return own
	}
	return p.Timeout
}
