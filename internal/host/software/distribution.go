package software

import (
	"bufio"
	"bytes"
	"cmp"
	"io/fs"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

const dpkgStatus = "var/lib/dpkg/status"

// distributionOf returns the distribution's package that holds path, or nil. It reads dpkg's files
// itself, as dpkg-query would search the list of every package.
func distributionOf(root fs.FS, path string, debs []string) *controls.Distribution {
	if info, err := fs.Stat(root, dpkgStatus); err != nil || info.Size() == 0 {
		if controls.Within(path, "/usr") && !controls.Within(path, "/usr/local") {
			return &controls.Distribution{}
		}
		return nil
	}
	for _, deb := range debs {
		if owns(root, deb, path) {
			source, version := sourcePackage(root, deb)
			return &controls.Distribution{Ecosystem: ecosystem(root), Package: source, Version: version}
		}
	}
	return nil
}

func owns(root fs.FS, deb, path string) bool {
	list, _ := fs.ReadFile(root, "var/lib/dpkg/info/"+deb+".list")
	for line := range strings.Lines(string(list)) {
		// A package may still list /sbin/runc where /sbin has become a link into /usr.
		if listed := strings.TrimSuffix(line, "\n"); listed == path || "/usr"+listed == path {
			return true
		}
	}
	return false
}

// sourcePackage returns the name and version of a package's source, which advisories go by.
func sourcePackage(root fs.FS, deb string) (name, version string) {
	file, err := root.Open(dpkgStatus)
	if err != nil {
		return "", ""
	}
	defer func() { _ = file.Close() }()
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, 32<<10), 1<<20)
	header := []byte("Package: " + deb)
	for lines.Scan() {
		if !bytes.Equal(lines.Bytes(), header) {
			continue
		}
		fields := map[string]string{}
		for lines.Scan() && len(lines.Bytes()) > 0 {
			key, value, _ := strings.Cut(lines.Text(), ": ")
			fields[key] = value
		}
		if strings.HasSuffix(fields["Status"], " installed") {
			name, version, _ = strings.Cut(fields["Source"], " ")
			return cmp.Or(name, deb), cmp.Or(strings.Trim(version, "()"), fields["Version"])
		}
	}
	return "", ""
}

// ecosystem returns OSV's name for the running release of Debian or Ubuntu, or "".
func ecosystem(root fs.FS) string {
	text, err := fs.ReadFile(root, "etc/os-release")
	if err != nil {
		text, _ = fs.ReadFile(root, "usr/lib/os-release")
	}
	fields := map[string]string{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		fields[key] = strings.Trim(value, `"'`)
	}
	var name string
	switch fields["ID"] {
	case "debian":
		name = "Debian"
	case "ubuntu":
		name = "Ubuntu"
	default:
		return ""
	}
	if release := fields["VERSION_ID"]; release != "" {
		name += ":" + release
	}
	if strings.Contains(fields["VERSION"], "LTS") {
		name += ":LTS"
	}
	return name
}
