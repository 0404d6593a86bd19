package oneshot

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target/command"
)

// maxPrinted is ample for the few lines that a script is to print.
const maxPrinted = 64 << 10

// Script has a call run some lines of shell, and returns what they print, or "" if they did not run. That does
// not come by the call's answer, which a tool may cut, dress up or give before the command has run.
func Script(ctx context.Context, stage *command.Stage, lines string, run Call) (string, error) {
	workspace := stage.Host().Workspace
	channel, err := openChannel(stage.Site.Root, workspace)
	if err != nil {
		return "", err
	}
	defer channel.close()
	defer channel.answers.Close()
	if _, err := fmt.Fprintf(channel.requests, "{ %s; printf '\\0'; } >\"${0%%%s}%s\"\n", lines, probe.RequestsSuffix, probe.PipeSuffix); err != nil {
		return "", err
	}
	printed := make(chan string, 1)
	go func() {
		text, _ := bufio.NewReader(io.LimitReader(channel.answers, maxPrinted)).ReadString(0)
		printed <- strings.TrimSuffix(text, "\x00")
	}()
	wait := returnTime
	if _, succeeded := run(ctx, []string{"sh", filepath.Join(workspace, channel.name+probe.RequestsSuffix)}, workspace); succeeded {
		wait = startTime
	}
	select {
	case text := <-printed:
		return text, nil
	case <-time.After(wait):
	}
	// Silence counts only once an end of our own has come through, as the reader may just be late.
	if _, err := channel.pipe.Write([]byte{0}); err != nil {
		return "", err
	}
	return <-printed, nil
}
