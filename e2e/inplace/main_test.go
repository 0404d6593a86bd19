//go:build linux

// Package inplace tests runs on the real host, and that they leave nothing, even after a crash.
package inplace

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
