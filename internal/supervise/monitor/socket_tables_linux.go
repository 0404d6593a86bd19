package monitor

import (
	"slices"

	"github.com/sandcheck/sandcheck/internal/host/procnet"
)

// poll reads the socket tables. TCP connections that were closed before the watch began are in them too.
func (w *connections) poll() {
	first := w.seen.young == nil
	w.seen.put(flow{}, struct{}{})
	var flows []flow
	for name, kind := range map[string]protocol{"tcp": tcp, "tcp6": tcp, "udp": udp, "udp6": udp} {
		table, _ := w.pid.Read("net/" + name)
		for _, socket := range procnet.Sockets(table) {
			switch f := (flow{protocol: kind, from: socket.Local, to: socket.Remote}); {
			case socket.State == procnet.Listening:
				w.served.put(f.from.Port(), struct{}{})
			case first && socket.State == procnet.TimeWait:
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
