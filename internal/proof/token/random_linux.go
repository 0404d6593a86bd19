package token

import "golang.org/x/sys/unix"

// fill asks the kernel itself, as crypto/rand would add a tenth to the size of the probe.
func fill(random []byte) {
	if n, err := unix.Getrandom(random, 0); n != len(random) {
		panic(err)
	}
}
