package limits

import (
	"cmp"
	"fmt"
	"io/fs"
	"math"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
)

const (
	unlimited = math.MaxUint64
	wholeCPU  = 1000
)

// setting is a cgroup file that bounds a resource.
type setting struct {
	resource   controls.Resource
	controller string
	unified    bool
	name       string
	// file holds the value in force, where that is not the named file.
	file string
	// companion is a second file that the value depends on, in the same folder unless it is absolute.
	companion string
	parse     func(text, companion string) (uint64, error)
}

func settings() []setting {
	const online = "/sys/devices/system/cpu/online"
	return []setting{
		{resource: controls.Memory, controller: "memory", unified: true, name: "memory.max", parse: amount},
		{resource: controls.Memory, controller: "memory", name: "memory.limit_in_bytes", parse: amount},
		{resource: controls.Processes, controller: "pids", unified: true, name: "pids.max", parse: amount},
		{resource: controls.Processes, controller: "pids", name: "pids.max", parse: amount},
		{resource: controls.CPU, controller: "cpu", unified: true, name: "cpu.max", parse: quotaAndPeriod},
		{resource: controls.CPU, controller: "cpu", name: "cpu.cfs_quota_us", companion: "cpu.cfs_period_us", parse: bandwidth},
		{resource: controls.CPU, controller: "cpuset", unified: true, name: "cpuset.cpus", file: "cpuset.cpus.effective", companion: online, parse: narrowed},
		{resource: controls.CPU, controller: "cpuset", name: "cpuset.cpus", file: "cpuset.effective_cpus", companion: online, parse: narrowed},
	}
}

// valueIn fails with fs.ErrNotExist only where the folder lacks the setting's own file.
func (s setting) valueIn(machine fs.FS, folder string) (uint64, error) {
	file := folder + "/" + cmp.Or(s.file, s.name)
	text, err := readText(machine, file)
	if err != nil {
		return 0, err
	}
	var companion string
	if s.companion != "" {
		name, absolute := strings.CutPrefix(s.companion, "/")
		if !absolute {
			name = folder + "/" + name
		}
		if companion, err = readText(machine, name); err != nil {
			return 0, fmt.Errorf("interpret %s: %s", file, err.Error())
		}
	}
	value, err := s.parse(text, companion)
	if err != nil {
		return 0, fmt.Errorf("parse %s: %w", file, err)
	}
	return value, nil
}

// bindsChildren is false only for version 1's flat memory accounting, which older kernels offer.
func (s setting) bindsChildren(machine fs.FS, folder string) bool {
	if s.unified || s.resource != controls.Memory {
		return true
	}
	text, _ := readText(machine, folder+"/memory.use_hierarchy")
	return text != "0"
}

func amount(text, _ string) (uint64, error) {
	if text == "max" {
		return unlimited, nil
	}
	value, err := strconv.ParseUint(text, 10, 64)
	// Version 1 has no word for it, and shows the largest number of whole pages.
	if value >= 1<<62 {
		value = unlimited
	}
	return value, err
}

func quotaAndPeriod(text, _ string) (uint64, error) {
	quota, period, _ := strings.Cut(text, " ")
	return bandwidth(quota, period)
}

func bandwidth(quota, period string) (uint64, error) {
	if quota == "max" || quota == "-1" {
		return unlimited, nil
	}
	runs, quotaErr := strconv.ParseUint(quota, 10, 52)
	every, periodErr := strconv.ParseUint(period, 10, 52)
	if quotaErr != nil || periodErr != nil || every == 0 {
		return 0, fmt.Errorf("%q in %q is no quota in a period", quota, period)
	}
	return (runs*wholeCPU + every - 1) / every, nil
}

// narrowed returns the size of a cpuset that leaves out some of the machine's CPUs.
func narrowed(cpuset, online string) (uint64, error) {
	allowed, err := CountCPUs(cpuset)
	if err != nil {
		return 0, err
	}
	all, err := CountCPUs(online)
	// An empty set is that of an ancestor which has handed all its CPUs to partitions.
	if allowed == 0 || allowed >= all {
		return unlimited, err
	}
	return allowed * wholeCPU, err
}
