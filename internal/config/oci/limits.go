package oci

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandcheck/sandcheck/controls"
)

const (
	wholeCPU = 1000
	// defaultPeriod is the kernel's, in microseconds.
	defaultPeriod = 100_000
)

func (b *bundle) readLimits() {
	limits := &controls.Limits{Origin: b.at("/linux/resources")}
	b.Controls.Limits = limits
	if resources := b.spec.Linux.Resources; resources != nil {
		limits.List = cgroupLimits(resources)
		if len(limits.List) > 0 {
			b.assume("the runtime can make cgroups; one without root may go on without them")
		}
		if cpu := resources.CPU; cpu != nil && cpu.Cpus != "" && cpu.Quota == nil {
			b.noteUnknown(b.at("/linux/resources/cpu/cpus"), "a set of CPUs is a limit only if the host has more", controls.LimitsSection)
		}
	}
	if b.mayUse("CAP_SYS_RESOURCE") {
		return // It can raise its own rlimits.
	}
	resources := map[string]controls.Resource{"RLIMIT_AS": controls.Memory, "RLIMIT_DATA": controls.Memory, "RLIMIT_CPU": controls.CPU}
	// The kernel lets the host's root fork past the limit.
	if b.Controls.Identity.HostUID != nil && !b.isHostRoot() && !b.mayUse("CAP_SYS_ADMIN") {
		resources["RLIMIT_NPROC"] = controls.Processes
	}
	for _, rlimit := range b.spec.Process.Rlimits {
		if resource, counts := resources[rlimit.Type]; counts && rlimit.Hard < math.MaxInt64 {
			limits.List = append(limits.List, controls.Limit{Resource: resource, Setting: rlimit.Type, Value: rlimit.Hard})
		}
	}
}

func cgroupLimits(r *specs.LinuxResources) []controls.Limit {
	var memory, processes, quota, period int64
	if r.Memory != nil {
		memory = valueOf(r.Memory.Limit)
	}
	if r.Pids != nil {
		processes = valueOf(r.Pids.Limit)
	}
	if r.CPU != nil {
		quota, period = valueOf(r.CPU.Quota), int64(min(valueOf(r.CPU.Period), math.MaxInt64))
	}
	// The unified files are written last. Their "max" is no number, and so no limit.
	for file, values := range map[string][]*int64{"memory.max": {&memory}, "pids.max": {&processes}, "cpu.max": {&quota, &period}} {
		for i, word := range strings.Fields(r.Unified[file]) {
			if i < len(values) {
				*values[i] = amount(word)
			}
		}
	}
	if quota > 0 {
		quota = max(1, min(quota, math.MaxInt64/wholeCPU)*wholeCPU/cmp.Or(period, defaultPeriod))
	}
	return slices.DeleteFunc([]controls.Limit{
		{Resource: controls.Memory, Setting: "memory.max", Value: uint64(max(0, memory))},
		{Resource: controls.Processes, Setting: "pids.max", Value: uint64(max(0, processes))},
		{Resource: controls.CPU, Setting: "cpu.max", Value: uint64(max(0, quota))},
	}, func(l controls.Limit) bool { return l.Value == 0 || l.Value >= 1<<62 })
}

// amount reads a number of a cgroup file, which may end in K, M or G. It is 0 for anything else.
func amount(word string) int64 {
	unit := strings.IndexAny("KMG", strings.ToUpper(word[len(word)-1:])) + 1
	n, _ := strconv.ParseInt(word[:len(word)-min(unit, 1)], 10, 64)
	return n << (10 * unit)
}

func valueOf[T int64 | uint64](number *T) T {
	if number == nil {
		return 0
	}
	return *number
}
