//go:build linux

// Package examples runs the examples and the guides as they are written.
package examples

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
