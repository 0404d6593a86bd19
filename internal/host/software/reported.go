package software

import (
	"os"
	"os/exec"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

// Reported describes a program from the version that an engine gives for it, which may be all of its
// answer to --version. If it runs on this machine, the package of that version is looked up.
func Reported(name, text string, onThisMachine bool) controls.Software {
	s := controls.Software{Name: name, Version: versionAfter("", strings.TrimPrefix(text, name+" version "))}
	if repacked().MatchString(s.Version) {
		s.Distribution = &controls.Distribution{}
	}
	if !onThisMachine || s.Version == "" {
		return s
	}
	deb, root := name, os.DirFS("/")
	if name == "docker" {
		deb = "docker.io"
	}
	if source, version := sourcePackage(root, deb); strings.HasPrefix(version, s.Version) {
		s.Distribution = &controls.Distribution{Ecosystem: ecosystem(root), Package: source, Version: version}
	} else if path, err := exec.LookPath(name); err == nil && s.Distribution == nil {
		s.Distribution = distributionOf(root, path, nil)
	}
	return s
}

// repacked matches the marks that distributions put in a version.
var repacked = pattern(`[+~](ds|dfsg)|ubuntu`)
