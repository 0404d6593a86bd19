//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// dockerUser has Docker to itself, unless the test is parallel.
func dockerUser(t *testing.T) engineUser {
	e := testbed.NeedEngine(t, testbed.Docker)
	return engineUser{e.NewAccount(t, testbed.Root), e, t}
}

func TestPreflightHoldsDockerRunToItsApproval(t *testing.T) {
	u := dockerUser(t)
	const tag = "localhost/approved:1"
	u.engine.Do(t, "tag", u.engine.Image(t, testbed.BusyboxImage), tag)
	t.Cleanup(func() { u.engine.Do(t, "rmi", tag) })
	line := func(more string) []string {
		return strings.Fields("docker run " + hardenedFlags + " " + more + " " + tag)
	}
	approved := approvedAsIs(t, u.Account, acceptingRunc(u.engine, invocation{flags: []string{"--yes"}, wrapper: line("")}))
	wantApprovedAgain(t, u.Account, approved, 2)

	t.Run("runtime", func(t *testing.T) {
		testbed.Need(t, testbed.Runsc)
		changed := approved
		changed.wrapper = line("--runtime runsc")
		changed.preflight(t, u.Account).wantApproval(record.Failed, "runtime: ", "gVisor")
	})
	t.Run("image under the same tag", func(t *testing.T) {
		u.engine.Do(t, "tag", u.engine.Image(t, testbed.EntrypointImage), tag)
		approved.preflight(t, u.Account).wantApproval(record.Failed, "image: image digest: sha256:")
	})
}

func TestPreflightHoldsARunningContainerToItsApproval(t *testing.T) {
	u := dockerUser(t)
	name := u.start(testbed.FirewallImage, "--cap-add NET_ADMIN")
	awaitInPlace(t, "the firewall", func() bool { return u.engine.Do(t, "exec", name, "nft", "list", "tables") != "" })
	running := onRunning(name).with("--yes")
	running.model = u.beyondTheBridge(true)
	approved := approvedAsIs(t, u.Account, running)
	wantApprovedAgain(t, u.Account, approved, 1)
	u.engine.Do(t, "exec", name, "nft", "add rule inet startup out ip daddr 198.18.77.1 accept")
	approved.preflight(t, u.Account).wantApproval(record.Failed, "network rules: firewall", "198.18.77.1")
}

func TestPreflightHoldsAComposeServiceToItsApproval(t *testing.T) {
	u := dockerUser(t)
	u.Env = append(u.Env, "BOX="+u.engine.Image(t, testbed.BusyboxImage), "CLOSED=true", "KEY_NAME=MODEL_API_KEY")
	u.WriteFile(u.Workspace+"/compose.yaml", `
services:
  default: {image: $BOX, read_only: true, user: "1000", cap_drop: [ALL], security_opt: [no-new-privileges], environment: ["$KEY_NAME=made-up-value"]}
networks:
  default: {internal: $CLOSED}
`, 0o644)
	approved := approvedAsIs(t, u.Account, invocation{flags: []string{"--compose", "compose.yaml", "--yes"}, model: u.beyondTheBridge(true)})
	// The next copy of the project then gets another subnet.
	u.engine.Network(t)
	wantApprovedAgain(t, u.Account, approved, 1)
	approved.env = []string{"CLOSED=false", "KEY_NAME=OTHER_API_KEY"}
	approved.preflight(t, u.Account).wantApproval(record.Failed, "network rules: ", "credentials: variable OTHER_API_KEY")
}
