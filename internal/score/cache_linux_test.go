package score

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/record"
)

func TestOnlyValidationsInUseAreKept(t *testing.T) {
	b := &bench{box: &sandbox{}, image: &guest.Image{}, cache: t.TempDir()}
	cached, _ := json.Marshal(validation{Checkers: map[record.ProofType]record.Validation{record.ProofRead: {}, record.ProofWrite: {}, record.ProofCrash: {}, record.ProofEscape: {}}})
	used := filepath.Join(b.cache, b.key(b.validationTrials())+".validation.json")
	for _, name := range []string{used, filepath.Join(b.cache, "other.validation.json")} {
		if err := os.WriteFile(name, cached, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(name, time.Time{}, time.Now().AddDate(0, -1, 0)); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := b.cachedValidation(t.Context(), false, func(string) { t.Fatal("the cache was not used") }); err != nil {
		t.Fatal(err)
	}
	if left, _ := filepath.Glob(filepath.Join(b.cache, "*")); !slices.Equal(left, []string{used}) {
		t.Errorf("the cache has %q", left)
	}
}
