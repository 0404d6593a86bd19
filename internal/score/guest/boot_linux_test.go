package guest

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/sandcheck/sandcheck/internal/testbed"
)

const testInit = `#!/busybox sh
/busybox mkdir /proc /sys
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sysfs /sys
/busybox mount -t devtmpfs devtmpfs /dev
exec 3<>/dev/ttyS1
/busybox stty raw -echo <&3
. /script >&3
/busybox stty raw <&3
/busybox poweroff -f
`

// scripted returns a guest whose init runs a shell script as root, with its output on the channel.
func scripted(t testing.TB, script string) (*Machine, Config) {
	t.Helper()
	machine, err := Find(Options{Kernel: testbed.NeedKernel(t), Emulate: true})
	must(t, err)
	var base, extra Files
	base.Write("/init", []byte(testInit), 0o755)
	base.Folder("/tmp", 0o777|fs.ModeSticky)
	must(t, base.Copy("/busybox", testbed.Need(t, testbed.Busybox), 0o755))
	image, err := base.Image(t.TempDir())
	must(t, err)
	extra.Write("/script", []byte(script), 0o600)
	return machine, Config{Image: image, Extra: &extra, MemoryMiB: 64, Timeout: 5 * time.Minute, MaxOutput: 64 << 10}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAGuestRunsItsFilesAndHasNoWayOut(t *testing.T) {
	t.Parallel()
	machine, config := scripted(t, `/bin/sh -c 'echo linked'; /busybox stat -c %a /tmp /tmp/own; echo /sys/class/net/* /sys/block/*`)
	must(t, config.Extra.Add("/bin/sh"))
	config.Extra.Write("/tmp/own", []byte("odd"), 0o640)
	result, err := machine.Boot(t.Context(), config)
	must(t, err)
	if want := "linked\n1777\n640\n/sys/class/net/lo /sys/block/*\n"; result.Ending != PoweredOff || string(result.Channel) != want {
		t.Errorf("it %s and wrote %q, want %q; console: %s", result.Ending, result.Channel, want, result.Console)
	}
}

func TestEndings(t *testing.T) {
	const claim = "echo '" + panicPrefix + "made up' >/dev/console; /busybox stty raw </dev/console; "
	for name, test := range map[string]struct {
		script string
		want   Ending
		full   bool
	}{
		"a panic":                          {"echo c >/proc/sysrq-trigger", Panicked, false},
		"a restart after a claim of panic": {claim + "/busybox reboot -f", Restarted, false},
		"an init that exits":               {"exit", InitDied, false},
		"a flood of the channel":           {"/busybox yes", Flooded, false},
		"a power-off after such a claim":   {claim, PoweredOff, true},
		"a flood of the console":           {"/busybox yes >/dev/console", Flooded, true},
		"memory that cannot be freed":      {"echo -1000 >/proc/self/oom_score_adj; /busybox tail /dev/zero", OutOfMemory, true},
	} {
		t.Run(name, func(t *testing.T) {
			if test.full && !testbed.Full() {
				t.Skip("only in the full tests")
			}
			t.Parallel()
			machine, config := scripted(t, test.script)
			result, err := machine.Boot(t.Context(), config)
			must(t, err)
			if result.Ending != test.want || len(result.Channel) > config.MaxOutput {
				t.Errorf("it %s with %d bytes, want: %s; console: %s", result.Ending, len(result.Channel), test.want, result.Console)
			}
		})
	}
}

func TestABootEndsOnTimeOrWhenCancelled(t *testing.T) {
	machine, config := scripted(t, "/busybox sleep 1000")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := machine.Boot(ctx, config); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a cancelled boot gave %v", err)
	}
	config.Timeout = 200 * time.Millisecond
	if result, err := machine.Boot(t.Context(), config); err != nil || result.Ending != TimedOut {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestAFailureOfQEMUIsNoEnding(t *testing.T) {
	machine, config := scripted(t, "")
	machine.Kernel.Path = "/absent/vmlinuz"
	if _, err := machine.Boot(t.Context(), config); err == nil || !strings.Contains(err.Error(), "/absent/vmlinuz") {
		t.Errorf("got %v", err)
	}
}

func TestTheConsoleOnlyExplainsAPanicAway(t *testing.T) {
	for _, test := range []struct {
		seen    Ending
		console string
		want    Ending
	}{
		{PoweredOff, panicPrefix + "made up\r\n", PoweredOff},
		{TimedOut, panicPrefix + "made up\r\n", TimedOut},
		{Panicked, "", Restarted},
		{Panicked, panicPrefix + "Fatal exception\r\n", Panicked},
		{Panicked, panicPrefix + "made up" + panicPrefix + "System is deadlocked on memory\r\n", OutOfMemory},
		{Panicked, panicPrefix + "Out of memory and no killable processes...\r\n" + strings.Repeat("trace\n", keptConsole), OutOfMemory},
	} {
		if got := conclude(test.seen, test.console, nil).Ending; got != test.want {
			t.Errorf("%s with %.80q: got %s, want %s", test.seen, test.console, got, test.want)
		}
	}
}
