//go:build linux

package cli

import (
	"bytes"
	"maps"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/e2e/harness"
	"github.com/sandcheck/sandcheck/internal/testbed"
)

func TestAFullDiskLeavesTheOldRecordWhole(t *testing.T) {
	a := testbed.NewAccount(t, testbed.Ordinary)
	disk := a.Mkdir(a.Home + "-disk")
	harness.MustSucceed(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=8k,mode=777"))
	defer func() { harness.MustSucceed(t, unix.Unmount(disk, unix.MNT_DETACH)) }()
	a.WriteFile(disk+"/old.json", "an earlier record", 0o644)
	before := testbed.Snapshot(t, disk)
	for _, name := range []string{"old.json", "new.json"} {
		// The result is still printed, so that the run is not lost.
		o := harness.Invocation{Wrapper: harness.Tight(t, a)}.With("--only", "egress.tcp", "--record", disk+"/"+name).Run(t, a)
		o.WantSaid(t, harness.BadInput, name, "no space left")
		if after := testbed.Snapshot(t, disk); !maps.Equal(before, after) {
			t.Errorf("the disk had %v, and has %v", before, after)
		}
	}
}

func TestOutputThatCannotBeWrittenIsAnError(t *testing.T) {
	t.Parallel()
	a := testbed.NewAccount(t, testbed.Ordinary)
	a.WriteFile("project/compose.yaml", "services: {agent: {image: box}}", 0o644)
	a.WriteFile("project/run.json", harness.OnlyChecks("egress.tcp", harness.Tight(t, a)...).Run(t, a).Stdout, 0o644)
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	harness.MustSucceed(t, err)
	defer full.Close()
	reader, closed, err := os.Pipe()
	harness.MustSucceed(t, err)
	harness.MustSucceed(t, reader.Close())
	defer closed.Close()

	typed := []string{"run --only egress.tcp -- env", "checks", "checks egress.tcp", "scope", "verify run.json", "diff run.json run.json", "compare run.json run.json", "version"}
	for _, format := range strings.Fields("text json markdown html sarif junit") {
		typed = append(typed, "report run.json --format "+format, "inspect compose.yaml --format "+format)
	}
	for cause, output := range map[string]*os.File{"no space left": full, "broken pipe": closed} {
		for _, line := range typed {
			var said bytes.Buffer
			cmd := a.Command("sandcheck", strings.Fields(line)...)
			cmd.Stdout, cmd.Stderr = output, &said
			if _ = cmd.Run(); cmd.ProcessState.ExitCode() != harness.BadInput || !strings.Contains(said.String(), cause) {
				t.Errorf("%s: %v, want %q: %s", line, cmd.ProcessState, cause, &said)
			}
		}
	}
}
