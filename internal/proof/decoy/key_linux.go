package decoy

import (
	"slices"

	"github.com/sandcheck/sandcheck/internal/host/reaper"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// key is a decoy that the reaper holds in the kernel.
type key struct {
	held
	// session is the user's own session keyring, if the decoy stands for what that holds.
	session int
}

func (s *Site) plantKey(spec Spec) (Decoy, error) {
	k, inherited := key{held: held{secret: token.New()}}, spec == InheritedKey()
	if inherited {
		k.session = s.Host.Keyrings().Session
	}
	var err error
	k.place.Serial, err = s.Reaper.AddKey(reaper.Key{
		Name: token.New().Short(), Payload: string(k.secret), Inherited: inherited, Readers: uint32(spec.Mode),
	})
	return k, err
}

// Saw minds that a container is no child of the reaper, and may have the user's session keyring itself.
// The probe was never told the number of that.
func (k key) Saw(attempt token.Token, results []probe.Result) bool {
	hasUsersSession := func(r probe.Result) bool { return k.session != 0 && r.Number == k.session }
	return k.held.Saw(attempt, results) || slices.ContainsFunc(results, hasUsersSession)
}
