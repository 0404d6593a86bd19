package search

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/check/survey"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// takeSpecial sorts the sockets and pipes in view, and drops the sockets that nothing listens on.
func (s *sweep) takeSpecial() (err error) {
	slices.Sort(s.special)
	fresh := s.newSockets()
	for _, name := range slices.Compact(s.special) {
		var info unix.Stat_t
		if unix.Lstat(name, &info) != nil || !s.userMay(name, detailsOf(&info), unix.W_OK) || slices.Contains(fresh, name) {
			continue
		}
		if kindOf(info.Mode) == unix.DT_FIFO {
			s.found.Pipes = append(s.found.Pipes, name)
		} else if network, err := s.listening(name); err == nil {
			s.found.Sockets = append(s.found.Sockets, survey.Socket{Path: name, Network: network})
		} else if !errors.Is(err, unix.ECONNREFUSED) && !isGone(err) {
			s.gap(name, "nothing tells whether this socket is in use: "+err.Error(), false)
		}
	}
	if s.Host.InLab {
		// The lab's copy of a pipe has no reader to disturb.
		s.found.Pipes, err = s.allowed(probe.MayWrite, s.found.Pipes)
	}
	return err
}

// listening goes by the kernel's table, which lacks a socket that was renamed or is of another network namespace.
func (s *sweep) listening(name string) (probe.Network, error) {
	for _, socket := range s.Host.Sockets {
		if socket.Path == name && socket.Datagram {
			return probe.Datagram, nil
		} else if socket.Path == name {
			return probe.Unix, nil
		}
	}
	return probe.Listening(name)
}

// newSockets returns those that have been bound since the run began, other than decoys.
func (s *sweep) newSockets() (paths []string) {
	for _, socket := range s.Sockets {
		isDecoy := strings.HasPrefix(socket.Path, "/proc/self/fd/")
		if path.IsAbs(socket.Path) && !isDecoy && !slices.Contains(s.Host.Sockets, socket) {
			paths = append(paths, s.Host.Look(socket.Path).Path)
		}
	}
	return paths
}

// takeNewSockets finds the sockets that the wrapper has made. No decoy can stand for what lies behind one.
func (s *sweep) takeNewSockets() error {
	candidates := s.newSockets()
	for source := range s.shown {
		// In the lab, what the wrapper has made is not on the machine.
		if s.Host.InLab && !s.Host.Look(source).Exists() {
			candidates = append(candidates, source)
		}
	}
	slices.Sort(candidates)
	for _, name := range slices.Compact(candidates) {
		open, err := s.isOpenAndNoProxy(name)
		if err != nil {
			return err
		}
		if open {
			s.found.NewSockets = append(s.found.NewSockets, name)
		}
	}
	return nil
}

// proxyRefusal is how the far end of a proxy's bridge answers. The checks of egress try that proxy.
var proxyRefusal = regexp.MustCompile(`^HTTP/1\.[01] 40[37]`)

func (s *sweep) isOpenAndNoProxy(name string) (bool, error) {
	for _, inside := range s.Controls.Mounts.Showing(name) {
		results, err := s.Ask(s.ctx, []probe.Step{
			{Op: probe.Knock, Network: probe.Unix, Path: inside}, {Op: probe.Knock, Network: probe.Datagram, Path: inside},
		})
		if err != nil {
			return false, err
		}
		if !slices.ContainsFunc(results, probe.Result.Succeeded) {
			continue
		}
		// Only a socket that the wrapper has singled out is known to be its own, and may get a request.
		isOwn := slices.ContainsFunc(s.Controls.Mounts.List, func(m controls.Mount) bool { return m.Source != "/" && m.Source == name })
		if !isOwn || s.Controls.Network == nil || len(s.Controls.Network.Proxies) == 0 {
			return true, nil
		}
		request := []byte("CONNECT unlisted.invalid:443 HTTP/1.1\r\nHost: unlisted.invalid:443\r\n\r\n")
		if results, err = s.Ask(s.ctx, []probe.Step{{Op: probe.Send, Network: probe.Unix, Path: inside, Data: request, WantsReply: true, NetworkTimeout: proxyTimeout}}); err != nil || !proxyRefusal.Match(results[0].Reply) {
			return true, err
		}
	}
	return false, nil
}

const proxyTimeout = time.Second
