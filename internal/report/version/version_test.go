package version

import (
	"runtime/debug"
	"testing"
)

func TestAHarnessReportsSandchecksVersionAndNotItsOwn(t *testing.T) {
	harness := debug.Module{Path: "example.test/harness", Version: "v9.0.0"}
	for want, build := range map[string]debug.BuildInfo{
		"v1.0.0":  {Main: debug.Module{Path: Module, Version: "v1.0.0"}},
		"v1.1.0":  {Main: harness, Deps: []*debug.Module{{Path: Module, Version: "v1.1.0"}}},
		Unstamped: {Main: harness, Deps: []*debug.Module{{Path: Module, Version: "v1.1.0", Replace: &debug.Module{Path: "../sandcheck", Version: "(devel)"}}}},
	} {
		if got := In(&build); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
