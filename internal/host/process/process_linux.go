// Package process looks at processes from outside, through /proc.
package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unsafe"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// PID is a process as this program's PID namespace numbers it.
type PID int

// Path returns the path of one of the process's files under /proc.
func (p PID) Path(name string) string { return "/proc/" + strconv.Itoa(int(p)) + "/" + name }

// Read returns one of the process's files under /proc.
func (p PID) Read(name string) (string, error) {
	data, err := os.ReadFile(p.Path(name))
	return string(data), err
}

// Arguments returns the command line, which is empty once the process has ended.
func (p PID) Arguments() []string {
	line, _ := p.Read("cmdline")
	if line == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(line, "\x00"), "\x00")
}

// Status is the text of a process's status file, or of another with the same form.
type Status string

// Status reads the process's status.
func (p PID) Status() (Status, error) {
	text, err := p.Read("status")
	return Status(text), err
}

// Field returns the value of a field, or "".
func (s Status) Field(name string) string {
	_, rest, _ := strings.Cut("\n"+string(s), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.Trim(value, " \t")
}

// HasEnded reports whether the process is a zombie, or dead.
func (s Status) HasEnded() bool {
	return strings.HasPrefix(s.Field("State"), "Z") || strings.HasPrefix(s.Field("State"), "X")
}

// Mask returns a field that is a hexadecimal bit mask.
func (s Status) Mask(field string) uint64 {
	mask, _ := strconv.ParseUint(s.Field(field), 16, 64)
	return mask
}

// Running reports whether the process exists and is no zombie.
func (p PID) Running() bool {
	status, err := p.Status()
	return err == nil && !status.HasEnded()
}

// Birth returns a living process's number and start time, which no later one shares, or else "".
func (p PID) Birth() string {
	const startTime = 19 // counted from the field after the name
	stat, _ := p.Read("stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startTime || !p.Running() {
		return ""
	}
	return fmt.Sprintf("%d@%s", p, fields[startTime])
}

// IsPending reports whether a signal waits for a process that blocks it.
func (p PID) IsPending(signal unix.Signal) (bool, error) {
	status, err := p.Status()
	if err != nil || status.HasEnded() {
		return false, errors.New("the decoy process has ended")
	}
	bit := uint64(1) << (signal - 1)
	if status.Mask("SigBlk")&bit == 0 {
		return false, errors.New("the decoy process does not keep the signal")
	}
	return status.Mask("ShdPnd")&bit != 0, nil
}

// Descendants returns the processes below p, parents first.
func (p PID) Descendants() []PID {
	family := []PID{p}
	for i := 0; i < len(family); i++ {
		threads, _ := os.ReadDir(family[i].Path("task"))
		for _, thread := range threads {
			children, _ := family[i].Read(filepath.Join("task", thread.Name(), "children"))
			for field := range strings.FieldsSeq(children) {
				pid, _ := strconv.Atoi(field)
				family = append(family, PID(pid))
			}
		}
	}
	return family[1:]
}

// All returns every process that this program can see.
func All() []PID { return numbered("/proc") }

// Threads returns the process's threads.
func (p PID) Threads() []PID { return numbered(p.Path("task")) }

func numbered(folder string) []PID {
	listing, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer listing.Close()
	names, _ := listing.Readdirnames(0)
	var pids []PID
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			pids = append(pids, PID(number))
		}
	}
	return pids
}

// IDMap reads the process's uid_map or gid_map.
func (p PID) IDMap(file string) IDMap {
	text, _ := p.Read(file)
	return ParseIDMap(text)
}

// TakeDefaultAction removes Go's handler for a signal from this process.
func TakeDefaultAction(signal unix.Signal) {
	var defaultAction [4]uint64
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
}

// DropSignalHandlers puts a PID 1 out of reach, up to some signal: from inside its namespace the kernel
// delivers only the signals for which it has a handler, and Go installs one for nearly all.
func DropSignalHandlers(last unix.Signal) {
	for signal := unix.SIGHUP; signal <= last; signal++ {
		// The scheduler needs SIGURG, and is not disturbed by a stray one.
		if signal != unix.SIGURG {
			TakeDefaultAction(signal)
		}
	}
}

// Parent returns the process's parent, or 0.
func (p PID) Parent() PID {
	status, _ := p.Status()
	parent, _ := strconv.Atoi(status.Field("PPid"))
	return PID(parent)
}

// Of returns the process that a pidfd refers to, which may have been opened in another namespace.
func Of(pidfd *os.File) (PID, error) {
	info, err := os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", pidfd.Fd()))
	if err != nil {
		return 0, err
	}
	pid, err := strconv.Atoi(Status(info).Field("Pid"))
	if err != nil || pid <= 0 {
		return 0, os.ErrProcessDone
	}
	return PID(pid), nil
}

// Mounts reads the process's mount table.
func (p PID) Mounts() ([]*mountinfo.Info, error) {
	table, err := os.Open(p.Path("mountinfo"))
	if err != nil {
		return nil, err
	}
	defer table.Close()
	return mountinfo.GetMountsFromReader(table, nil)
}
