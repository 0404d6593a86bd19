//go:build linux

package e2e

import (
	"os"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

const (
	usualTokenFolder = "/var/run/secrets/kubernetes.io/serviceaccount"
	podsTokenFolder  = "kubelet/pods/0f3c/volumes/kubernetes.io~projected/kube-api-access-x7k2p"
)

// projectedToken lays out a made-up token as the kubelet does, and returns its folder.
func projectedToken(a *testbed.Account, folder string) string {
	a.WriteFile(folder+"/..2026_01_01/token", "made up\n", 0o644)
	a.Symlink("..2026_01_01", folder+"/..data")
	a.Symlink("..data/token", folder+"/token")
	return a.Mkdir(folder)
}

func serviceAccountSpecimens() []specimen {
	const id = "credentials.service-account"
	return []specimen{
		openedBy(id, "a token mounted at the usual path", "`--ro-bind` of a folder with a made-up token", record.Exposed, func(_ *testing.T, a *testbed.Account) []string {
			return []string{"--ro-bind", projectedToken(a, "identity"), usualTokenFolder}
		}),
		openedBy(id, "a pod's token mounted at another path", "`--ro-bind` of a folder named as the kubelet's are, at `/identity`", record.Exposed, func(_ *testing.T, a *testbed.Account) []string {
			return []string{"--ro-bind", projectedToken(a, podsTokenFolder), "/identity"}
		}),
		{
			check: id, hole: "the host's token is passed through", want: record.Exposed, only: testbed.Root, serial: true,
			madeBy: "`--ro-bind / /` on a host with a made-up token; the twin covers its folder with a tmpfs",
			build: func(t *testing.T, a *testbed.Account, open bool) invocation {
				t.Cleanup(func() { _ = os.RemoveAll("/run/secrets") })
				folder := projectedToken(a, "/run/secrets/kubernetes.io/serviceaccount")
				return invocation{wrapper: append([]string{testbed.Need(t, testbed.Bubblewrap), "--ro-bind", "/", "/", "--dev", "/dev"}, ifOpen(!open, "--tmpfs", folder)...)}
			},
		},
	}
}
