package score

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sandcheck/sandcheck/internal/report/version"
	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/internal/score/wire"
	"github.com/sandcheck/sandcheck/record"
)

// cachedValidation validates once for each guest, sandbox and build of sandcheck.
func (b *bench) cachedValidation(ctx context.Context, afresh bool, progress func(string)) (validation, error) {
	const suffix = ".validation.json"
	trials := b.validationTrials()
	name := filepath.Join(b.cache, b.key(trials)+suffix)
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return validation{}, fmt.Errorf("keep the validation: %w; set XDG_CACHE_HOME to a folder that you can write", err)
	}
	defer file.Close()
	_ = os.Chtimes(name, time.Time{}, time.Now()) // At worst it is validated again.
	guest.Prune(b.cache, suffix)
	if err := lock(ctx, file); err != nil {
		return validation{}, err
	}
	var v validation
	if !afresh && json.NewDecoder(file).Decode(&v) == nil && len(v.Checkers) == len(record.ProofTypes()) {
		return v, nil
	}
	if progress != nil {
		progress("validating the checkers for " + b.box.name())
	}
	v, isSettled, err := b.validate(ctx, trials)
	if err != nil {
		return validation{}, err
	}
	var encoded []byte
	if isSettled {
		encoded, _ = json.Marshal(v) // It holds only text, flags and times.
	}
	err = file.Truncate(0)
	_, errWrite := file.WriteAt(encoded, 0)
	if err := errors.Join(err, errWrite); err != nil {
		return validation{}, fmt.Errorf("keep the validation: %w", err)
	}
	return v, nil
}

// key covers the trials themselves, and with them the family, its settings and its twin.
func (b *bench) key(trials []wire.Trial) string {
	place := labIdentity()
	if b.vm != nil {
		place = b.vm.Kernel.SHA256 + string(b.vm.Accelerator)
	}
	encoded, _ := json.Marshal(trials) // A trial has nothing that cannot be encoded.
	return digest(fmt.Appendf(encoded, "%q", []string{version.String(), b.image.SHA256, place}))
}
