package monitor

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/report/printable"
	"github.com/sandcheck/sandcheck/internal/report/redact"
	"github.com/sandcheck/sandcheck/internal/report/shell"
	"github.com/sandcheck/sandcheck/internal/supervise/event"
)

// Processes reports the programs that start below a reaper, with their command lines.
func Processes(reaper process.PID, sink event.Sink) *Sensor {
	sensor := &Sensor{}
	(&family{head: reaper, sink: sink}).watch(sensor)
	return sensor
}

// family is the processes of one workload.
type family struct {
	head process.PID
	// joined, if set, knows a member that does not descend from the head. The head is then one too.
	joined func(process.PID) bool
	sink   event.Sink
	known  map[process.PID]relative
}

// relative is what is known of a live process.
type relative struct {
	member bool
	since  time.Time
	// line is the command line that it was last seen with.
	line string
}

const (
	pollInterval = 5 * time.Millisecond
	// youth is the time in which a new process is likely to start a program or join a container.
	youth = 200 * time.Millisecond
)

func (f *family) watch(sensor *Sensor) {
	f.known = map[process.PID]relative{}
	socket, err := subscribe()
	f.scan()
	if err == nil {
		sensor.stops = append(sensor.stops, f.follow(socket))
		sensor.Misses = append(sensor.Misses, "processes: one that ends within about a millisecond may be logged without its command line; those inside gVisor or a VM are not seen")
		return
	}
	sensor.stops = append(sensor.stops, repeat(pollInterval, f.poller()))
	sensor.Misses = append(sensor.Misses, fmt.Sprintf(
		"processes: /proc is polled, every 5 to 250 ms, as the kernel's process events cannot be had (%v), so short-lived ones can be missed; those inside gVisor or a VM are not seen", err))
}

// poller scans often only after a fork, which the last field of /proc/loadavg gives away.
func (f *family) poller() func() {
	var newest string
	var forked, scanned time.Time
	return func() {
		load, _ := os.ReadFile("/proc/loadavg")
		if last := string(load[strings.LastIndexByte(string(load), ' ')+1:]); last != newest {
			newest, forked = last, time.Now()
		}
		if time.Since(forked) < youth || time.Since(scanned) > youth {
			f.scan()
			scanned = time.Now()
		}
	}
}

// scan reports the members whose command lines are new, and forgets the processes that have ended.
func (f *family) scan() {
	all := process.All()
	slices.Sort(all)
	for pid := range f.known {
		if _, alive := slices.BinarySearch(all, pid); !alive {
			delete(f.known, pid)
		}
	}
	for _, pid := range all {
		if !f.has(pid) || pid == f.head && f.joined == nil {
			continue
		}
		if line, _ := pid.Read("cmdline"); line != "" && line != f.known[pid].line {
			f.report(pid, line)
		}
	}
}

func (f *family) has(pid process.PID) bool {
	r, known := f.known[pid]
	if !known {
		// The entry comes first, so that reused numbers cannot make the walk go round.
		r.since = time.Now()
		f.known[pid] = r
		r.member = pid == f.head
		if parent := pid.Parent(); !r.member && parent != 0 {
			r.member = f.has(parent)
		}
	}
	if !r.member && f.joined != nil && time.Since(r.since) < youth {
		r.member = f.joined(pid)
	}
	f.known[pid] = r
	return r.member
}

func (f *family) report(pid process.PID, line string) {
	const longestLine = 4096
	f.known[pid] = relative{member: true, line: line}
	e := event.Event{Time: time.Now(), Kind: event.Process, Action: "start", PID: int(pid), Detail: "it ended before its command line could be read"}
	if line != "" {
		words, _ := redact.New(nil, nil, strings.Split(strings.TrimSuffix(line, "\x00"), "\x00")).Command()
		e.Subject, e.Detail = printable.Shorten(words[0], longestLine), printable.Shorten(shell.Join(words...), longestLine)
	}
	f.sink(e)
}
