package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/sandcheck/sandcheck/internal/host/child"
	"github.com/sandcheck/sandcheck/internal/target/docker"
)

// guard is a process that ends a container if its supervisor dies. A lab needs none, as the kernel
// ends that; a container is its engine's child.
type guard struct {
	process *os.Process
	link    *child.Link
}

const guardRole = "sandcheck-guard"

// guardOrder is what the guard needs to find the container.
type guardOrder struct {
	Container, Folder string
	Environment       child.Verbatim
}

// dismissal is the supervisor's word that it has ended in good order.
type dismissal struct{}

// postGuard returns once the guard has reached the engine by itself.
func postGuard(order guardOrder) (*guard, error) {
	// In its own session it outlives a kill of the supervisor's process group, and a closed terminal.
	process, socket, err := child.StartSelf(guardRole, &syscall.SysProcAttr{Setsid: true})
	if err != nil {
		return nil, fmt.Errorf("start the container's guard: %w", err)
	}
	g := &guard{process: process}
	if g.link, err = child.NewLink(socket); err == nil {
		g.link.Timeout = defaultTimeout
		_, _, err = child.Call[struct{}](g.link, order)
	}
	if err != nil {
		_ = process.Kill()
		_, _ = process.Wait()
		return nil, fmt.Errorf("start the container's guard: %w", err)
	}
	return g, nil
}

func (g *guard) dismiss() {
	_ = child.Send(g.link, dismissal{}, nil)
	_ = g.link.Close()
	// A guard that was stopped would never end.
	_ = g.process.Signal(syscall.SIGCONT)
	_, _ = g.process.Wait()
}

// PlayRole does not return if this process was started as a container's guard.
func PlayRole(name string) {
	if name != guardRole || !child.WasStarted() {
		return
	}
	if standGuard() != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func standGuard() error {
	link, err := child.Parent()
	if err != nil {
		return err
	}
	order, _, err := child.Receive[guardOrder](link)
	if err != nil {
		return err
	}
	running, err := docker.Connect(context.Background(), docker.Config{
		Container: order.Container, Environment: order.Environment, Folder: order.Folder, Workspace: order.Folder, Timeout: defaultTimeout,
	})
	if err := errors.Join(err, child.Send(link, struct{}{}, err)); err != nil {
		return err
	}
	defer running.Close()
	if _, _, err := child.Receive[dismissal](link); err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), defaultTimeout)
	defer cancel()
	_, _ = cutNetworks(ctx, running)
	return running.Kill(ctx)
}
