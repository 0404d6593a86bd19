//go:build !linux

package challenge

import "net/netip"

func hostListeners() []netip.AddrPort { return nil }
