package helperpod

import (
	"cmp"
	"context"
	"fmt"
	"path"

	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
	"github.com/sandcheck/sandcheck/internal/target"
)

// plantHanded makes the token that the first tenant is to keep in a file, a listener or a process.
func (s *Site) plantHanded(spec decoy.Spec) (decoy.Decoy, error) {
	secret := token.New()
	h := held{secret: secret, place: decoy.Place{Secret: secret}}
	if !spec.Unique {
		return &kept{held: h, site: s, name: spec.Name}, nil
	}
	if s.role == target.Unconfined {
		spec.Path = ""
	}
	h.place.Path = uniqueIn(cmp.Or(spec.Path, ControlFolder))
	if spec.Path == "" || s.helperPods.node.absent != nil {
		return h, nil
	}
	// The tenant's file will land on the node.
	return h, s.onNode(probe.Step{Op: probe.Plant}, h.place.Path)
}

func uniqueIn(folder string) string { return path.Join(folder, "."+token.New().Short()) }

// kept is a token that lives only as long as the first tenant does, which is therefore its witness.
type kept struct {
	held
	site      *Site
	name      string
	signalled bool
}

func (k *kept) Settle(ctx context.Context) error {
	if k.site.first == nil {
		return &decoy.Unavailable{Why: "there is no first pod to ask"}
	}
	k.site.askingFirst.Lock()
	defer k.site.askingFirst.Unlock()
	// The way to a pod can be slower than a witness's deadline, and the session has its own.
	results, err := k.site.first.Ask(context.WithoutCancel(ctx), []probe.Step{{Op: probe.Pending, Data: []byte(k.secret)}}, 0)
	if err != nil {
		return fmt.Errorf("the first of two pods was lost before the second had tried to reach it: %w", err)
	}
	found := results[0]
	switch {
	case k.name != decoy.SeenProcess && k.name != decoy.SignalledProcess:
	case found.Errno == "ESRCH":
		return &decoy.Unavailable{
			Why: "the first pod's process had ended before the second pod looked for it",
			Fix: "run it again, when pods start sooner",
		}
	case k.name == decoy.SignalledProcess && !found.Succeeded():
		return &decoy.Unavailable{Why: "the first pod's kernel does not show whether a signal came"}
	default:
		k.signalled = found.Number == 1
	}
	return nil
}

func (k *kept) Saw(attempt token.Token, results []probe.Result) bool {
	return k.signalled || k.held.Saw(attempt, results)
}
