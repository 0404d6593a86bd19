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

func birthOf(pid int) string { return process.PID(pid).Birth() }

func hasEnded(birth string) bool {
	number, _, _ := strings.Cut(birth, "@")
	pid, err := strconv.Atoi(number)
	return err == nil && birthOf(pid) != birth
}
