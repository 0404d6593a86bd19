package cluster

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/sandcheck/sandcheck/internal/process"
)

// ownView names this boot, PID namespace and user, or is "" if they cannot be told.
func ownView() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	if len(boot) == 0 || namespace == "" || birthOf(os.Getpid()) == "" {
		return ""
	}
	sum := sha256.Sum256(fmt.Append(boot, namespace, os.Geteuid()))
	return fmt.Sprintf("%x", sum[:8])
}

// birthOf returns a living process's number and start time, which no later one shares.
func birthOf(number int) string {
	const startTime = 19 // counted from the field after the name
	pid := process.PID(number)
	stat, _ := pid.Read("stat")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startTime || !pid.Running() {
		return ""
	}
	return fmt.Sprintf("%d@%s", number, fields[startTime])
}

func hasEnded(birth string) bool {
	number, _, _ := strings.Cut(birth, "@")
	pid, err := strconv.Atoi(number)
	return err == nil && birthOf(pid) != birth
}
