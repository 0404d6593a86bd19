//go:build linux

// Package engines tests runs on Docker, Podman and Compose.
package engines

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
