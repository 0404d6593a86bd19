package oneshot

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/target/local"
)

// channel is the way to talk to a probe that a call starts, as a call has no input stream and answers
// only at its end. Its files lie in the lab's workspace, which the sandbox has anyway.
type channel struct {
	name           string
	requests, pipe *os.File
	// answers has what the probe writes to either of its two files.
	answers *io.PipeReader
	files   []*os.File
}

func openChannel(root *os.File, workspace string) (_ *channel, err error) {
	c := &channel{name: survey.RunFilePrefix + local.NewName()}
	defer func() {
		if err != nil {
			child.CloseAll(c.files)
			err = fmt.Errorf("make the probe's channel in the workspace: %w", err)
		}
	}()
	folder, err := unix.Openat2(int(root.Fd()), workspace, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, err
	}
	defer unix.Close(folder)
	if err := unix.Mkfifoat(folder, c.name+probe.PipeSuffix, 0o600); err != nil {
		return nil, err
	}
	const created = unix.O_CREAT | unix.O_EXCL
	for _, file := range []struct {
		suffix string
		flags  int
	}{
		{probe.RequestsSuffix, unix.O_WRONLY | unix.O_APPEND | created},
		// As one of its writers, sandcheck meets no end of the FIFO before the probe has opened it.
		{probe.PipeSuffix, unix.O_RDWR | unix.O_NONBLOCK},
		{probe.AnswersSuffix, unix.O_RDONLY | created},
	} {
		fd, err := unix.Openat(folder, c.name+file.suffix, file.flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return nil, err
		}
		c.files = append(c.files, os.NewFile(uintptr(fd), c.name+file.suffix))
		// The sandbox may be another user. Nobody outside the lab sees the files.
		if err := unix.Fchmod(fd, 0o666); err != nil {
			return nil, err
		}
	}
	var merged *io.PipeWriter
	c.requests, c.pipe = c.files[0], c.files[1]
	c.answers, merged = io.Pipe()
	for _, file := range c.files[1:] {
		go func() {
			probe.Follow(merged, file)
			_ = merged.Close()
		}()
	}
	return c, nil
}

func (c *channel) close() { child.CloseAll(c.files) }
