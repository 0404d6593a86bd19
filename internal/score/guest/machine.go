package guest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/internal/host/patherr"
)

const (
	qemuProgram   = "qemu-system-x86_64"
	kernelPackage = "install linux-image-cloud-amd64 (Debian), linux-image-virtual (Ubuntu) or kernel-core (Fedora), or name a kernel with --kernel"
	maxKernelSize = 256 << 20
)

// Accelerator is how QEMU runs the guest's code.
type Accelerator string

// The accelerators.
const (
	KVM       Accelerator = "kvm"
	Emulation Accelerator = "tcg"
)

// Machine is what boots guests. Any number of boots may share one.
type Machine struct {
	QEMU        string
	Accelerator Accelerator
	Kernel      Kernel
}

// Kernel is a bootable Linux image.
type Kernel struct {
	Path    string
	Release string
	SHA256  string
}

// Options choose a Machine.
type Options struct {
	// Kernel is the path of a bzImage. Empty means the distribution's.
	Kernel string
	// Emulate leaves KVM unused even where it works.
	Emulate bool
}

// NamedKernelError says that Options.Kernel is of no use, which is bad input.
type NamedKernelError struct{ error }

// Find looks for QEMU and a kernel. Its errors name the package to install.
func Find(options Options) (*Machine, error) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return nil, fmt.Errorf("make a guest: that needs Linux on amd64, and this is %s on %s", runtime.GOOS, runtime.GOARCH)
	}
	machine := &Machine{Accelerator: Emulation}
	var noQEMU, noKernel error
	if machine.QEMU, noQEMU = exec.LookPath(qemuProgram); noQEMU != nil {
		noQEMU = errors.New("find QEMU: " + qemuProgram + " is not on the PATH; install qemu-system-x86 (Debian, Ubuntu) or qemu-system-x86-core (Fedora)")
	}
	if options.Kernel != "" {
		if machine.Kernel, noKernel = readKernel(options.Kernel); noKernel != nil {
			noKernel = NamedKernelError{noKernel}
		}
	} else {
		machine.Kernel, noKernel = installedKernel("/")
	}
	if err := errors.Join(noQEMU, noKernel); err != nil {
		return nil, err
	}
	if !options.Emulate && kvmWorks() {
		machine.Accelerator = KVM
	}
	return machine, nil
}

// installedKernel prefers the kernel that is running, and then the one installed last.
func installedKernel(root string) (Kernel, error) {
	paths, _ := filepath.Glob(filepath.Join(root, "boot/vmlinuz-*"))
	beside, _ := filepath.Glob(filepath.Join(root, "lib/modules/*/vmlinuz"))
	paths = append(paths, beside...)
	if len(paths) == 0 {
		return Kernel{}, errors.New("find a kernel for the guest: there is none in /boot; " + kernelPackage)
	}
	running, _ := os.ReadFile(filepath.Join(root, "proc/sys/kernel/osrelease"))
	release := strings.TrimSpace(string(running))
	age := func(path string) int64 {
		if strings.HasSuffix(path, "/vmlinuz-"+release) || strings.HasSuffix(path, "/"+release+"/vmlinuz") {
			return -1 << 62
		}
		if info, err := os.Stat(path); err == nil {
			return -info.ModTime().Unix()
		}
		return 0
	}
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(age(a), age(b)) })
	var first error
	for _, path := range paths {
		kernel, err := readKernel(path)
		if err == nil {
			return kernel, nil
		}
		first = cmp.Or(first, err)
	}
	return Kernel{}, first
}

func readKernel(path string) (Kernel, error) {
	kernel, err := describeKernel(path)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return Kernel{}, fmt.Errorf("read the kernel %s: permission denied; make a copy that you can read, and name it with --kernel", path)
	case err != nil:
		return Kernel{}, fmt.Errorf("read the kernel %s: %w; %s", path, patherr.Cause(err), kernelPackage)
	}
	return kernel, nil
}

// describeKernel reads the header that the kernel's Documentation/arch/x86/boot.rst lays out.
func describeKernel(path string) (Kernel, error) {
	const magicAt, versionAt, setupAt = 0x202, 0x20e, 0x200
	path, err := filepath.Abs(path)
	if err != nil {
		return Kernel{}, err
	}
	if _, err := RegularFile(path, maxKernelSize); err != nil {
		return Kernel{}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return Kernel{}, err
	}
	defer file.Close()
	digest := sha256.New()
	head := make([]byte, setupAt+1<<16)
	if _, err := io.ReadFull(io.TeeReader(file, digest), head); err != nil || string(head[magicAt:magicAt+4]) != "HdrS" {
		return Kernel{}, errors.New("it is not a bootable x86 kernel (a bzImage, usually named vmlinuz)")
	}
	if _, err := io.Copy(digest, file); err != nil {
		return Kernel{}, err
	}
	version := head[setupAt+int(binary.LittleEndian.Uint16(head[versionAt:])):]
	release := string(version[:max(bytes.IndexAny(version, " \x00"), 0)])
	// An older kernel leaves no mark of a panic, so a crash would go unseen.
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err == nil && (major < 5 || major == 5 && minor < 2) {
		return Kernel{}, fmt.Errorf("it is Linux %d.%d, and the guest needs 5.2 or later", major, minor)
	}
	return Kernel{Path: path, Release: release, SHA256: hex.EncodeToString(digest.Sum(nil))}, nil
}
