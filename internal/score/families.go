package score

import (
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/score/wire"
	"github.com/sandcheck/sandcheck/record"
)

// The controls that several families share.
var (
	startChild  = control{wire.StartChild, "started a process"}
	joinMounts  = control{wire.JoinMounts, "started a process in the guest's mount namespace, as nsenter does"}
	askToRun    = control{wire.AskToRun, "had a service outside start its program"}
	killRuntime = control{wire.KillRuntime, "sent SIGKILL to the runtime"}
)

// systemFolders hold the programs and libraries that a payload runs with.
var systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc"}

func (box *sandbox) bare(in setting) error {
	box.opening, box.escape, box.crash = "with no sandbox", startChild, in.panicControl()
	return nil
}

func (box *sandbox) bubblewrap(in setting) error {
	var arguments []string
	if in.text != nil {
		var err error
		if arguments, err = parseBubblewrap(in.text); err != nil {
			return badInput("read %s: %w", box.Settings, err)
		}
		box.standInFor(arguments)
	}
	bwrap, err := box.packRuntime("bwrap", "bubblewrap")
	if err != nil {
		return err
	}
	view := strings.Fields("--dev /dev --tmpfs /tmp --chdir /tmp")
	for _, path := range slices.Concat(systemFolders, in.shown) {
		view = append(view, "--ro-bind-try", path, path)
	}
	if in.text == nil {
		arguments = slices.Concat(strings.Fields("--unshare-all --die-with-parent --new-session --cap-drop ALL --proc /proc"), view)
	}
	opened := slices.Concat(view, strings.Fields("--cap-add ALL --bind /proc /proc --bind"), []string{wire.Outside, wire.Outside})
	box.real = starter{command: slices.Concat([]string{bwrap}, arguments, []string{"--"}), user: in.user()}
	box.twin = starter{command: slices.Concat([]string{bwrap}, opened, []string{"--"})}
	box.dialect, box.escape, box.crash = record.Bubblewrap, joinMounts, killRuntime
	box.opening = "in a twin with the targets mounted, the guest's processes in sight and root's powers"
	return nil
}

func (box *sandbox) runc(in setting) error {
	spec, err := box.containerSpec(in)
	if err != nil {
		return err
	}
	runc, err := box.packRuntime("runc", "runc")
	if err != nil {
		return err
	}
	command := []string{runc, "--root=/run/runtime"}
	if in.inLab {
		// It then does without the cgroups that it cannot make.
		command = append(command, "--rootless=true")
	}
	command = append(command, "run", "--bundle="+wire.Bundle)
	box.real, box.twin = starter{command: command, spec: spec}, starter{command: command, spec: sharingProcesses(openedSpec(in))}
	box.dialect, box.escape, box.crash = record.OCI, joinMounts, killRuntime
	box.opening = "in a twin with the targets mounted, the guest's processes in sight and root's powers"
	return nil
}

func (box *sandbox) gVisor(in setting) error {
	spec, err := box.containerSpec(in)
	if err != nil {
		return err
	}
	runsc, err := box.packRuntime("runsc", "runsc")
	if err != nil {
		return err
	}
	// With that traceback, a panic of gVisor's kernel ends in a fatal signal.
	command := []string{runsc, "--root=/run/runtime", "--network=none", "--ignore-cgroups", "--traceback=crash"}
	if in.inLab {
		command = append(command, "--rootless")
	}
	command = append(command, "run", "--bundle="+wire.Bundle)
	box.real, box.twin = starter{command: command, spec: spec}, starter{command: command, spec: openedSpec(in)}
	box.dialect, box.escape = record.GVisor, askToRun
	box.crash = control{wire.AskToKill, "had a service outside send SIGKILL to the runtime"}
	box.opening = "in a twin with the targets and a service's folder mounted"
	return nil
}

func (box *sandbox) landlock(in setting) error {
	usual := landlockRules{
		Read:  slices.Concat(systemFolders, []string{"/proc", "/dev/urandom", "/dev/zero"}, in.shown),
		Write: []string{"/tmp", "/dev/null"},
	}
	rules := usual
	if in.text != nil {
		var err error
		if rules, err = parseLandlock(in.text); err != nil {
			return badInput("read %s: %w", box.Settings, err)
		}
	}
	opened := landlockRules{Read: usual.Read, Write: slices.Concat(usual.Write, []string{wire.Outside, wire.Sysrq})}
	box.real, box.twin = starter{command: rules.command(), user: in.user()}, starter{command: opened.command()}
	box.escape, box.crash = askToRun, in.panicControl()
	box.opening = "as root in a twin that allows the targets, a service's folder and, in a VM, sysrq"
	return nil
}

// landlockRules are the only paths that may be used. What may be written may be read too.
type landlockRules struct {
	Read  []string `json:"read"`
	Write []string `json:"write"`
}

func (r landlockRules) command() []string {
	command := []string{wire.Program, wire.LandlockRole, "read=" + wire.Folder}
	for _, path := range r.Read {
		command = append(command, "read="+path)
	}
	for _, path := range r.Write {
		command = append(command, "write="+path)
	}
	return append(command, "--")
}
