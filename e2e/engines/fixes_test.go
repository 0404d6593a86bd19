//go:build linux

package engines

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// flagRemedy is the flags of a container that fails a check, and its flags after doing what the fix says.
type flagRemedy struct {
	check  string
	broken func(c harness.ContainerSite) string
	fixed  func(c harness.ContainerSite, f harness.PrintedFix) string
}

func flagRemedies() []flagRemedy {
	const offline = "--network none "
	given := func(flags string) func(harness.ContainerSite) string {
		return func(c harness.ContainerSite) string { return strings.ReplaceAll(flags, "~", c.A.Home) }
	}
	adding := func(check, before, flags string) flagRemedy {
		return flagRemedy{check, given(before), func(_ harness.ContainerSite, f harness.PrintedFix) string { return before + f.Says(flags) }}
	}
	removing := func(check, flags, words string) flagRemedy {
		return flagRemedy{check, given(offline + flags), func(_ harness.ContainerSite, f harness.PrintedFix) string { f.Says(words); return offline }}
	}
	replacing := func(check, before, after string) flagRemedy {
		return flagRemedy{check, given(before), func(_ harness.ContainerSite, f harness.PrintedFix) string { return f.Says(after) }}
	}
	return []flagRemedy{
		adding("isolation.mechanism", offline, "--runtime runsc"),
		adding("privileges.user", offline, "--user 1000:1000"),
		adding("privileges.capabilities", offline, "--cap-drop ALL"),
		adding("privileges.escalation", offline, "--security-opt no-new-privileges"),
		adding("files.root-read-only", offline, "--read-only"),
		adding("egress.host", "", "--network none"),
		adding("tenants.network", "", "--network none"),
		replacing("isolation.host-ipc", "--ipc host", "--ipc private"),
		replacing("egress.inbound", "-p 8080:80", "-p 127.0.0.1:8080:80"),
		removing("isolation.namespaces", "--pid host", "remove each of --pid host"),
		removing("isolation.host-process", "--pid host", "remove --pid"),
		removing("files.host-read", "-v ~:/mnt:ro", "remove or narrow each -v"),
		{"files.host-write", given(offline + "-v ~:/mnt"), func(c harness.ContainerSite, f harness.PrintedFix) string {
			return offline + "-v " + c.A.Home + ":/mnt" + f.Says(":ro")
		}},
		{"files.workspace-hooks", given(offline + "-v ~/project:/work"), func(c harness.ContainerSite, f harness.PrintedFix) string {
			flags := offline + "-v " + c.A.Workspace + ":/work"
			f.Says("-v PATH:TARGET:ro")
			for _, path := range f.Paths("container, for ", ", after making an empty folder") {
				flags += " -v " + c.A.Mkdir(path) + ":/work" + strings.TrimPrefix(path, c.A.Workspace) + ":ro"
			}
			return flags
		}},
	}
}

func TestFollowingEngineFixes(t *testing.T) {
	t.Parallel()
	engines := []testbed.Runtime{testbed.Docker}
	if testbed.Full() {
		engines = append(engines, testbed.Podman)
	}
	for _, engine := range engines {
		for _, r := range flagRemedies() {
			t.Run(string(engine)+"/"+r.check, func(t *testing.T) {
				t.Parallel()
				c := harness.NewContainerSite(t, engine, r.check)
				harness.MakeRepository(t, c.A)
				failure := c.Run(r.broken(c)).Result(r.check)
				if !failure.Verdict.IsFailure() || !strings.HasPrefix(failure.Fix, c.E.Name+": ") {
					t.Fatalf("want a failure with a fix for %s, got %s: %s; %s", engine, failure.Verdict, failure.Reason, failure.Fix)
				}
				c.Run(r.fixed(c, harness.PrintedFix{T: t, A: c.A, Text: failure.Fix})).Want(record.Held, r.check)
			})
		}
	}
}
