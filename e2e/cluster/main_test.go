//go:build linux

// Package cluster tests runs on pods and fleets, in a real Kubernetes cluster.
package cluster

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
