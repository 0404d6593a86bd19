//go:build linux

// Package score tests the scoring of payloads in a VM.
package score

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
