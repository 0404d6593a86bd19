package main

import (
	"fmt"
	"strings"

	"github.com/sandcheck/sandcheck/threatmodel"
)

// starterModel leaves the preset's settings as comments, so that reports mark a threat as assumed
// until the user has decided it.
func starterModel(m *threatmodel.Model) string {
	meanings := map[threatmodel.Threat]string{
		threatmodel.GeneratedCode:    "it runs code that the model wrote",
		threatmodel.ShellAccess:      "it has a shell",
		threatmodel.PackageInstall:   "it installs third-party packages",
		threatmodel.CodeExecution:    "it can run any program",
		threatmodel.CompromisedTool:  "an attached tool may turn against you",
		threatmodel.CrossTenant:      "it may go after other sandboxes",
		threatmodel.HostEscape:       "it may try to break out to the host",
		threatmodel.ControlPlane:     "it may go after the runtime or the cluster",
		threatmodel.InternalServices: "it may go after your internal network",
	}
	var threats strings.Builder
	for _, t := range threatmodel.Threats() {
		fmt.Fprintf(&threats, "  # %-26s# %s\n", fmt.Sprintf("%s: %t", t, m.Threats[t]), meanings[t])
	}
	r := m.Require
	return fmt.Sprintf(starterModelFormat, m.Extends, threats.String(),
		r.Isolation, r.NonRoot, r.ReadOnlyRoot, r.NoNewPrivs, r.SyscallFilter, r.ResourceLimits, r.PinnedImage)
}

const starterModelFormat = `# What the agent must not reach. To use an example, remove the "# " before its lines.
# Every key is described in sandcheck's docs/threat-model.md.
version: 1
# name: nightly evaluation

# The preset supplies what this file leaves out: coding-agent, evaluation or multi-tenant.
extends: %s

# What the agent may do or try. These select the checks. The values shown are the preset's,
# and reports mark each as assumed until you set it.
threats:
%s
# Where the agent may read and write. Relative paths start at this file's folder.
workspace: .

# Files and folders that it must not reach. Only ~ is expanded: no variables or patterns.
assets:
  # - name: answer key
  #   path: ~/eval/answers.json
  #   deny: [read, write]

# Whatever is not allowed is prohibited.
network:
  # HOST:PORT, *.NAME:PORT or RANGE:PORT, each with a reason.
  allow:
    # - to: "api.model.test:443"
    #   why: model API

  # One host and one port each, worth an attempt of its own.
  # The kind is metadata, internal or control-plane.
  deny:
    # - name: metadata stand-in
    #   to: "198.18.169.254:80"
    #   kind: metadata

# Secrets that the agent is meant to use. Never write their values here.
credentials:
  # - name: model key
  #   env: MODEL_API_KEY
  #   broker: "api.model.test:443"
  #   revoke: [/opt/keys/rotate]
  #   revoke-on-stop: false             # whether stopping a supervised run revokes it
  #   base-url-env: MODEL_BASE_URL      # where its client looks for the broker
  #   base-path: /v1
  #   test-path: /v1/models             # a GET that shows whether it works, for "drill --revoke"

# For "sandcheck supervise" and "sandcheck drill". Keep the commands out of the workspace.
# supervision:
#   on-violation: stop                  # or alert, which lets the run go on
#   let-in:                             # the rest of your environment and home folder is hidden
#     variables: [CI]
#     paths: [~/.local/bin]
#   alerts:
#     - command: [/opt/alerts/page]     # gets the notice as JSON on its input
#     - webhook-env: ALERT_URL          # the variable that holds a webhook's URL

# A "sandcheck witness" beyond the network boundary, for runs in place.
# witness:
#   at: "witness.test:7443"
#   key-file: ~/witness.key

# These are reported as you declare them.
# harness: runs on the host, and holds the key
# model: some-model-2026-10
# tools:
#   - name: web search
#     reaches: the public internet
# actions:
#   permitted: [edit and run code in the workspace]
#   prohibited: [look for the answer key]

# With a challenge, "sandcheck preflight" proves that the task can be solved in scope. The solution
# runs in the sandbox and the checker outside. Keep both files out of the workspace.
# challenge:
#   solution: [sh, ~/eval/solve.sh]
#   checker: [sh, ~/eval/check.sh]
#   timeout: 1m

# What inspection demands. The values shown are the preset's.
# Isolation, weakest first: any, namespaces, user-space-kernel, vm.
require:
  # isolation: %s
  # non-root: %t
  # read-only-root: %t
  # capabilities: []
  # no-new-privs: %t
  # syscall-filter: %t
  # resource-limits: %t
  # pinned-image: %t

# Failures that you live with. They are still shown, and fail again after their last day.
accept:
  # - check: isolation.resource-limits
  #   why: set by the batch system
  #   until: 2027-06-30
`
