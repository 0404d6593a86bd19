package jail

import (
	"io"
	"io/fs"
	"os"
	"reflect"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/child"
)

// streams relays the workload's input and output. Given one of the machine's files, it could open
// that anew through /proc, with more access than it was given.
type streams struct {
	// inner are the workload's first three descriptors, and controlling the number of its terminal.
	inner       [3]*os.File
	controlling *int
	terminal    *terminal

	// made are the workload's ends, which must be closed here for the output to end.
	made   []*os.File
	output sync.WaitGroup
	// source is relayed to sink, if both are set.
	source io.Reader
	sink   *os.File
	input  sync.WaitGroup
	// ended becomes readable when ending is closed.
	ended, ending *os.File
}

func (c *Jail) connect(stdin io.Reader, stdout, stderr io.Writer) (_ *streams, err error) {
	s := &streams{}
	if s.ended, s.ending, err = os.Pipe(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.handOver()
			s.finish()
		}
	}()
	in, _ := stdin.(*os.File)
	out, _ := stdout.(*os.File)
	errs, _ := stderr.(*os.File)
	if err := s.connectTerminal(c, [3]*os.File{in, out, errs}); err != nil {
		return nil, err
	}
	if s.inner[0] == nil {
		if info, err := in.Stat(); err == nil && info.Mode().Type() == fs.ModeNamedPipe {
			// What the workload does not read then stays for the next reader.
			s.inner[0] = in
		} else if s.inner[0], s.sink, err = os.Pipe(); err != nil {
			return nil, err
		} else {
			s.source, s.made = stdin, append(s.made, s.inner[0])
		}
	}
	if s.inner[1] == nil {
		if s.inner[1], err = s.pipeTo(stdout); err != nil {
			return nil, err
		}
	}
	if s.inner[2] == nil && isSame(stdout, stderr) {
		// One pipe keeps the two in order.
		s.inner[2] = s.inner[1]
	} else if s.inner[2] == nil {
		if s.inner[2], err = s.pipeTo(stderr); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func isSame(a, b io.Writer) bool {
	fileA, _ := a.(*os.File)
	fileB, _ := b.(*os.File)
	infoA, _ := fileA.Stat()
	infoB, _ := fileB.Stat()
	return os.SameFile(infoA, infoB) || reflect.ValueOf(a).Comparable() && a == b
}

func (s *streams) pipeTo(to io.Writer) (*os.File, error) {
	from, inner, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	if to == nil {
		to = io.Discard
	}
	s.made = append(s.made, inner)
	s.output.Go(func() {
		// If the reader has gone, closing tells the workload so.
		defer from.Close()
		relay(to, from)
	})
	return inner, nil
}

// relay copies with plain reads and writes. A splice would hold the pipe's lock while it waits, and
// a process that wants that lock cannot be killed.
func relay(to io.Writer, from io.Reader) {
	_, _ = io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
}

func (s *streams) handOver() { child.CloseAll(s.made) }

// feed starts the input, once there is a workload to take it.
func (s *streams) feed() {
	if s.sink == nil {
		return
	}
	pass := func(from io.Reader) {
		if from != nil {
			relay(s.sink, from)
		}
		if s.terminal == nil || s.sink != s.terminal.master {
			_ = s.sink.Close()
		}
	}
	if file, ok := s.source.(*os.File); ok && file != nil {
		s.input.Go(func() { pass(interruptible{file, s.ended}) })
	} else {
		// Any other reader cannot be interrupted, so is not waited for.
		go pass(s.source)
	}
}

// finish passes on the last output, and lets go of the caller's streams.
func (s *streams) finish() {
	_ = s.ending.Close()
	s.output.Wait()
	_ = s.sink.Close()
	s.input.Wait()
	if s.terminal != nil {
		s.terminal.close()
	}
	_ = s.ended.Close()
}

// interruptible reads a file until ended becomes readable, so takes nothing that is typed later.
type interruptible struct{ file, ended *os.File }

func (r interruptible) Read(buffer []byte) (int, error) {
	watched := []unix.PollFd{{Fd: descriptor(r.ended), Events: unix.POLLIN}, {Fd: descriptor(r.file), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(watched, -1); err != nil {
			continue
		}
		if watched[0].Revents != 0 {
			return 0, io.EOF
		}
		return r.file.Read(buffer)
	}
}

// descriptor is Fd, but leaves the file as it is: Close can still interrupt a read or a write.
func descriptor(file *os.File) int32 {
	number := int32(-1)
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { number = int32(fd) })
	}
	return number
}
