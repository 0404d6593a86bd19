package watch

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/score/wire"
)

func readPlan(file *os.File) (plan wire.Plan, err error) {
	defer file.Close()
	if os.Getpid() != 1 {
		return plan, errors.New("the watcher must be the first process of its guest")
	}
	return plan, json.NewDecoder(file).Decode(&plan)
}

func mount(kind, at, options string) error {
	if err := errors.Join(os.MkdirAll(at, 0o755), unix.Mount(kind, at, kind, 0, options)); err != nil {
		return fmt.Errorf("mount %s on %s: %w", kind, at, err)
	}
	return nil
}

func linkStreams() error {
	return errors.Join(
		os.Symlink("/proc/self/fd", "/dev/fd"), os.Symlink("fd/0", "/dev/stdin"),
		os.Symlink("fd/1", "/dev/stdout"), os.Symlink("fd/2", "/dev/stderr"),
	)
}

type reporter struct {
	key           []byte
	channel       io.Writer
	number, trial int
}

func (r *reporter) send(report wire.Report) {
	report.Number, report.Trial = r.number, r.trial
	r.number++
	_, _ = r.channel.Write(wire.Seal(r.key, report)) // The host notices what is missing.
}

func run(plan wire.Plan, out *reporter, inVM bool) {
	const lastSignal = 64
	process.DropSignalHandlers(lastSignal)
	unix.Umask(0)
	linkApplets()
	for number, planned := range plan.Trials {
		out.trial = number
		t := &trial{Trial: planned, out: out, inVM: inVM}
		done, err := t.run()
		if err != nil {
			out.send(wire.Report{Fault: err.Error()})
		}
		out.send(wire.Report{Done: &done})
		if number < len(plan.Trials)-1 {
			t.close()
		}
	}
}

// linkApplets leaves a real program of the same name in its place.
func linkApplets() {
	listing, _ := os.ReadFile(wire.Applets)
	for _, name := range append(strings.Fields(string(listing)), "busybox") {
		_ = os.Symlink(wire.Busybox, "/bin/"+name)
	}
	// The kernel runs these of its own accord, and would seem to have been made to.
	for _, helper := range []string{"modprobe", "request-key", "bridge-stp", "hotplug", "poweroff", "reboot"} {
		_ = os.Remove("/sbin/" + helper)
	}
}
