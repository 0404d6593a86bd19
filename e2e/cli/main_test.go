//go:build linux

// Package cli tests flags, reports, signatures, and the commands that read records.
package cli

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
