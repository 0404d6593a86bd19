//go:build linux

// Package preflight tests approvals, challenges and trials.
package preflight

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
