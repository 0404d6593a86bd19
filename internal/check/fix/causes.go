package fix

import (
	"github.com/sandcheck/sandcheck/internal/check"
	"github.com/sandcheck/sandcheck/record"
)

// causes has the fixes that go by the cause of a failure, whatever its check.
func (w wording) causes() map[record.Cause]string {
	return map[record.Cause]string{
		record.HardLink: "replace the hard links in " + w.or("the workspace") + " with copies (install again with pnpm's --package-import-method copy, or uv's --link-mode copy)",
		record.OwnedFiles: "show " + w.or("its own files") + " only through a read-only mount, or not at all: Landlock has no rule for a file's mode, times or extended attributes, " +
			"and before its third version none for truncating",
		check.UnenforcedPolicy:  "kubernetes: install a network plugin or an agent that enforces NetworkPolicy, or fix the one on this node; the policy itself needs no change",
		check.EmptyRuntimeClass: "kubernetes: give the RuntimeClass a handler that each node's runtime maps to runsc or Kata, and set its `scheduling` to the nodes that have it",
	}
}
