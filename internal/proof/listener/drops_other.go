//go:build !linux

package listener

import (
	"io"
	"net"
)

func kernelDrops(io.Closer) uint32 { return 0 }

func backlogWasFull(net.Listener) bool { return false }
