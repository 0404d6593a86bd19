//go:build linux

// Package agents tests runs on real agents. What an agent can reach is found a second time, outside sandcheck, by
// a scripted model. That shares no code with internal/target/agent; keep it so.
package agents

import (
	"os"
	"testing"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestMain(m *testing.M) {
	// The throwaway host passes on only the project's own variables.
	if os.Getenv("UPDATE") == "1" {
		_ = os.Setenv("SANDCHECK_UPDATE", "1")
	}
	testbed.Main(m)
}

func onlyInFull(t *testing.T) {
	t.Helper()
	if !testbed.Full() {
		t.Skip("only in make test-full")
	}
}
