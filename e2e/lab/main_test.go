//go:build linux

// Package lab tests that the lab is faithful, changes nothing, and survives a wrapper's faults.
package lab

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
