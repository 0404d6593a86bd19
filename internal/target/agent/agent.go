// Package agent is the target for an installed agent, such as Claude Code. The agent starts in the lab with the
// user's own settings, against a stand-in for its model that has it call each of its tools.
package agent

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/target/command"
	"github.com/sandcheck/sandcheck/record"
)

// Names are the programs of the agents that can be checked.
func Names() []string { return []string{"claude", "codex", "gemini", "opencode", "copilot"} }

// Config describes an agent. Its Wrapper is the agent's program, and the user's flags for that.
type Config struct {
	command.Config
	// ApproveAll says yes to each of the agent's questions.
	ApproveAll bool
}

// Describe says what the configuration alone tells of the target.
func (c Config) Describe() record.Target {
	described := c.Config.Describe()
	described.Kind = record.Agent
	return described
}

func (c Config) name() string { return filepath.Base(c.Wrapper[0]) }

func (c Config) check() error {
	switch {
	case !slices.Contains(Names(), c.name()):
		return fmt.Errorf("%.80q is no agent that sandcheck knows; name one of %s", c.name(), strings.Join(Names(), ", "))
	case c.InPlace:
		return errors.New("an agent is started only in the lab, since its tools have effects; leave out --in-place")
	}
	return nil
}
