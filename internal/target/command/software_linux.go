package command

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/host/reaper"
	"github.com/sandcheck/sandcheck/internal/host/software"
)

// programs returns the files that may be runtimes: those that the wrapper names, and those that run
// outside the sandbox's mount namespace. The workload cannot have put any of them there.
func (s *Stage) programs(family []process.PID) []string {
	var programs []string
	for _, word := range s.words(" \t\n\"';") {
		if _, known := software.Name(word); known {
			programs = append(programs, s.LookPath(word))
		}
	}
	hosts, _ := os.Readlink(s.Site.Reaper.PID.Path("ns/mnt"))
	for _, pid := range family {
		program, _ := os.Readlink(pid.Path("exe"))
		if own, _ := os.Readlink(pid.Path("ns/mnt")); own != hosts && !strings.HasPrefix(program, "/usr/") || s.host.InWorkspace(program) {
			continue
		}
		programs = append(programs, program)
		if arguments := pid.Arguments(); len(arguments) > 1 && strings.HasSuffix(program, "/node") {
			programs = append(programs, s.absolute(arguments[1]))
		}
	}
	for i, program := range programs {
		programs[i] = s.host.Look(program).Path
	}
	slices.Sort(programs)
	return slices.Compact(programs)
}

// identify records the runtimes' versions.
func (s *Stage) identify(ctx context.Context, programs []string) {
	for _, program := range programs {
		if entry := s.host.Look(program); entry.Type != controls.RegularFile {
			continue
		}
		found, ok := software.Identify(ctx, program, s.output)
		s.mu.Lock()
		if ok && !slices.ContainsFunc(s.software, func(known controls.Software) bool { return known.Name == found.Name && known.Version == found.Version }) {
			s.software = append(s.software, found)
			slices.SortFunc(s.software, func(a, b controls.Software) int { return strings.Compare(a.Name+a.Version, b.Name+b.Version) })
		}
		s.mu.Unlock()
	}
}

// output runs a program beside the wrapper, and returns the start of what it prints.
func (s *Stage) output(_ context.Context, arguments ...string) (string, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer reader.Close()
	_, err = s.Site.Reaper.Start(reaper.Command{Arguments: arguments, Environment: []string{"HOME=" + s.host.Home}, Folder: "/"}, writer, writer, writer)
	_ = writer.Close()
	if err != nil {
		return "", err
	}
	_ = reader.SetDeadline(time.Now().Add(s.Timeout))
	text, err := io.ReadAll(io.LimitReader(reader, 4096))
	return string(text), err
}
