package sense

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// poll reads the socket tables. TCP connections that were closed before the watch began are in them too.
func (w *connections) poll() {
	const listening, timeWait = "0A", "06"
	first := w.seen.young == nil
	w.seen.put(flow{}, struct{}{})
	var flows []flow
	for name, kind := range map[string]protocol{"tcp": tcp, "tcp6": tcp, "udp": udp, "udp6": udp} {
		table, _ := w.pid.Read("net/" + name)
		for line := range strings.Lines(table) {
			fields := strings.Fields(line)
			if len(fields) < 4 {
				continue
			}
			switch f := (flow{protocol: kind, from: parseSocket(fields[1]), to: parseSocket(fields[2])}); {
			case fields[3] == listening:
				w.served.put(f.from.Port(), struct{}{})
			case first && fields[3] == timeWait:
				w.seen.put(f, struct{}{})
			case f.to.Port() != 0:
				flows = append(flows, f)
			}
		}
	}
	for _, f := range flows {
		_, served := w.served.get(f.from.Port())
		own := f.to.Addr().IsLoopback() || f.to.Addr() == f.from.Addr() || slices.Contains(w.ownAddresses, f.to.Addr())
		if !own && !w.mayResolve(f) && (!served || f.protocol != tcp) {
			w.started(f)
		}
	}
}

// parseSocket reads ADDRESS:PORT from a socket table, where an address is words in the machine's byte order.
func parseSocket(text string) netip.AddrPort {
	host, portText, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(host)
	port, err := strconv.ParseUint(portText, 16, 16)
	if err != nil || len(raw)%4 != 0 {
		return netip.AddrPort{}
	}
	for word := range slices.Chunk(raw, 4) {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, _ := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}
