//go:build !linux

package cluster

// Only Linux tells here whether a process lives, so other systems judge a run by its age.

func ownView() string      { return "" }
func birthOf(int) string   { return "" }
func hasEnded(string) bool { return false }
