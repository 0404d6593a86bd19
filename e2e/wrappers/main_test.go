//go:build linux

// Package wrappers tests runs on bubblewrap, Landlock, srt, codex, the OCI runtimes and QEMU.
package wrappers

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
