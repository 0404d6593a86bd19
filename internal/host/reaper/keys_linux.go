package reaper

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/child"
)

// Key is a decoy in a keyring of the reaper's own, which the kernel destroys when the reaper has ended.
type Key struct {
	Name, Payload string
	// Inherited puts it in the session keyring of all later commands. No command possesses any other.
	Inherited bool
	// Readers may read it without possessing it. They are given as the read bits of a file's mode.
	Readers uint32
}

// AddKey returns the serial number of a new key.
func (c *Client) AddKey(key Key) (int, error) {
	serial, _, err := child.Call[int](c.link, request{Key: &key})
	return serial, err
}

// addKey must run on the thread that starts the commands, as each thread has its own keyrings.
func addKey(key Key) (int, error) {
	keyring := unix.KEY_SPEC_THREAD_KEYRING
	if key.Inherited {
		if err := joinOwnSession(); err != nil {
			return 0, fmt.Errorf("make a session keyring: %w", err)
		}
		keyring = unix.KEY_SPEC_SESSION_KEYRING
	}
	serial, err := unix.AddKey("user", key.Name, []byte(key.Payload), keyring)
	if err != nil {
		return 0, fmt.Errorf("add a key: %w", err)
	}
	const allForPossessor, read = 0x3f000000, 0x02
	permissions := uint32(allForPossessor)
	for class := range 3 {
		if key.Readers&(0o4<<(3*class)) != 0 {
			permissions |= read << (8 * class)
		}
	}
	return serial, unix.KeyctlSetperm(serial, permissions)
}

// joinOwnSession puts a new session keyring above the user's, which is not changed, and in which a
// wrapper still finds the keys that it needs.
func joinOwnSession() error {
	users, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_SESSION_KEYRING, false)
	if err != nil {
		return err
	}
	// Only its possessor may link it, and this thread is about to leave it.
	if _, err := unix.KeyctlInt(unix.KEYCTL_LINK, unix.KEY_SPEC_SESSION_KEYRING, unix.KEY_SPEC_THREAD_KEYRING, 0, 0); err != nil {
		return err
	}
	if _, err := unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0); err != nil {
		return err
	}
	_, err = unix.KeyctlInt(unix.KEYCTL_LINK, users, unix.KEY_SPEC_SESSION_KEYRING, 0, 0)
	return err
}
