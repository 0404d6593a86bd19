package local

import (
	"context"
	"sync"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/procnet"
	"github.com/sandcheck/sandcheck/internal/host/search"
	"github.com/sandcheck/sandcheck/internal/host/tamper"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
)

// SetLauncher names the command that starts the sandbox. The workspace is searched when a check first asks.
func (m *Machine) SetLauncher(ctx context.Context, arguments []string) {
	launcher := tamper.Command{Arguments: arguments, Environment: m.settings.Environment, Folder: m.settings.Folder}
	m.host.SearchProject = sync.OnceValue(func() *survey.Project { return search.Project(ctx, m.host, launcher, search.DefaultLimits()) })
}

// Search finds what a start of the sandbox can reach of this machine.
func (s *Stage) Search(ctx context.Context, w target.Workload, c *controls.Controls) (*survey.Reach, error) {
	sockets, _ := s.Site.Reaper.PID.Read("net/unix")
	return search.Reach(ctx, search.Sandbox{
		Host: s.Site.Host, Controls: c, Uncopied: s.Uncopied, Sockets: procnet.UnixSockets(sockets),
		Ask: func(ctx context.Context, steps []probe.Step) ([]probe.Result, error) { return w.Ask(ctx, steps, 0) },
	}, search.DefaultLimits())
}
