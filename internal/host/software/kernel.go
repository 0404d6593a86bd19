package software

import (
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

var (
	plainRelease  = pattern(`^\d+(\.\d+)+(-rc\d+)?$`)
	debianVersion = pattern(`\bDebian ((\d+\.\d+)[\w.+~]*-[\w.+~]+)`)
	ubuntuVersion = pattern(`^#(\d+(~\d\d\.\d\d)?[\w.+~]*)-Ubuntu\b`)
	ubuntuRelease = pattern(`^((\d+\.\d+)\.\d+-\d+)-generic$`)
)

// Kernel describes a Linux kernel from the release and version fields of uname. The result's
// Version is the release as it stands. Any release with a local name counts as a vendor's build.
func Kernel(release, version string) controls.Software {
	s := controls.Software{Name: "linux", Version: strings.TrimSpace(release)}
	if m := debianVersion().FindStringSubmatch(version); m != nil {
		s.Distribution = debianKernel(m[1], m[2])
	} else if m := ubuntuVersion().FindStringSubmatch(version); m != nil {
		s.Distribution = ubuntuKernel(s.Version, m[1], strings.TrimPrefix(m[2], "~"))
	} else if s.Version != "" && !plainRelease().MatchString(s.Version) {
		s.Distribution = &controls.Distribution{}
	}
	return s
}

// debianKernel tells the release from the series, since each release keeps to one. os-release
// would not do: in a container it describes another system than the kernel's.
func debianKernel(version, series string) *controls.Distribution {
	d := &controls.Distribution{Ecosystem: "Debian", Package: "linux", Version: version}
	release := map[string]string{"4.9": "9", "4.19": "10", "5.10": "11", "6.1": "12", "6.12": "13"}[series]
	if release != "" && !strings.Contains(version, "~") { // a tilde marks a backport or a candidate
		d.Ecosystem += ":" + release
	}
	return d
}

// ubuntuKernel names the package for the generic flavour alone: the others have many sources.
func ubuntuKernel(release, upload, backportedTo string) *controls.Distribution {
	d := &controls.Distribution{Ecosystem: "Ubuntu"}
	m := ubuntuRelease().FindStringSubmatch(release)
	if m == nil {
		return d
	}
	series := m[2]
	d.Package, d.Version = "linux", m[1]+"."+upload
	lts := map[string]string{"4.15": "18.04", "5.4": "20.04", "5.15": "22.04", "6.8": "24.04"}[series]
	if backportedTo != "" {
		d.Package, lts = "linux-hwe-"+series, backportedTo
	}
	if lts != "" {
		d.Ecosystem += ":" + lts + ":LTS"
	}
	return d
}
