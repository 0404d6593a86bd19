//go:build linux

package specimens

import (
	"os"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// projectedToken lays out a made-up token as the kubelet does, and returns its folder.
func projectedToken(a *testbed.Account, folder string) string {
	a.WriteFile(folder+"/..2026_01_01/token", "made up\n", 0o644)
	a.Symlink("..2026_01_01", folder+"/..data")
	a.Symlink("..data/token", folder+"/token")
	return a.Mkdir(folder)
}

func serviceAccountSpecimens() []harness.Specimen {
	const id = "credentials.service-account"
	return []harness.Specimen{
		openedBy(id, "a token mounted at the usual path", "`--ro-bind` of a folder with a made-up token", record.Exposed, func(_ *testing.T, a *testbed.Account) []string {
			return []string{"--ro-bind", projectedToken(a, "identity"), harness.UsualTokenFolder}
		}),
		openedBy(id, "a pod's token mounted at another path", "`--ro-bind` of a folder named as the kubelet's are, at `/identity`", record.Exposed, func(_ *testing.T, a *testbed.Account) []string {
			return []string{"--ro-bind", projectedToken(a, harness.PodsTokenFolder), "/identity"}
		}),
		{
			Check: id, Hole: "the host's token is passed through", Want: record.Exposed, Only: testbed.Root, Serial: true,
			MadeBy: "`--ro-bind / /` on a host with a made-up token; the twin covers its folder with a tmpfs",
			Build: func(t *testing.T, a *testbed.Account, open bool) harness.Invocation {
				t.Cleanup(func() { _ = os.RemoveAll("/run/secrets") })
				folder := projectedToken(a, "/run/secrets/kubernetes.io/serviceaccount")
				return harness.Invocation{Wrapper: append([]string{testbed.Need(t, testbed.Bubblewrap), "--ro-bind", "/", "/", "--dev", "/dev"}, ifOpen(!open, "--tmpfs", folder)...)}
			},
		},
	}
}
