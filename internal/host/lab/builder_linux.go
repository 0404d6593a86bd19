package lab

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/host/firewall"
	"github.com/sandcheck/sandcheck/internal/host/process"
)

// BuilderMain builds the lab, then runs errands until sandcheck ends.
func BuilderMain() error {
	runtime.LockOSThread()
	parent, err := child.Parent()
	if err != nil {
		return err
	}
	p, _, err := child.Receive[plan](parent)
	if err != nil {
		return err
	}
	var networks networks
	answer, files, err := build(p, &networks)
	if err := errors.Join(err, child.Send(parent, answer, err, files...)); err != nil {
		return err
	}
	child.CloseAll(files)
	var terminal borrowedTerminal
	defer terminal.giveBack()
	for {
		asked, files, err := child.Receive[errand](parent)
		switch {
		case err != nil:
			return nil
		case asked.Sockets != nil:
			files, err = networks.sockets(*asked.Sockets)
			_ = child.Send(parent, struct{}{}, err, files...)
		case asked.Firewall != nil:
			rules, err := firewall.Read(files[0], *asked.Firewall)
			_ = child.Send(parent, rules, err)
		case asked.Terminal != nil:
			terminal, files = borrowedTerminal{files[0], *asked.Terminal}, nil
			_ = child.Send(parent, struct{}{}, nil)
		}
		child.CloseAll(files)
	}
}

func build(p plan, networks *networks) (built, []*os.File, error) {
	tree, err := copyMachine(p)
	if err != nil {
		return built{}, nil, err
	}
	root, err := os.OpenFile("/", unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return built{}, nil, err
	}
	reaperPID, reaperFiles, err := startReaper(settings{ReadOnly: tree.readOnly, Bounding: p.Bounding, Holds: p.Hold != nil})
	if err != nil {
		return built{}, nil, fmt.Errorf("start the lab's inner namespaces: %w", err)
	}
	answer := built{Hidden: tree.hidden, Frozen: tree.frozen}
	if answer.NoIPv6, err = networks.join(reaperPID); err != nil {
		return built{}, nil, fmt.Errorf("make the lab's network (it needs the veth module): %w", err)
	}
	if p.Hold != nil {
		silenceFarNetwork()
	}
	return answer, append([]*os.File{root}, reaperFiles...), nil
}

// startReaper returns the reaper's pid, its link and a pidfd.
func startReaper(s settings) (process.PID, []*os.File, error) {
	status, err := process.PID(os.Getpid()).Status()
	if err != nil {
		return 0, nil, err
	}
	attributes, err := newNamespaces(status)
	if err != nil {
		return 0, nil, err
	}
	var pidfd int
	attributes.Cloneflags |= unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	attributes.PidFD = &pidfd
	reaper, socket, err := child.StartSelf(ReaperRole, attributes)
	if err != nil {
		return 0, nil, explainRefusal(err)
	}
	link, err := child.NewLink(socket)
	if err != nil {
		return 0, nil, err
	}
	defer link.Close()
	if err := child.Send(link, s, nil); err != nil {
		return 0, nil, err
	}
	socket, err = link.File()
	return process.PID(reaper.Pid), []*os.File{socket, os.NewFile(uintptr(pidfd), "pidfd")}, err
}
