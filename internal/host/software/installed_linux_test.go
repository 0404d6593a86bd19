package software

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

func cleanRunner(t *testing.T) Runner {
	return func(ctx context.Context, argv ...string) (string, error) {
		command := exec.CommandContext(ctx, argv[0], argv[1:]...)
		command.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=" + t.TempDir()}
		out, err := command.Output()
		return string(out), err
	}
}

func TestInstalledRuntimes(t *testing.T) {
	for name, runtime := range map[string]testbed.Runtime{
		"bubblewrap": testbed.Bubblewrap, "runc": testbed.Runc, "crun": testbed.Crun, "gvisor": testbed.Runsc,
	} {
		t.Run(name, func(t *testing.T) {
			path, err := filepath.EvalSymlinks(testbed.Need(t, runtime))
			if err != nil {
				t.Fatal(err)
			}
			run := cleanRunner(t)
			got, ok := Identify(t.Context(), path, run)
			if !ok || got.Name != name || got.Version == "" {
				t.Fatalf("got %+v, %v", got, ok)
			}
			owner, err := run(t.Context(), "dpkg-query", "--search", path)
			if err != nil || !strings.HasPrefix(owner, string(runtime)+":") {
				return // not the distribution's package, so there is no second opinion
			}
			want, err := run(t.Context(), "dpkg-query", "--show", "--showformat=${source:Package} ${source:Version}", string(runtime))
			if d := got.Distribution; err != nil || d == nil || d.Package+" "+d.Version != want {
				t.Errorf("got %+v, but dpkg says %q, %v", d, want, err)
			}
		})
	}
}

func TestInstalledNPMTools(t *testing.T) {
	for name, runtime := range map[string]testbed.Runtime{"srt": testbed.SRT, "codex": testbed.Codex} {
		t.Run(name, func(t *testing.T) {
			path := testbed.Need(t, runtime)
			got, ok := Identify(t.Context(), path, neverRun(t))
			if named, _ := Name(path); !ok || named != name || got.Name != name || got.Version == "" || got.Distribution != nil {
				t.Errorf("got %+v, %v, named %q", got, ok, named)
			}
		})
	}
}

func TestWhatCodexBringsAlong(t *testing.T) {
	script, err := filepath.EvalSymlinks(testbed.Need(t, testbed.Codex))
	if err != nil {
		t.Fatal(err)
	}
	codex, _ := Identify(t.Context(), script, neverRun(t))
	for file, want := range map[string]controls.Software{"bin/codex": codex, "codex-resources/bwrap": {Name: "bubblewrap"}} {
		paths, _ := filepath.Glob(filepath.Join(script, "../../../codex-linux-*/vendor/*", file))
		if len(paths) == 0 {
			t.Skipf("this codex has no %s beside it", file)
		}
		if got, _ := Identify(t.Context(), paths[0], neverRun(t)); got != want {
			t.Errorf("%s: got %+v, want %+v", file, got, want)
		}
	}
}
