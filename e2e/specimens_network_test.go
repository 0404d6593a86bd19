//go:build linux

package e2e

func networkSpecimens() []specimen { return nil }
