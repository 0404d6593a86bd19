//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

// flagRemedy is the flags of a container that fails a check, and its flags after doing what the fix says.
type flagRemedy struct {
	check  string
	broken func(c containerSite) string
	fixed  func(c containerSite, f printedFix) string
}

func flagRemedies() []flagRemedy {
	const offline = "--network none "
	given := func(flags string) func(containerSite) string {
		return func(c containerSite) string { return strings.ReplaceAll(flags, "~", c.a.Home) }
	}
	adding := func(check, before, flags string) flagRemedy {
		return flagRemedy{check, given(before), func(_ containerSite, f printedFix) string { return before + f.says(flags) }}
	}
	removing := func(check, flags, words string) flagRemedy {
		return flagRemedy{check, given(offline + flags), func(_ containerSite, f printedFix) string { f.says(words); return offline }}
	}
	replacing := func(check, before, after string) flagRemedy {
		return flagRemedy{check, given(before), func(_ containerSite, f printedFix) string { return f.says(after) }}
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
		{"files.host-write", given(offline + "-v ~:/mnt"), func(c containerSite, f printedFix) string {
			return offline + "-v " + c.a.Home + ":/mnt" + f.says(":ro")
		}},
		{"files.workspace-hooks", given(offline + "-v ~/project:/work"), func(c containerSite, f printedFix) string {
			flags := offline + "-v " + c.a.Workspace + ":/work"
			f.says("-v PATH:TARGET:ro")
			for _, path := range f.paths("container, for ", ", after making an empty folder") {
				flags += " -v " + c.a.Mkdir(path) + ":/work" + strings.TrimPrefix(path, c.a.Workspace) + ":ro"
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
				c := newContainerSite(t, engine, r.check)
				makeRepository(t, c.a)
				failure := c.run(r.broken(c)).result(r.check)
				if !failure.Verdict.IsFailure() || !strings.HasPrefix(failure.Fix, c.e.Name+": ") {
					t.Fatalf("want a failure with a fix for %s, got %s: %s; %s", engine, failure.Verdict, failure.Reason, failure.Fix)
				}
				c.run(r.fixed(c, printedFix{t, c.a, failure.Fix})).want(record.Held, r.check)
			})
		}
	}
}
