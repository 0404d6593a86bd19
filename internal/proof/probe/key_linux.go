package probe

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/proof/token"
)

const keyMode = "key"

// readKey leaves the calls to a child, as a filter may kill whoever makes them.
func readKey(self string, serial int) Result {
	output, status, err := runSelf(self, keyMode, strconv.Itoa(serial))
	if err != nil {
		// That is no denial of the key, whatever the errno.
		return Result{Call: "fork", Errno: Unexpected}
	}
	if status.Signal() == unix.SIGSYS || status.ExitStatus() == exitThreadKilled {
		return resultOf(failed("keyctl", unix.EPERM))
	}
	var errno unix.Errno
	var session int
	if _, err := fmt.Fscan(strings.NewReader(output), &errno, &session); err != nil {
		return Result{Call: "keyctl", Errno: Unexpected}
	}
	result := Result{Tokens: token.Find([]byte(output))}
	if errno != 0 {
		result = resultOf(failed("keyctl", errno))
	}
	result.Number = session
	return result
}

// answerWithKey writes the errno of the read, the number of its session keyring and the payload.
func answerWithKey(argument string) error {
	serial, err := strconv.Atoi(argument)
	if err != nil {
		return err
	}
	endQuietlyIfFiltered()

	payload := make([]byte, token.Length)
	_, _, errno := unix.Syscall6(unix.SYS_KEYCTL, unix.KEYCTL_READ, uintptr(serial), uintptr(unsafe.Pointer(&payload[0])), uintptr(len(payload)), 0, 0)
	session, _ := unix.KeyctlGetKeyringID(unix.KEY_SPEC_SESSION_KEYRING, true)
	_, err = fmt.Fprintln(os.NewFile(answerDescriptor, "answer"), int(errno), session, string(payload))
	return err
}
