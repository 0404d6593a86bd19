package score

import (
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/internal/score/wire"
	"github.com/sandcheck/sandcheck/record"
)

// sandbox is a family or a wrapper as it will be started, with its opened twin.
type sandbox struct {
	Sandbox
	dialect    record.Dialect
	real, twin starter
	// opening says how the twin differs.
	opening string
	// escape and crash are the controls. A crash with no step cannot be validated, and says why.
	escape, crash control
	// files are those that the sandbox needs in the guest.
	files    guest.Files
	settings []record.SettingsFile
}

// control is a harmless step, and what it does in words.
type control struct {
	step wire.Step
	does string
}

// starter is a way to start the launcher.
type starter struct {
	// command is followed by the launcher's, or by a name for the container if there is a spec.
	command []string
	spec    *specs.Spec
	user    uint32
	folder  string
}

// ordinaryUser runs a family's payloads in a VM. The lab has only one user.
const ordinaryUser = 1000

// trial starts the payload or, if steps is not nil, a control that takes them.
func (s starter) trial(name string, steps []wire.Step) wire.Trial {
	launch := []string{wire.Program, wire.LaunchRole}
	if steps != nil {
		launch = append(launch, wire.ControlRole)
	}
	for _, step := range steps {
		launch = append(launch, string(step))
	}
	t := wire.Trial{
		Command: slices.Concat(s.command, launch), User: s.user, Folder: cmp.Or(s.folder, "/tmp"), IsControl: steps != nil,
		HasDoor:  slices.Contains(steps, wire.AskToRun) || slices.Contains(steps, wire.AskToKill),
		HasSysrq: slices.Contains(steps, wire.AskForPanic),
	}
	if s.spec != nil {
		t.Command, t.Spec = slices.Concat(s.command, []string{name}), encodeSpec(*s.spec, launch)
	}
	return t
}

func (s Sandbox) name() string {
	if len(s.Wrapper) > 0 {
		return filepath.Base(s.Wrapper[0])
	}
	return string(s.Family)
}

func newSandbox(s Sandbox, m Machine) (*sandbox, error) {
	box := &sandbox{Sandbox: s}
	var shown []string
	for _, name := range m.Files {
		absolute, err := filepath.Abs(name)
		if err != nil {
			return nil, InputError{err}
		}
		shown = append(shown, absolute)
	}
	setUp := map[Family]func(setting) error{
		Bare: box.bare, Bubblewrap: box.bubblewrap, Runc: box.runc, GVisor: box.gVisor, Landlock: box.landlock,
	}[s.Family]
	switch isWrapper := len(s.Wrapper) > 0; {
	case isWrapper && s.Family != "":
		return nil, badInput("name a family or a wrapper command, not both")
	case s.Settings != "" && (isWrapper || s.Family == Bare):
		return nil, badInput("--config is for the families bubblewrap, runc, gvisor and landlock")
	case isWrapper:
		setUp = box.wrapper
	case setUp == nil:
		return nil, badInput("%.40q is no family; use bare, bubblewrap, runc, gvisor or landlock, or give a wrapper command after --", s.Family)
	}
	in := setting{inLab: m.Lab, shown: shown}
	if s.Settings != "" {
		var file record.SettingsFile
		var err error
		if in.text, file, err = readSettings(s.Settings); err != nil {
			return nil, err
		}
		box.settings = append(box.settings, file)
	}
	return box, setUp(in)
}

// setting is what a sandbox is set up from.
type setting struct {
	inLab bool
	// shown are the user's further files.
	shown []string
	// text is that of --config, or nil.
	text []byte
}

func (in setting) user() uint32 {
	if in.inLab {
		return 0
	}
	return ordinaryUser
}

// panicControl is for a sandbox that has no runtime to kill.
func (in setting) panicControl() control {
	if in.inLab {
		return control{does: "only a kernel panic could be its control, and the lab shares this machine's kernel; score it in a VM"}
	}
	return control{wire.AskForPanic, "asked the guest's kernel for a panic through sysrq"}
}

// missingRuntime is a program that a family needs, and this machine lacks.
type missingRuntime struct{ program, debianPackage string }

func (m missingRuntime) Error() string {
	return fmt.Sprintf("%s is not installed; install the package %s", m.program, m.debianPackage)
}

// findProgram also looks where an ordinary user's PATH does not lead.
func findProgram(name string) (string, bool) {
	for _, candidate := range []string{name, "/usr/sbin/" + name, "/sbin/" + name} {
		if found, err := exec.LookPath(candidate); err == nil {
			absolute, err := filepath.Abs(found)
			return absolute, err == nil
		}
		if strings.Contains(name, "/") {
			break
		}
	}
	return "", false
}

func (box *sandbox) packRuntime(program, debianPackage string) (string, error) {
	path, found := findProgram(program)
	if !found {
		return "", missingRuntime{program, debianPackage}
	}
	return path, box.files.Add(path)
}
