//go:build !linux

package process

// Own has no marks to give, as only Linux tells here whether a process lives.
func Own() (view, birth string) { return "", "" }

// HasEnded never knows.
func HasEnded(string, string) (ended, known bool) { return false, false }
