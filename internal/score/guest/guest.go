// Package guest builds and boots the virtual machine in which a payload is scored: a fresh QEMU guest
// with no network, no disk and no shared folder, whose files are an initramfs. All that comes out of
// it is untrusted. Booting needs Linux on amd64.
//
// The kernel starts /init as root, with nothing mounted and no module loaded. That program must mount
// devtmpfs, leave the initial root if anything is to call pivot_root (bind / on a folder, move that
// mount to / and chroot into it), set the channel raw, drain it after its last write, and power off.
//
// The channel is the serial line /dev/ttyS1. Only the guest's root can open it, and the kernel prints
// nothing there.
package guest

import "time"

// Config is one boot.
type Config struct {
	Image *Image
	// Extra are the files of this boot alone, such as the payload and the tokens. They are laid over
	// the image, and never reach the host's disk. It may be nil.
	Extra *Files
	// MemoryMiB is the guest's memory besides what its files take. Zero means DefaultMemoryMiB.
	MemoryMiB int
	// Timeout bounds the whole boot. Zero means DefaultTimeout.
	Timeout time.Duration
	// MaxOutput bounds the bytes on the channel, and those on the console. Zero means DefaultMaxOutput.
	MaxOutput int
}

// The bounds of a boot that names none.
const (
	DefaultMemoryMiB = 256
	DefaultTimeout   = 2 * time.Minute
	DefaultMaxOutput = 4 << 20
)

// Result is what a boot left behind.
type Result struct {
	Ending Ending
	// Channel is what was written to the channel.
	Channel []byte
	// Console is the end of the kernel's console, and Panic its reason for a panic. The guest's root
	// can write to both.
	Console string
	Panic   string
}

// Ending is the way in which a guest came to an end.
type Ending string

// The endings. Only Panicked shows that the kernel died of a fault.
const (
	PoweredOff Ending = "powered off"
	// Panicked rests on a mark that the kernel leaves in memory, which QEMU's monitor reads.
	Panicked Ending = "panicked"
	// OutOfMemory and InitDied are panics too, of a kernel that worked as it should.
	OutOfMemory Ending = "ran out of memory"
	InitDied    Ending = "lost its init"
	// Restarted is a reset that was not a panic's.
	Restarted Ending = "restarted"
	TimedOut  Ending = "timed out"
	// Flooded means that the guest was stopped for passing MaxOutput.
	Flooded Ending = "flooded its output"
)
