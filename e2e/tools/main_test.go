//go:build linux

// Package tools tests runs on the tools of MCP servers.
package tools

import (
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
