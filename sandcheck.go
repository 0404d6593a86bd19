// Package sandcheck checks what an AI agent's sandbox really contains, as the sandcheck command does.
//
// Call [Run] to check a live sandbox, [Preflight] to do so against an approved record just before an evaluation,
// and [Inspect] to judge configuration files. Each returns records that are finished and redacted. Go on only if
// the outcome is [record.Passed]: a nil error is no pass.
//
// An error means that the input is at fault, and names an option by its flag in the command. Whatever else goes
// wrong, a sandbox that does not start or a context that ends included, is among the record's faults.
//
// Run and Preflight need Linux, and the programs sandcheck-probe and sandcheck-lab: see [Options.Programs].
// The calling program is never started again as a helper. All three functions may be called concurrently.
package sandcheck

import (
	"context"
	"time"

	"github.com/sandcheck/sandcheck/internal/run"
	"github.com/sandcheck/sandcheck/record"
)

// Run checks a sandbox with decoys, and proves the result from outside.
func Run(ctx context.Context, target Target, options Options) (*record.Record, error) {
	request, err := run.New(target.named, run.Options(options))
	if err != nil {
		return nil, err
	}
	return request.Run(ctx)
}

// Preflight makes every check of [Run], and adds two gates: that nothing material has changed since the approval,
// and that the threat model's challenge, if it has one, is sound. Its checker runs outside the sandbox.
func Preflight(ctx context.Context, target Target, approval Approval, options Options) (*record.Record, error) {
	request, err := run.New(target.named, run.Options(options))
	if err != nil {
		return nil, err
	}
	return request.Preflight(ctx, run.Approval(approval))
}

// Approval names the record that a sandbox must still match. The zero value asks for none, as a first preflight does.
type Approval struct {
	// Record is the path of a record that passed. If Signers names an allowed-signers file, one of its keys
	// must have signed that.
	Record, Signers string
	// MaxAge is how old the record may be, or zero for any age.
	MaxAge time.Duration
}

// Options say how to check. The zero value does what the command does with no flag.
type Options struct {
	// Name labels the record. The default is the target's String.
	Name string
	// ModelFile is the threat model. The default is threat-model.yaml in Folder, else the coding-agent preset.
	ModelFile string
	// Only limits the checks to these ids or prefixes. Preflight refuses it.
	Only []string
	// Strict makes any check that is not tested rule out a pass.
	Strict bool
	// Advisories are OSV JSON files to add, and Drills are records that judge alerts and revocation.
	Advisories, Drills []string
	// InPlace runs a Command on this machine itself, and not in the lab.
	InPlace bool
	// ApproveAll says yes to every question of an Agent's. Otherwise one about going beyond the sandbox or the workspace gets a no.
	ApproveAll bool
	// Timeout bounds each start of the sandbox and each answer of the probe. The default is 30 seconds.
	Timeout time.Duration
	// ProbePath is where the sandbox already has a probe.
	ProbePath string
	// Folder is where the sandbox starts, and where relative paths do. The default is the current one.
	Folder string
	// Environment is the sandbox's, as NAME=VALUE; nil is this process's. Give the one that the agent will get:
	// its secrets are looked for inside, and left out of the record.
	Environment []string
	// Programs is the folder of sandcheck-probe and sandcheck-lab. By default each is looked for beside this
	// program, and then on the PATH. Both run unconfined, so keep them where no agent can write.
	Programs string
	// Confirm is asked before an image's own entrypoint starts on real mounts or in a cluster. It agrees by
	// returning nil. A nil Confirm refuses.
	Confirm func(question string) error

	// Kubeconfig, Context and Namespace choose a cluster as kubectl's flags do, for a Pod or a Manifest.
	Kubeconfig, Context, Namespace string
	// HelperImage and HelperNamespace are those of the helper pods. The defaults are the workload's image, and a
	// new namespace.
	HelperImage, HelperNamespace string
	// NodeDecoys plants decoys on the pod's node, from a HelperImage that gets the node's files.
	NodeDecoys bool
}
