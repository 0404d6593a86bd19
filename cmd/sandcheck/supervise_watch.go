package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandcheck/sandcheck/internal/supervise"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

func watchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "watch [RUN]",
		Short: "Follow a supervised run from another terminal",
		Long: `Print every event of a run of "sandcheck supervise", from its start until it ends. RUN is the id that
the run printed, or its last part, and is needed only if there are several or it has ended.`,
		Example: "  sandcheck watch",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			home, err := supervise.FindHome(os.Environ(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			log, err := os.Open(home.Log())
			if err != nil {
				return fmt.Errorf("open the run's log: %w", err)
			}
			defer log.Close()
			return printEvents(cmd.OutOrStdout(), &growingLog{cmd.Context(), log, home})
		},
	}
}

func printEvents(screen io.Writer, log io.Reader) error {
	var last event.Kind
	for decoder := json.NewDecoder(bufio.NewReader(log)); ; {
		var e event.Event
		switch err := decoder.Decode(&e); {
		case errors.Is(err, io.EOF) && last == event.Ended:
			return nil
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the log breaks off: the supervisor was killed, or could not write it")
		case err != nil:
			return fmt.Errorf("read the run's log: %w", err)
		case e.Kind == "": // The first line names the format.
			continue
		}
		if e.Kind != event.Dropped {
			last = e.Kind
		}
		if _, err := fmt.Fprintln(screen, eventLine(e)); err != nil {
			return err
		}
	}
}

// growingLog ends only when its run has.
type growingLog struct {
	ctx  context.Context
	file *os.File
	home supervise.Home
}

const watchPause = 100 * time.Millisecond

func (g *growingLog) Read(buffer []byte) (int, error) {
	for g.ctx.Err() == nil {
		if n, err := g.file.Read(buffer); !errors.Is(err, io.EOF) {
			return n, err
		}
		if !g.home.IsRunning() {
			// Its last lines may have come since.
			return g.file.Read(buffer)
		}
		time.Sleep(watchPause)
	}
	return 0, g.ctx.Err()
}
