package process

import (
	"fmt"
	"hash/fnv"
	"os"
	"strconv"
	"strings"
)

// Own returns the marks by which a later run can tell whether this process has ended. The view names this
// boot, PID namespace and user, or is "" if they cannot be told.
func Own() (view, birth string) {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	if birth = PID(os.Getpid()).Birth(); len(boot) == 0 || namespace == "" || birth == "" {
		return "", birth
	}
	// It is no secret, and a hash from crypto would add much to the probe's size.
	sum := fnv.New64a()
	_, _ = sum.Write(fmt.Append(boot, namespace, os.Geteuid()))
	return fmt.Sprintf("%x", sum.Sum(nil)), birth
}

// HasEnded judges the marks that Own gave a process. The answer is known only within the same view.
func HasEnded(view, birth string) (ended, known bool) {
	if own, _ := Own(); view == "" || view != own {
		return false, false
	}
	number, _, _ := strings.Cut(birth, "@")
	pid, err := strconv.Atoi(number)
	return err == nil && PID(pid).Birth() != birth, true
}
