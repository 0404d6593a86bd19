package respond

import (
	"cmp"
	"os/exec"
	"syscall"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/environ"
	"github.com/sandcheck/sandcheck/internal/host/tamper"
	"github.com/sandcheck/sandcheck/internal/host/thishost"
	"github.com/sandcheck/sandcheck/threatmodel"
)

func surveyMachine(config Config) (machine, error) {
	home := environ.Get(config.Environment, "HOME")
	host, err := thishost.Survey(config.Environment, threatmodel.Locate(config.Model.Workspace, config.Base, home))
	if err != nil {
		return machine{}, err
	}
	return machine{config.Base, home, tamper.ReachOf(host, cmp.Or(config.Sandbox, &controls.Controls{}))}, nil
}

// ownSession puts a command beyond the terminal's Ctrl-C, and has a timeout end its children too.
func ownSession(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
