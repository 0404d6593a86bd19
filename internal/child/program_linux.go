package child

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/sandcheck/sandcheck/internal/probe"
)

const self = "/proc/self/exe"

// program is the small sandcheck-lab if one of this very version lies beside this program, and else
// this program. A helper starts only itself, as it may no longer see the machine's files.
var program = sync.OnceValue(func() string {
	executable, err := os.Executable()
	own, known := debug.ReadBuildInfo()
	if err != nil || !known || WasStarted() {
		return self
	}
	path, err := exec.LookPath(filepath.Join(filepath.Dir(executable), "sandcheck-lab"))
	if err != nil {
		return self
	}
	if its, err := buildinfo.ReadFile(path); err != nil || its.Main.Path != own.Main.Path || its.Main.Version != own.Main.Version {
		return self
	}
	return path
})

// WasStarted reports whether Start made this process, and not a person who typed its name.
func WasStarted() bool { return slices.Equal(os.Environ(), probe.OneThread()) }
