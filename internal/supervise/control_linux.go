package supervise

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A run's control socket takes one word, and gives one answer when every process has ended.
const (
	stopWord    = "stop\n"
	stoppedWord = "stopped\n"
	// controlTimeout bounds the wait for the word, and that for the answer.
	controlTimeout = 30 * time.Second
)

// atControl gives the control socket a name that is short enough however deep the folder lies.
func atControl[T any](home Home, use func(address *net.UnixAddr) (T, error)) (none T, err error) {
	folder, err := os.Open(string(home))
	if err != nil {
		return none, err
	}
	defer folder.Close()
	return use(&net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), controlName)})
}

// serveControl calls stop for each request of this user's. Stop reports whether the workload is gone.
func serveControl(home Home, stop func(pid int) bool) (closeControl func(), err error) {
	listener, err := atControl(home, func(address *net.UnixAddr) (*net.UnixListener, error) { return net.ListenUnix("unix", address) })
	if err != nil {
		return nil, fmt.Errorf("open the socket for `sandcheck stop` in %s: %w", home, err)
	}
	listener.SetUnlinkOnClose(false)
	// The program must not end between a stop and its answer.
	var answering sync.RWMutex
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				// A busy workload may have used up the descriptors, and must still be stoppable.
				time.Sleep(10 * time.Millisecond)
				continue
			}
			go answerControl(conn, stop, answering.RLocker())
		}
	}()
	return func() {
		_ = listener.Close()
		answering.Lock()
		defer answering.Unlock()
		_ = os.Remove(home.control())
	}, nil
}

func answerControl(conn *net.UnixConn, stop func(pid int) bool, answering sync.Locker) {
	defer conn.Close()
	peer := peerOf(conn)
	if peer == nil || int(peer.Uid) != os.Geteuid() && peer.Uid != 0 {
		return
	}
	_ = conn.SetReadDeadline(time.Now().Add(controlTimeout))
	word := make([]byte, len(stopWord))
	if _, err := io.ReadFull(conn, word); err != nil || string(word) != stopWord {
		return
	}
	answering.Lock()
	defer answering.Unlock()
	if stop(int(peer.Pid)) {
		_, _ = io.WriteString(conn, stoppedWord)
	}
}

func peerOf(conn *net.UnixConn) (peer *unix.Ucred) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if found, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				peer = found
			}
		})
	}
	return peer
}

func (h Home) dial() (*net.UnixConn, error) {
	return atControl(h, func(address *net.UnixAddr) (*net.UnixConn, error) { return net.DialUnix("unix", nil, address) })
}

// IsRunning reports whether the run's supervisor still answers.
func (h Home) IsRunning() bool {
	conn, err := h.dial()
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// Stop has the run's supervisor stop it, and returns when every process of the workload has ended.
func (h Home) Stop(ctx context.Context) error {
	conn, err := h.dial()
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED) {
		return fmt.Errorf("the run %s has ended already", h.ID())
	} else if err != nil {
		return fmt.Errorf("reach the run %s: %w", h.ID(), err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(controlTimeout))
	_, _ = io.WriteString(conn, stopWord)
	if answer, _ := bufio.NewReader(conn).ReadString('\n'); answer != stoppedWord {
		return fmt.Errorf("the run %s did not confirm the stop; see what its supervisor printed", h.ID())
	}
	return nil
}
