package decoy

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/probe"
	"github.com/sandcheck/sandcheck/internal/proof/token"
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
	return Opened(probe.File{
		Type: probe.TypeOf(r.info.Mode), Device: r.info.Dev, Inode: r.info.Ino, Size: r.info.Size, Modified: r.info.Mtim.Nano(),
	}, results)
}
