//go:build linux

package e2e

func hostSpecimens() []specimen { return nil }
