package probe

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// attach puts a channel's files in the place of standard input and output, for a sandbox that passes
// on neither. A FIFO can be written on a read-only mount, and a plain file from another kernel.
func attach(channel string) error {
	requests, err := os.Open(channel + RequestsSuffix)
	if err != nil {
		return err
	}
	answers, err := unix.Open(channel+PipeSuffix, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		answers, err = unix.Open(channel+AnswersSuffix, unix.O_WRONLY|unix.O_APPEND|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return &os.PathError{Op: "open", Path: channel + AnswersSuffix, Err: err}
	}
	input, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	if err := errors.Join(unix.SetNonblock(answers, false), unix.Dup3(answers, 1, 0), unix.Dup3(int(input.Fd()), 0, 0)); err != nil {
		return err
	}
	go func() {
		defer feed.Close()
		Follow(feed, requests)
	}()
	return errors.Join(unix.Close(answers), input.Close())
}

// followInterval is how often a plain file is looked at, as nothing tells another kernel of its growth.
const followInterval = time.Millisecond

// Follow copies a file as it grows, until either end fails or is closed.
func Follow(to io.Writer, from io.Reader) {
	buffer := make([]byte, 32<<10)
	for ; ; time.Sleep(followInterval) {
		// The bare interfaces keep the copy to plain reads and writes, which any filter allows.
		if _, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer); err != nil {
			return
		}
	}
}
