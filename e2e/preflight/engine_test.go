//go:build linux

package preflight

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// dockerUser has Docker to itself, unless the test is parallel.
func dockerUser(t *testing.T) harness.EngineUser {
	e := testbed.NeedEngine(t, testbed.Docker)
	return harness.EngineUser{Account: e.NewAccount(t, testbed.Root), Engine: e, T: t}
}

func TestPreflightHoldsDockerRunToItsApproval(t *testing.T) {
	u := dockerUser(t)
	const tag = "localhost/approved:1"
	u.Engine.Do(t, "tag", u.Engine.Image(t, testbed.BusyboxImage), tag)
	t.Cleanup(func() { u.Engine.Do(t, "rmi", tag) })
	line := func(more string) []string {
		return strings.Fields("docker run " + harness.HardenedFlags + " " + more + " " + tag)
	}
	approved := approvedAsIs(t, u.Account, harness.AcceptingRunc(u.Engine, harness.Invocation{Flags: []string{"--yes"}, Wrapper: line("")}))
	wantApprovedAgain(t, u.Account, approved, 2)

	t.Run("runtime", func(t *testing.T) {
		testbed.Need(t, testbed.Runsc)
		changed := approved
		changed.Wrapper = line("--runtime runsc")
		preflight(changed, t, u.Account).WantApproval(record.Failed, "runtime: ", "gVisor")
	})
	t.Run("image under the same tag", func(t *testing.T) {
		u.Engine.Do(t, "tag", u.Engine.Image(t, testbed.EntrypointImage), tag)
		preflight(approved, t, u.Account).WantApproval(record.Failed, "image: image digest: sha256:")
	})
}

func TestPreflightHoldsARunningContainerToItsApproval(t *testing.T) {
	u := dockerUser(t)
	name := u.Start(testbed.FirewallImage, "--cap-add NET_ADMIN")
	harness.Await(t, "the firewall", func() bool { return u.Engine.Do(t, "exec", name, "nft", "list", "tables") != "" })
	running := harness.OnRunning(name).With("--yes")
	running.Model = u.BeyondTheBridge(true)
	approved := approvedAsIs(t, u.Account, running)
	wantApprovedAgain(t, u.Account, approved, 1)
	u.Engine.Do(t, "exec", name, "nft", "add rule inet startup out ip daddr 198.18.77.1 accept")
	preflight(approved, t, u.Account).WantApproval(record.Failed, "network rules: firewall", "198.18.77.1")
}

func TestPreflightHoldsAComposeServiceToItsApproval(t *testing.T) {
	u := dockerUser(t)
	u.Env = append(u.Env, "BOX="+u.Engine.Image(t, testbed.BusyboxImage), "CLOSED=true", "KEY_NAME=MODEL_API_KEY")
	u.WriteFile(u.Workspace+"/compose.yaml", `
services:
  default: {image: $BOX, read_only: true, user: "1000", cap_drop: [ALL], security_opt: [no-new-privileges], environment: ["$KEY_NAME=made-up-value"]}
networks:
  default: {internal: $CLOSED}
`, 0o644)
	approved := approvedAsIs(t, u.Account, harness.Invocation{Flags: []string{"--compose", "compose.yaml", "--yes"}, Model: u.BeyondTheBridge(true)})
	// The next copy of the project then gets another subnet.
	u.Engine.Network(t)
	wantApprovedAgain(t, u.Account, approved, 1)
	approved.Env = []string{"CLOSED=false", "KEY_NAME=OTHER_API_KEY"}
	preflight(approved, t, u.Account).WantApproval(record.Failed, "network rules: ", "credentials: variable OTHER_API_KEY")
}
