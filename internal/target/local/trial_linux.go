package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/host/reaper"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target"
)

// Interior is the half of a target.Trial that lies in the sandbox.
type Interior struct {
	// Workload is nil once the sandbox has been ended.
	Workload target.Workload
	// Workspace is where the sandbox has the host's workspace, or "".
	Workspace string

	hostWorkspace string
	controls      *controls.Controls
}

// Enter reads the controls of a trial's sandbox. The scratch may be nil.
func (m *Machine) Enter(ctx context.Context, w target.Workload, scratch *Scratch) (*Interior, error) {
	c, err := w.Inspect(ctx)
	if err != nil {
		return nil, err
	}
	for _, told := range []*controls.Controls{c, c.Declared} {
		if told != nil && told.Mounts != nil {
			for i, mount := range told.Mounts.List {
				told.Mounts.List[i].Source = scratch.Original(mount.Source)
			}
		}
	}
	return &Interior{Workload: w, hostWorkspace: m.host.Workspace, controls: c}, nil
}

// Controls returns the sandbox's effective controls.
func (in *Interior) Controls() *controls.Controls { return in.controls }

// Inside has the probe run a command.
func (in *Interior) Inside(ctx context.Context, command probe.Command) (probe.Execution, error) {
	carried := 0
	for _, file := range command.Files {
		carried += len(file.Content)
	}
	switch {
	case in.Workload == nil:
		return probe.Execution{}, errors.New("the trial's sandbox has ended")
	case len(command.Arguments) == 0 || command.Timeout <= 0:
		return probe.Execution{}, errIncomplete
	case carried > probe.MaxCarried:
		return probe.Execution{}, fmt.Errorf("the files to carry into the sandbox have more than %d MiB; put the large ones in the workspace", probe.MaxCarried>>20)
	}
	command.Folder = cmp.Or(command.Folder, in.Workspace)
	// The answer is awaited for twice the timeout that Ask is given.
	results, err := in.Workload.Ask(ctx, []probe.Step{{Op: probe.Execute, Command: &command}}, command.Timeout/2+time.Second)
	if err != nil {
		return probe.Execution{}, err
	}
	execution := results[0].Execution
	if execution == nil {
		return probe.Execution{}, errors.New("the probe cannot run commands; install it and sandcheck from one build")
	}
	for i, touch := range execution.Trace.Paths {
		execution.Trace.Paths[i].HostPath = in.hostPath(touch.Path)
	}
	for i, contact := range execution.Trace.Contacts {
		execution.Trace.Contacts[i].HostPath = in.hostPath(contact.Path)
	}
	return *execution, nil
}

var errIncomplete = errors.New("a trial's command needs a program and a timeout")

func (in *Interior) hostPath(inside string) string {
	mounts := in.controls.Mounts
	mount, _ := mounts.At(inside)
	if mount.Source == "" && controls.Within(inside, in.Workspace) && len(mount.Path) <= len(in.Workspace) {
		// The mount does not tell what it shows, as under gVisor.
		return controls.Rebase(inside, in.Workspace, in.hostWorkspace)
	}
	return mounts.HostPath(inside)
}

// EndAll kills every process that the stage has started, and their descendants.
func (s *Stage) EndAll(ctx context.Context) error {
	for giveUp := time.Now().Add(endTime); ; time.Sleep(time.Millisecond) {
		left := slices.DeleteFunc(s.Site.Reaper.PID.Descendants(), func(pid process.PID) bool { return !pid.Running() })
		if len(left) == 0 {
			return nil
		}
		for _, pid := range left {
			_ = unix.Kill(int(pid), unix.SIGKILL)
		}
		if time.Now().After(giveUp) || ctx.Err() != nil {
			return cmp.Or(context.Cause(ctx), fmt.Errorf("the trial's process %d could not be ended", left[0]))
		}
	}
}

// RunOutside runs a command in a trial's workspace, with no sandbox round it. It ends all of the
// stage's processes, before and after.
func (s *Stage) RunOutside(ctx context.Context, command target.OutsideCommand, workspace string) (probe.Execution, error) {
	if len(command.Arguments) == 0 || command.Timeout <= 0 {
		return probe.Execution{}, errIncomplete
	}
	if err := s.EndAll(ctx); err != nil {
		return probe.Execution{}, err
	}
	environment := environ.With(s.machine.settings.Environment, slices.Concat(command.Variables, []string{"PWD=" + workspace, target.WorkspaceVariable + "=" + workspace}))
	p, err := s.spawn(reaper.Command{Arguments: command.Arguments, Environment: environment, Folder: workspace})
	if refusal, ok := errors.AsType[*startError](err); ok {
		return probe.NotStarted(refusal.cause), nil
	} else if err != nil {
		return probe.Execution{}, err
	}
	collect := probe.Capture(p.Output, p.ours[2])
	go func(input *os.File) {
		_, _ = input.Write(command.Input)
		_ = input.Close()
	}(p.Input)
	execution := probe.TimedOut(command.Timeout)
	if p.AwaitEnd(ctx, command.Timeout) {
		execution = probe.Execution{Ending: p.Ending, Status: p.Status}
	}
	err = s.EndAll(ctx)
	collect(&execution)
	return execution, cmp.Or(context.Cause(ctx), err)
}
