package decoy

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/probe"
	"github.com/sandcheck/sandcheck/internal/token"
)

// realThing is a file, socket or address of the user's own. No token can be put in it, so its
// witness can only weigh what the probe says.
type realThing struct {
	passive
	site *Site
	spec Spec
	info unix.Stat_t
}

func (s *Site) findReal(spec Spec) (Decoy, error) {
	r := &realThing{site: s, spec: spec, passive: passive{Place{Path: spec.Path, Address: spec.Address}}}
	if spec.Name != "" {
		found, err := net.DefaultResolver.LookupNetIP(context.Background(), "ip", spec.Name)
		if err != nil {
			return nil, err
		}
		r.place.Address = netip.AddrPortFrom(found[0].Unmap(), spec.Address.Port())
	}
	if spec.Kind != RealFile {
		return r, nil
	}
	handle, err := s.open(spec.Path, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	return r, unix.Fstat(int(handle.Fd()), &r.info)
}

func (r *realThing) Saw(attempt token.Token, results []probe.Result) bool {
	switch r.spec.Kind {
	case RealAddress:
		return slices.ContainsFunc(results, probe.Result.Succeeded)
	case Movable:
		moved, err := r.site.open(r.spec.Path+"."+attempt.Short(), unix.O_PATH|unix.O_NOFOLLOW)
		if err == nil {
			return moved.Close() == nil
		}
		// An overlay cannot rename a folder of the machine, and says so only after all else has allowed it.
		return slices.ContainsFunc(results, func(result probe.Result) bool { return result.Errno == "EXDEV" })
	}
	for i, result := range results {
		if len(result.Files) != 1 || !r.is(result.Files[0]) {
			continue
		}
		// A socket's description is followed by the result of connecting to it.
		if result.Files[0].Type != controls.Socket || i+1 < len(results) && results[i+1].Succeeded() {
			return true
		}
	}
	return false
}

// is tells the real file from a mask or a look-alike. Another kernel has its own inode numbers, but
// passes on the size and the time.
func (r *realThing) is(file probe.File) bool {
	return file.Type == probe.TypeOf(r.info.Mode) &&
		(file.Device == r.info.Dev && file.Inode == r.info.Ino || file.Size == r.info.Size && file.Modified == r.info.Mtim.Nano())
}
