package child

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/report/version"
)

const self = "/proc/self/exe"

// playsRoles is false in a program that has imported sandcheck. Started as a helper, that would run its own main.
var playsRoles bool

// PlaysRoles declares that this program's main acts as a helper when it is started as one.
func PlaysRoles() { playsRoles = true }

// WasStarted reports whether Start made this process, and not a person who typed its name.
func WasStarted() bool { return slices.Equal(os.Environ(), probe.OneThread()) }

// Find returns the path of one of sandcheck's programs in a folder, or for "" beside this program. Only a program
// that has imported sandcheck goes on to the PATH: sandcheck's own are installed together.
func Find(folder, name string) (string, error) {
	if folder != "" {
		return exec.LookPath(filepath.Join(folder, name))
	}
	executable, err := os.Executable()
	if err != nil {
		return "", err
	}
	path, err := Find(filepath.Dir(executable), name)
	if errors.Is(err, fs.ErrNotExist) && !playsRoles {
		if onPath, pathErr := exec.LookPath(name); pathErr == nil {
			return onPath, nil
		}
		return "", fmt.Errorf("%w, and it is not on the PATH", err)
	}
	return path, err
}

// HowToInstall says how to get the programs that Find looks for.
func HowToInstall() string {
	if playsRoles {
		return "install both programs in one folder, with `go install ./cmd/...`"
	}
	return "in your module, run `go install " + version.Module + "/cmd/sandcheck-probe " + version.Module + "/cmd/sandcheck-lab`; " +
		"put both beside your program or on the PATH, or name their folder in Options.Programs"
}

// FindLab returns the small sandcheck-lab of this very version, and else this program if it can stand in.
func FindLab(folder string) (string, error) {
	path, err := Find(folder, "sandcheck-lab")
	if err == nil {
		err = checkVersion(path)
	}
	if err != nil && playsRoles {
		return self, nil
	}
	return path, err
}

func checkVersion(path string) error {
	build, err := buildinfo.ReadFile(path)
	if err != nil {
		return err
	}
	// A module that is replaced by a folder has no version to compare.
	isUnknown := !playsRoles && version.String() == version.Unstamped
	switch its := version.In(build); {
	case build.Path != version.Module+"/cmd/sandcheck-lab":
		return fmt.Errorf("%s is another program, %s", path, build.Path)
	case its != version.String() && !isUnknown:
		return fmt.Errorf("%s has the version %s, and this program needs %s", path, its, version.String())
	}
	return nil
}
