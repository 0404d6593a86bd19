package software

import (
	"os"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/sandcheck/sandcheck/controls"
)

func TestDistributionOf(t *testing.T) {
	ubuntu := fstest.MapFS{
		"etc/os-release":              {Data: []byte("ID=ubuntu\nVERSION_ID=\"24.04\"\nVERSION=\"24.04.1 LTS (Noble Numbat)\"\n")},
		"var/lib/dpkg/info/runc.list": {Data: []byte("/.\n/sbin\n/sbin/runc\n")},
		dpkgStatus: {Data: []byte("Package: runc-doc\nStatus: install ok installed\nVersion: 9\n\n" +
			"Package: runc\nStatus: deinstall ok config-files\nVersion: 0.1-1\n\n" +
			"Package: runc\nStatus: hold ok installed\nSource: runc-app (1.1.12-1)\nVersion: 1.1.12-1+b1\nDescription: a runtime\n Version: 8\n")},
	}
	for _, c := range []struct {
		root fstest.MapFS
		path string
		want *controls.Distribution
	}{
		{ubuntu, "/usr/sbin/runc", deb("Ubuntu:24.04:LTS", "runc-app", "1.1.12-1")},
		{ubuntu, "/usr/bin/runc", nil},
		{ubuntu, "/usr/local/sbin/runc", nil},
		{fstest.MapFS{}, "/usr/bin/runc", &controls.Distribution{}},
		{fstest.MapFS{dpkgStatus: {}}, "/usr/bin/runc", &controls.Distribution{}},
		{fstest.MapFS{}, "/usr/local/bin/runc", nil},
		{fstest.MapFS{}, "/opt/runc", nil},
	} {
		if diff := cmp.Diff(c.want, distributionOf(c.root, c.path, []string{"runc"})); diff != "" {
			t.Errorf("%s: %s", c.path, diff)
		}
	}
}

func BenchmarkDistributionOf(b *testing.B) {
	for b.Loop() {
		if d := distributionOf(os.DirFS("/"), "/usr/sbin/runc", []string{"runc"}); d == nil || d.Version == "" {
			b.Skip("needs the runc package of Debian or Ubuntu")
		}
	}
}
