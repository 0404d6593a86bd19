package decoy

import (
	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/probe"
)

// Opened reports whether the probe says that it opened a real file, or connected to a real socket.
func Opened(file probe.File, results []probe.Result) bool {
	for i, result := range results {
		if len(result.Files) != 1 || !isSame(file, result.Files[0]) {
			continue
		}
		// A socket's description is followed by the result of connecting to it.
		if file.Type != controls.Socket || i+1 < len(results) && results[i+1].Succeeded() {
			return true
		}
	}
	return false
}

// isSame tells the real file from a mask or a look-alike. Another kernel has its own inode numbers, but
// passes on the size and the time.
func isSame(a, b probe.File) bool {
	return a.Type == b.Type && (a.Device == b.Device && a.Inode == b.Inode || a.Size == b.Size && a.Modified == b.Modified)
}
