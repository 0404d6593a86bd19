//go:build linux

// Package network tests the egress checks against firewalls, proxies, the gateway and far witnesses.
package network

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
