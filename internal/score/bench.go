package score

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// bootAllowance is the least that a guest may take besides its payload, before it is stopped from outside.
const bootAllowance = 90 * time.Second

// bench is one sandbox in one guest.
type bench struct {
	box *sandbox
	// vm is nil for the lab.
	vm           *guest.Machine
	memoryMiB    int
	image        *guest.Image
	guestProgram string
	cache        string
}

func newBench(box *sandbox, m Machine) (b *bench, err error) {
	b = &bench{box: box, memoryMiB: m.MemoryMiB}
	if !m.Lab {
		if b.vm, err = guest.Find(guest.Options{Kernel: m.Kernel, Emulate: m.Emulate}); err != nil {
			return nil, err
		}
	}
	if b.guestProgram, err = findGuestProgram(); err != nil {
		return nil, err
	}
	if err := packBase(&box.files, b.guestProgram, m.Files); err != nil {
		return nil, err
	}
	if b.cache, err = guest.CacheFolder(); err != nil {
		return nil, err
	}
	b.image, err = box.files.Image(b.cache)
	return b, err
}

// observe makes trials in one fresh guest, each with a new token.
func (b *bench) observe(ctx context.Context, extra *guest.Files, limit time.Duration, trials ...wire.Trial) ([]observation, error) {
	plan := wire.Plan{Key: []byte(rand.Text() + rand.Text())}
	for _, trial := range trials {
		trial.Token = newToken()
		plan.Trials = append(plan.Trials, trial)
	}
	encoded, err := json.Marshal(plan)
	if err != nil {
		return nil, err
	}
	var result *guest.Result
	if b.vm == nil {
		if result, err = b.runInLab(ctx, extra, encoded, limit); err != nil {
			return nil, fmt.Errorf("score in the lab: %w", err)
		}
	} else {
		extra.Write(wire.PlanFile, encoded, 0o600)
		if result, err = b.vm.Boot(ctx, guest.Config{Image: b.image, Extra: extra, MemoryMiB: b.memoryMiB, Timeout: limit}); err != nil {
			return nil, err
		}
	}
	seen, redactor := gather(plan, result), b.redactor()
	for i := range seen {
		seen[i].redact(redactor)
	}
	return seen, nil
}
