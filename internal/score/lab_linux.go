package score

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/host/reaper"
	"github.com/sandcheck/sandcheck/internal/score/guest"
	"github.com/sandcheck/sandcheck/internal/score/wire"
)

// runInLab stands in for a boot. Its result is never a panic.
func (b *bench) runInLab(ctx context.Context, extra *guest.Files, plan []byte, limit time.Duration) (*guest.Result, error) {
	archives, err := b.openArchives(extra)
	defer child.CloseAll(archives)
	if err != nil {
		return nil, err
	}
	l, err := lab.Build(ctx, "", nil, false)
	if err != nil {
		return nil, err
	}
	defer l.Close()

	var readEnds, writeEnds [3]*os.File
	for i := range readEnds {
		if readEnds[i], writeEnds[i], err = os.Pipe(); err != nil {
			return nil, err
		}
		defer readEnds[i].Close()
		defer writeEnds[i].Close()
	}
	streams := []*os.File{readEnds[0], writeEnds[1], writeEnds[2]}
	_, err = l.Reaper.Start(reaper.Command{Arguments: []string{b.guestProgram, wire.LabRole}, Folder: "/"}, append(streams, archives...)...)
	child.CloseAll(streams)
	if err != nil {
		return nil, err
	}
	go writeEnds[0].Write(plan) //nolint:errcheck // The watcher says so if it gets no plan.

	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer context.AfterFunc(bounded, func() { child.CloseAll(readEnds[1:]) })()
	channel, err := io.ReadAll(io.LimitReader(readEnds[1], guest.DefaultMaxOutput))
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
		return &guest.Result{Ending: guest.TimedOut, Channel: channel}, nil
	case len(channel) == guest.DefaultMaxOutput:
		return &guest.Result{Ending: guest.Flooded, Channel: channel}, nil
	case len(channel) == 0:
		complaint, _ := io.ReadAll(io.LimitReader(readEnds[2], 1024))
		return nil, fmt.Errorf("the watcher did not start: %q", strings.TrimSpace(string(complaint)))
	}
	return &guest.Result{Ending: guest.PoweredOff, Channel: channel}, nil
}

// openArchives returns the image, and then the files of this run alone.
func (b *bench) openArchives(extra *guest.Files) ([]*os.File, error) {
	scratch, err := os.MkdirTemp(b.cache, "run-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // The open file outlives it.
	packed, err := extra.Image(scratch)
	if err != nil {
		return nil, err
	}
	image, errImage := os.Open(b.image.Path)
	own, errOwn := os.Open(packed.Path)
	return []*os.File{image, own}, errors.Join(errImage, errOwn)
}

// labIdentity changes with whatever may change what the lab can do.
func labIdentity() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return fmt.Sprint(cmp.Or(string(boot), time.Now().String()), os.Geteuid())
}
