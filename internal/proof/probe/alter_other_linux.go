//go:build linux && !amd64

package probe

func olderCallsFor(Step) []func() error { return nil }
