//go:build !linux

package listener

import "io"

func kernelDrops(io.Closer) uint32 { return 0 }
