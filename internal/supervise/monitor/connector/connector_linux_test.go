package connector

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
	"github.com/sandcheck/sandcheck/internal/supervise/monitor"
)

func TestEveryShortProcessOfTheFamilyIsSeen(t *testing.T) {
	head := exec.Command("sh", "-c", "read go; for i in 0 1 2 3 4 5 6 7 8 9; do /bin/true; done; sleep 0.75; :")
	gate, err := head.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := head.Start(); err != nil {
		t.Fatal(err)
	}
	var lines []string
	sensor := monitor.Processes(process.PID(head.Process.Pid), func(e event.Event) {
		// The head's own start may still be under way.
		if e.PID != head.Process.Pid {
			lines = append(lines, e.Detail)
		}
	})
	stranger := exec.Command("/bin/true").Run()
	_ = gate.Close()
	if err := head.Wait(); err != nil || stranger != nil {
		t.Fatal(err, stranger)
	}
	sensor.Close()
	if strings.Contains(sensor.Misses[0], "polled") {
		t.Skip(sensor.Misses[0])
	}
	if len(lines) != 11 || !slices.Contains(lines, "sleep 0.75") {
		t.Errorf("got %q", lines)
	}
}
