//go:build linux

// Package supervise tests supervised runs and drills.
package supervise

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
