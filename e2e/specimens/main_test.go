//go:build linux

// Package specimens shows that each check finds each of its holes in a real sandbox, and holds in its closed twin.
package specimens

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
