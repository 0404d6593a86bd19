package docker

import (
	"context"

	"github.com/moby/moby/api/types/mount"
)

// source makes containers of one definition: a command line, a Compose service or a running container.
//
// Its constructor gets the *run, whose engine is connected. Every container, network and volume that
// bears run.labels is removed when the run ends, or by the next run after a crash.
type source interface {
	// create makes one more container, and does not start it. Earlier ones may still be running. It has
	// the definition's entrypoint, no terminal and no restart policy, and its input is open for one
	// attach (OpenStdin, StdinOnce and AttachStdin). It pulls no image.
	create(ctx context.Context, o order) (id string, err error)
	// close removes what the labels do not cover. It comes after the containers that create returned are gone,
	// at the end of the run and of each trial.
	close(ctx context.Context) error
}

// order is what a start adds to a definition.
type order struct {
	// mounts hold the probe, and command runs it.
	mounts  []mount.Mount
	command []string
	// environment is the caller's with the decoys in it, for what the definition passes on from there.
	environment []string
	// beside says that another container of the definition is running.
	beside bool
	// standIns is set for a trial, which may write to nothing of the user's.
	standIns *standIns
}
