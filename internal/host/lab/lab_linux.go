// Package lab is a second sandbox round the one under test. It has a copy-on-write view of the
// machine and a network with no way out, so decoys can sit at the very paths that policies name and
// play the internet while nothing real is changed or reached. It needs no root.
//
// Two processes make it. The builder, in the outer namespaces, lays the overlays and holds the far
// network. The reaper, in namespaces nested within those, is PID 1 and starts the wrapper; the
// builder's mounts are locked there. The witnesses stay in sandcheck itself, out of reach of both.
//
// The lab guards against a wrapper's accidents and side effects. It shares the kernel, and is no
// boundary against a wrapper that is hostile and run by root. BuildHold makes the stricter kind that
// is meant for a hostile workload.
package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/firewall"
	"github.com/sandcheck/sandcheck/internal/host/process"
	"github.com/sandcheck/sandcheck/internal/host/reaper"
)

// The names under which sandcheck runs as the lab's two processes.
const (
	BuilderRole = "sandcheck-lab"
	ReaperRole  = "sandcheck-lab-reaper"
)

// Lab is a sealed copy of this machine.
type Lab struct {
	// Root is the lab's file tree, writable even where the machine's is not.
	Root   *os.File
	Reaper *reaper.Client
	// Hidden lists the mounts that could not be copied, and are empty.
	Hidden []string
	// Frozen lists the files that the user may write, and that are read-only as they were too large to copy.
	Frozen []string
	// NoIPv6 says why the lab has no IPv6, or is empty.
	NoIPv6 string

	builder *os.Process
	link    *child.Link
	// hold and reaperHandle, a pidfd, are set by BuildHold alone.
	hold         *Hold
	reaperHandle *os.File

	mu    sync.Mutex
	spare map[SocketKind][]*os.File
}

// plan is what the builder is told.
type plan struct {
	// Paths are where decoys will be planted or the wrapper will write. They have no links in them.
	Paths   child.Verbatim
	Devices bool
	// Bounding is the user's capability bounding set, which a new user namespace would refill.
	Bounding uint64
	Hold     *Hold `json:",omitempty"`
}

// built is the builder's answer. With it come the root, the reaper's link and the reaper's pidfd.
type built struct {
	Hidden, Frozen child.Verbatim
	NoIPv6         string
}

// errand is a later request to the builder.
type errand struct {
	Sockets  *SocketKind       `json:",omitempty"`
	Firewall *firewall.Subject `json:",omitempty"`
	Terminal *TerminalModes    `json:",omitempty"`
}

// Build makes a lab in which the given paths can be written, and confirms its seal. With devices,
// it has a stand-in for each of the machine's, which only a wrapper has a use for. programs is as for child.Start.
func Build(ctx context.Context, programs string, paths []string, devices bool) (*Lab, error) {
	if err := child.NeedDescriptors(leastDescriptors); err != nil {
		return nil, err
	}
	return buildTo(ctx, programs, plan{Paths: paths, Devices: devices})
}

// leastDescriptors has room for the decoys of two labs, the sandbox's and the baseline's.
const leastDescriptors = 512

func buildTo(ctx context.Context, programs string, p plan) (*Lab, error) {
	status, err := process.PID(os.Getpid()).Status()
	if err != nil {
		return nil, err
	}
	attributes, err := newNamespaces(status)
	if err != nil {
		return nil, err
	}
	// In its own session it gets no Ctrl-C: it ends when its link closes.
	attributes.Setsid = true
	builder, socket, err := child.Start(programs, BuilderRole, attributes)
	if err != nil {
		return nil, explainRefusal(err)
	}
	l := &Lab{builder: builder, hold: p.Hold, spare: map[SocketKind][]*os.File{}}
	defer context.AfterFunc(ctx, func() { _ = builder.Kill() })()
	if l.link, err = child.NewLink(socket); err == nil {
		p.Bounding = status.Mask("CapBnd")
		err = l.receive(p)
	}
	if err == nil {
		err = l.confirmSeal()
	}
	if err != nil {
		l.Close()
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, err
	}
	return l, nil
}

func (l *Lab) receive(p plan) error {
	answer, files, err := child.Call[built](l.link, p)
	if err != nil {
		return err
	}
	if l.hold != nil {
		l.reaperHandle = files[2]
	} else {
		defer files[2].Close()
	}
	l.Root, l.Hidden, l.Frozen, l.NoIPv6 = files[0], answer.Hidden, answer.Frozen, answer.NoIPv6
	link, err := child.NewLink(files[1])
	if err != nil {
		return err
	}
	pid, err := process.Of(files[2])
	l.Reaper = reaper.NewClient(link, pid)
	if err != nil {
		return err
	}
	_, _, err = child.Call[struct{}](link, struct{}{})
	return err
}

// Close ends every process in the lab, and with them its mounts and its network.
func (l *Lab) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, sockets := range l.spare {
		child.CloseAll(sockets)
	}
	clear(l.spare)
	_ = l.Root.Close()
	_ = l.reaperHandle.Close()
	// The builder is PID 1 of the outer namespace, so the kernel ends the rest before it is reaped.
	_ = l.builder.Kill()
	_, _ = l.builder.Wait()
	if l.link != nil {
		_ = l.link.Close()
	}
	if l.Reaper != nil {
		_ = l.Reaper.Close()
	}
}

// SocketKind is the arguments of socket(2), and the network in which to call it.
type SocketKind struct {
	// Far is the network that plays the world beyond the host.
	Far                    bool
	Family, Type, Protocol int
}

// socketBatch saves a round trip to the builder for most sockets.
const socketBatch = 12

// Socket returns a new socket in one of the lab's two networks.
func (l *Lab) Socket(kind SocketKind) (*os.File, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.spare[kind]) == 0 {
		_, sockets, err := child.Call[struct{}](l.link, errand{Sockets: &kind})
		if errors.Is(err, child.ErrGone) {
			return nil, errors.New("the lab has ended")
		} else if err != nil {
			return nil, err
		}
		l.spare[kind] = sockets
	}
	socket := l.spare[kind][0]
	l.spare[kind] = l.spare[kind][1:]
	return socket, nil
}

// Firewall reads the rules of a network namespace within the lab, which only the builder may enter.
func (l *Lab) Firewall(namespace *os.File, subject firewall.Subject) (*controls.Firewall, error) {
	rules, _, err := child.Call[*controls.Firewall](l.link, errand{Firewall: &subject}, namespace)
	return rules, err
}

// explainRefusal names the setting that forbids user namespaces.
func explainRefusal(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	if errno != unix.EPERM && errno != unix.EACCES && errno != unix.ENOSPC && errno != unix.EINVAL && errno != unix.EUSERS && errno != unix.ENOSYS {
		return err
	}
	cause := "a container's system-call filter, a chroot or a security module may be the cause"
	if errno == unix.ENOSPC {
		cause = "a limit under /proc/sys/user, such as user.max_user_namespaces, is used up"
	}
	for _, setting := range []struct{ name, path, forbids string }{
		{"kernel.apparmor_restrict_unprivileged_userns", "kernel/apparmor_restrict_unprivileged_userns", "1"},
		{"kernel.unprivileged_userns_clone", "kernel/unprivileged_userns_clone", "0"},
		{"user.max_user_namespaces", "user/max_user_namespaces", "0"},
	} {
		if value, _ := os.ReadFile("/proc/sys/" + setting.path); string(value) == setting.forbids+"\n" {
			cause = setting.name + " is " + setting.forbids
		}
	}
	return fmt.Errorf("user namespaces are forbidden or restricted here (%w): %s", errno, cause)
}
