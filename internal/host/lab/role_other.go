//go:build !linux

package lab

// PlayRole returns: sandcheck starts helpers only on Linux.
func PlayRole(string) {}
