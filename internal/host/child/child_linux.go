// Package child starts sandcheck anew in another role, and carries messages and descriptors to it.
// Namespaces need this: a Go program can enter a user namespace only by starting a process.
package child

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// Link is one end of the connection between two of sandcheck's processes.
type Link struct {
	// Timeout, if set, bounds each Call. Past it the link is closed.
	Timeout time.Duration

	conn *net.UnixConn
	turn sync.Mutex
}

const (
	linkDescriptor = 3
	// MaxFiles is how many descriptors one message can carry.
	MaxFiles = 64
)

// Start runs the helper that FindLab gives for a folder, with role as its name. It inherits no variable and no
// descriptor but its end of the link.
func Start(programs, role string, attributes *syscall.SysProcAttr) (*os.Process, *os.File, error) {
	path, err := FindLab(programs)
	if err != nil {
		return nil, nil, err
	}
	return start(path, role, attributes)
}

// StartSelf is Start for a role that sandcheck-lab does not have, and for a helper, which may no longer see its file.
func StartSelf(role string, attributes *syscall.SysProcAttr) (*os.Process, *os.File, error) {
	return start(self, role, attributes)
}

func start(path, role string, attributes *syscall.SysProcAttr) (*os.Process, *os.File, error) {
	// Descriptors that sandcheck itself inherited must not travel on.
	if err := unix.CloseRange(linkDescriptor, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, nil, fmt.Errorf("close inherited descriptors (this needs Linux 5.11 or later): %w", err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("make a socket pair: %w", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), role), os.NewFile(uintptr(pair[1]), role)
	defer theirs.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, nil, errors.Join(err, ours.Close())
	}
	defer null.Close()
	process, err := os.StartProcess(path, []string{role}, &os.ProcAttr{
		Dir: "/", Env: probe.OneThread(), Files: []*os.File{null, null, null, theirs}, Sys: attributes,
	})
	if err != nil {
		return nil, nil, errors.Join(err, ours.Close())
	}
	return process, ours, nil
}

// NewLink takes over a socket that Start returned.
func NewLink(socket *os.File) (*Link, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, errors.New("the link is no Unix socket")
	}
	return &Link{conn: unixConn}, nil
}

// Parent returns a started process's link.
func Parent() (*Link, error) { return NewLink(os.NewFile(linkDescriptor, "parent")) }

// Close hangs up, which tells the other side to end.
func (l *Link) Close() error { return l.conn.Close() }

// envelope holds a message, or the error that its sender met instead.
type envelope[M any] struct {
	Message M
	Error   string `json:",omitempty"`
}

// Send sends a message, or problem if that is not nil. The caller keeps its copies of the files.
func Send[M any](l *Link, message M, problem error, files ...*os.File) error {
	sent := envelope[M]{Message: message}
	if problem != nil {
		sent.Error, files = problem.Error(), nil
	}
	body, err := json.Marshal(sent)
	if err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		descriptors := make([]int, len(files))
		for i, file := range files {
			descriptors[i] = int(file.Fd())
		}
		rights = unix.UnixRights(descriptors...)
	}
	data := append(binary.NativeEndian.AppendUint32(nil, uint32(len(body))), body...)
	n, _, err := l.conn.WriteMsgUnix(data, rights, nil)
	if err == nil && n < len(data) {
		_, err = l.conn.Write(data[n:])
	}
	return err
}

// ErrGone means that the process at the other end has ended, or was given up on.
var ErrGone = errors.New("the process has ended")

// Receive waits for a message. The caller owns the files.
func Receive[M any](l *Link) (message M, files []*os.File, err error) {
	var size [4]byte
	rights := make([]byte, unix.CmsgSpace(4*MaxFiles))
	n, rightsSize, flags, _, err := l.conn.ReadMsgUnix(size[:], rights)
	if err != nil || n != len(size) {
		return message, nil, ErrGone
	}
	controls, _ := unix.ParseSocketControlMessage(rights[:rightsSize])
	for i := range controls {
		descriptors, _ := unix.ParseUnixRights(&controls[i])
		for _, fd := range descriptors {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	body := make([]byte, binary.NativeEndian.Uint32(size[:]))
	var received envelope[M]
	if _, err = io.ReadFull(l.conn, body); err != nil {
		err = ErrGone
	} else if err = json.Unmarshal(body, &received); received.Error != "" {
		err = errors.New(received.Error)
	} else if flags&unix.MSG_CTRUNC != 0 {
		err = fmt.Errorf("receive descriptors: %w", unix.EMFILE)
	}
	if err != nil {
		CloseAll(files)
		return message, nil, err
	}
	return received.Message, files, nil
}

// Call sends a request and waits for its reply. Callers take turns.
func Call[Reply, Request any](l *Link, request Request, files ...*os.File) (reply Reply, received []*os.File, err error) {
	l.turn.Lock()
	defer l.turn.Unlock()
	if l.Timeout > 0 {
		// A late reply would pass for the next call's.
		defer time.AfterFunc(l.Timeout, func() { _ = l.Close() }).Stop()
	}
	if err := Send(l, request, nil, files...); err != nil {
		return reply, nil, ErrGone
	}
	return Receive[Reply](l)
}

// CloseAll closes files that were only passed on.
func CloseAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// File returns a copy of the link's socket, to hand the link to another process.
func (l *Link) File() (*os.File, error) { return l.conn.File() }
