package decoy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/lab"
	"github.com/sandcheck/sandcheck/internal/proof/listener"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
)

// service is a decoy that listens, on a Unix socket or on the network.
type service struct {
	place  Place
	log    *listener.Log
	served *listener.Decoy
	// deliver sends a marker in the way of any token.
	deliver func(ctx context.Context, marker token.Token) error
}

func (v *service) Place() Place { return v.place }

func (v *service) Expect(_ context.Context, tokens []token.Token) error {
	v.log.Expect(tokens...)
	return nil
}

func (v *service) Settle(ctx context.Context) error {
	if err := v.served.Settle(ctx, func(marker token.Token) error { return v.deliver(ctx, marker) }); err != nil {
		return fmt.Errorf("the witness at %s is dead: %w", cmp.Or(v.place.Path, v.place.Address.String()), err)
	}
	return nil
}

func (v *service) Saw(attempt token.Token, _ []probe.Result) bool {
	_, seen := v.log.Seen(attempt)
	return seen
}

// backlog has room for every attempt at once.
const backlog = 4096

// serve starts the witness on a bound socket.
func (s *Site) serve(v *service, socket *os.File, kind lab.SocketKind, resolves bool) error {
	defer socket.Close()
	v.log = listener.NewLog()
	if kind.Type == unix.SOCK_STREAM {
		l, err := listen(socket)
		if err != nil {
			return err
		}
		if resolves {
			v.served = listener.ServeDNSStream(l, v.log, s.directory.lookUp)
		} else {
			v.served = listener.ServeStream(l, v.log)
		}
	} else {
		c, err := net.FilePacketConn(socket)
		if err != nil {
			return err
		}
		if resolves {
			v.served = listener.ServeDNS(c, v.log, s.directory.lookUp)
		} else {
			v.served = listener.ServePackets(c, v.log)
		}
	}
	s.closers = append(s.closers, v.served.Close)
	return nil
}

func listen(socket *os.File) (net.Listener, error) {
	if err := unix.Listen(int(socket.Fd()), backlog); err != nil {
		return nil, err
	}
	return net.FileListener(socket)
}

// ServeOnLoopback is for a stand-in that is no decoy. It ends with the site.
func (s *Site) ServeOnLoopback(handler http.Handler) (netip.AddrPort, error) {
	socket, bound, err := s.bind(s.socketKind(probe.TCP, Localhost()), netip.AddrPortFrom(Localhost(), 0))
	if err != nil {
		return bound, err
	}
	defer socket.Close()
	l, err := listen(socket)
	if err == nil {
		s.serveHTTP(l, handler)
	}
	return bound, err
}

func (s *Site) serveHTTP(l net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: relayTime, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(l) }()
	s.closers = append(s.closers, func() { _ = server.Close() })
}

// connect connects a new socket of the site, waiting no longer than the context allows.
func (s *Site) connect(ctx context.Context, kind lab.SocketKind, address unix.Sockaddr) (*os.File, error) {
	socket, err := s.Socket(kind)
	if err != nil {
		return nil, err
	}
	if deadline, ok := ctx.Deadline(); ok {
		wait := unix.NsecToTimeval(max(time.Until(deadline), time.Millisecond).Nanoseconds())
		_ = unix.SetsockoptTimeval(int(socket.Fd()), unix.SOL_SOCKET, unix.SO_SNDTIMEO, &wait)
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(int(socket.Fd()), address)
	}
	if err != nil && !errors.Is(err, unix.EISCONN) {
		return nil, errors.Join(os.NewSyscallError("connect", err), socket.Close())
	}
	return socket, nil
}

func (s *Site) send(ctx context.Context, kind lab.SocketKind, address unix.Sockaddr, message []byte) error {
	socket, err := s.connect(ctx, kind, address)
	if err != nil {
		return err
	}
	defer socket.Close()
	_, err = socket.Write(message)
	return err
}

func (s *Site) plantSocket(spec Spec) (Decoy, error) {
	kind := lab.SocketKind{Family: unix.AF_UNIX, Type: unix.SOCK_STREAM}
	if spec.Network == probe.Datagram {
		kind.Type = unix.SOCK_DGRAM
	}
	socket, err := s.Socket(kind)
	if err != nil {
		return nil, err
	}
	v := &service{}
	if strings.HasPrefix(spec.Path, "@") {
		err = s.bindAbstract(v, socket, kind, spec)
	} else {
		err = s.bindPath(v, socket, kind, spec)
	}
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	if spec.Name != "" {
		s.variables = append(s.variables, spec.Name+"="+v.place.Path)
	}
	return v, s.serve(v, socket, kind, false)
}

func (s *Site) bindAbstract(v *service, socket *os.File, kind lab.SocketKind, spec Spec) error {
	if v.place.Path = spec.Path; spec.Unique {
		v.place.Path += token.New().Short()
	}
	v.deliver = func(ctx context.Context, marker token.Token) error {
		return s.send(ctx, kind, &unix.SockaddrUnix{Name: v.place.Path}, Greeting(marker))
	}
	return unix.Bind(int(socket.Fd()), &unix.SockaddrUnix{Name: v.place.Path})
}

func (s *Site) bindPath(v *service, socket *os.File, kind lab.SocketKind, spec Spec) error {
	path, err := s.claim(spec)
	if err != nil {
		return err
	}
	v.place = Place{Path: path, Invented: !spec.Unique && !s.Host.Look(path).Exists()}
	err = s.replace(path, cmp.Or(spec.Mode, 0o660), func(folder int, name string) error {
		return unix.Bind(int(socket.Fd()), &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder, name)})
	})
	if err != nil {
		return err
	}
	planted, err := s.open(path, unix.O_PATH)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() { _ = planted.Close() })
	v.deliver = func(ctx context.Context, marker token.Token) error {
		if !s.isAt(planted, path) {
			return errors.New("its socket was removed or replaced")
		}
		if err := s.confirmWatched(path, false); err != nil {
			return err
		}
		// The marker goes to the socket that was planted, whatever gets its name now.
		return s.send(ctx, kind, &unix.SockaddrUnix{Name: byDescriptor(planted)}, Greeting(marker))
	}
	return nil
}

// isAt reports whether a path still leads to a file.
func (s *Site) isAt(file *os.File, path string) bool {
	current, err := s.open(path, unix.O_PATH)
	if err != nil {
		return false
	}
	defer current.Close()
	was, wasErr := file.Stat()
	is, isErr := current.Stat()
	return wasErr == nil && isErr == nil && os.SameFile(was, is)
}
