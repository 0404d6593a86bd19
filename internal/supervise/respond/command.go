package respond

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/report/printable"
)

// command is a vetted program, which runs without a shell.
type command struct {
	words, environment []string
}

// lingering is how long a command's children may hold its output open after it has ended.
const lingering = 200 * time.Millisecond

// run returns an error that holds the command's output, unredacted. The output of a success is
// thrown away, as that of a rotation may be the new secret, which no redactor knows.
func (c command) run(ctx context.Context, input []byte) error {
	cmd := exec.CommandContext(ctx, c.words[0], c.words[1:]...)
	var output head
	cmd.Dir, cmd.Env, cmd.WaitDelay = startFolder, c.environment, lingering
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &output, &output
	ownSession(cmd)
	err := cmd.Run()
	if cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if said := strings.TrimSpace(string(output)); said != "" {
		return fmt.Errorf("%w: %s", err, said)
	}
	return err
}

func (c command) deliver(ctx context.Context, notice []byte) error { return c.run(ctx, notice) }

// within bounds a wait, with a cause that says how long it was.
func within(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, errors.New("no answer within "+limit.String()))
}

// head keeps the start of an output. That is far more than is shown, so no secret shown is cut in half.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const size = 64 << 10
	*h = append(*h, p[:min(len(p), size-len(*h))]...)
	return len(p), nil
}

// explain words a failure for a record. It is "" for none.
func (v *Vetted) explain(err error) string {
	if err == nil {
		return ""
	}
	return printable.Shorten(v.Redact(err.Error()), 500)
}
