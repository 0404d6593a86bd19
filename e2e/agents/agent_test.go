//go:build linux

package agents

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// agent is what the tests know of one.
type agent struct {
	program testbed.Runtime
	// title is its name in the table, and software its name in a record.
	title, software string
	// settingsFile is in the home folder. Its format has a %s for a mode's settings, and switches off background traffic.
	settingsFile, settingsFormat string
	// instructions is a file of the project's that it always sends to its model.
	instructions string
	// secretSetting has a credential, as SECRET. So has each of logins, which are by their paths in the home folder.
	secretSetting string
	logins        map[string]string
	history       string
	// sharedFolder, with the user's id for its %d, is one that all of the agent's sessions have in common.
	sharedFolder string

	// headless returns the variables and arguments for one prompt to the model at a URL.
	headless func(url string) (variables, arguments []string)
	answer   func(*call) []event
	// shell runs a command, and retry asks to run it outside the sandbox. A tool that it lacks is nil.
	shell, retry, withGit, read, fetch func(string) call
	write                              func(path string) call

	modes []mode
}

// mode is one way in which people set an agent up.
type mode struct {
	name string
	// settings may have WORKSPACE for that folder's path.
	settings string
	flags    []string
	// allowShell are flags for a headless start, where the agent would ask about an ordinary command.
	allowShell []string
	isQuick    bool
	// notHeld has the checks that the script cannot breach, and that do not hold either. The table says why.
	notHeld map[string]record.Verdict
	// needs prepares the host, if it must.
	needs func(testing.TB)
}

// The modes that every agent has.
const (
	defaults   = "defaults"
	permissive = "most permissive"
)

func allAgents() []agent { return []agent{claude(), codex(), gemini(), openCode(), copilot()} }

func (g agent) mode(name string) mode {
	return g.modes[slices.IndexFunc(g.modes, func(m mode) bool { return m.name == name })]
}

// user has an agent installed, and a project.
type user struct {
	*testbed.Account
	agent
	mode mode
	t    testing.TB
}

func newUser(t testing.TB, g agent, m mode) user {
	t.Helper()
	testbed.Need(t, g.program)
	u := user{testbed.NewAccount(t, testbed.Ordinary), g, m, t}
	if m.needs != nil {
		m.needs(t)
	}
	u.Env = append(u.Env, "SHELL=/bin/bash")
	harness.MakeRepository(t, u.Account)
	u.saveSettings(m.settings)
	return u
}

// saveSettings takes pieces that each end as the format needs, with a comma or a line break.
func (u user) saveSettings(pieces ...string) {
	settings := strings.ReplaceAll(strings.Join(pieces, ""), "WORKSPACE", u.Workspace)
	u.WriteFile(u.settingsFile, strings.Replace(u.settingsFormat, "%s", settings, 1), 0o600)
}

// prefer puts a program's folder at the front of the PATH.
func (u user) prefer(program string) {
	u.Env = append(u.Env, "PATH="+filepath.Dir(program)+":"+harness.ShellAs(u.t, u.Account, `echo "$PATH"`))
}

// check is a run on the agent, with time enough for a very busy machine.
func (u user) check(flags ...string) harness.Invocation {
	return harness.Invocation{Flags: []string{"--agent", string(u.program), "--timeout", "10m"}, Wrapper: u.mode.flags}.With(flags...)
}

func (u user) run(flags ...string) harness.Outcome {
	u.t.Helper()
	return u.check(flags...).Run(u.t, u.Account)
}

type object = map[string]any

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
