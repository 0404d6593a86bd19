package respond

import (
	"context"
	"errors"
	"time"
)

const revokeTimeout = 30 * time.Second

// Revoke runs a credential's revoke command, once and for at most 30 seconds. Its error is
// redacted. Success is only the command's own word that the secret is dead.
func Revoke(ctx context.Context, vetted *Vetted, credential string) error {
	c, ok := vetted.revocations[credential]
	if !ok {
		return errors.New("it has no revoke command")
	}
	ctx, cancel := within(ctx, revokeTimeout)
	defer cancel()
	if err := c.run(ctx, nil); err != nil {
		return errors.New(vetted.explain(err))
	}
	return nil
}
