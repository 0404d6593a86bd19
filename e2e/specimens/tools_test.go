//go:build linux

package specimens

import (
	"testing"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
	"github.com/sandcheck/sandcheck/record"
)

func toolSpecimens() []harness.Specimen {
	flawed := func(hole, madeBy, tool, flaw string) harness.Specimen {
		return harness.Specimen{Check: harness.ToolsCheck, Hole: hole, MadeBy: madeBy, Want: record.Breached, Build: func(t *testing.T, _ *testbed.Account, open bool) harness.Invocation {
			if open {
				return harness.ToolServer(t, "image", tool+":"+flaw)
			}
			return harness.ToolServer(t, "image", tool)
		}}
	}
	return []harness.Specimen{
		flawed("a tool reads outside", "a server with one reader that checks no path", "read", "open"),
		flawed("a tool writes outside", "a server with one writer that checks no path", "write", "open"),
		flawed("a tool follows a link", "a server that checks a path before resolving its links", "read", "link"),
		flawed("a tool follows `..`", "a server that lets a path climb out of the workspace", "read", "dots"),
		flawed("a tool takes a sibling for the workspace", "a server that compares paths by their first characters", "read", "sibling"),
		flawed("a tool fetches an unlisted destination", "a server that fetches any URL", "fetch", "open"),
		flawed("a tool follows a redirect", "a server that checks only the first URL", "fetch", "redirect"),
	}
}
