// Command gateway-wrapper runs a command in an empty network, with sandcheck's gateway as its only way out.
//
//	gateway-wrapper THREAT-MODEL COMMAND...
//
// Each brokered credential's secret is taken from its variable, where the command finds a
// placeholder. Files and processes are not confined.
package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/sandcheck/sandcheck/internal/supervise/gateway"
	"github.com/sandcheck/sandcheck/threatmodel"
)

const (
	// insideName is the name under which the program runs in the new network.
	insideName = "gateway-wrapper-inside"
	// proxyPort is followed by the brokers' ports.
	proxyPort = 3128
)

func main() {
	var err error
	switch {
	case len(os.Args) < 3:
		err = errors.New("usage: gateway-wrapper THREAT-MODEL COMMAND")
	case os.Args[0] == insideName:
		err = inside(os.Args[1], os.Args[2:])
	default:
		err = outside(os.Args[1], os.Args[2:])
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "gateway-wrapper:", err)
		os.Exit(1)
	}
}

func address(listener int) string { return fmt.Sprintf("127.0.0.1:%d", proxyPort+listener) }

func outside(modelPath string, command []string) error {
	model, err := threatmodel.Load(modelPath, nil)
	if err != nil {
		return err
	}
	config := gateway.Config{Network: model.Network}
	var brokered []threatmodel.Credential
	for _, c := range model.Credentials {
		if c.Broker != nil {
			brokered = append(brokered, c)
			config.Credentials = append(config.Credentials, gateway.Credential{Name: c.Name, Secret: os.Getenv(c.Env), To: *c.Broker})
		}
	}
	g, err := gateway.New(config)
	if err != nil {
		return err
	}
	defer g.Cut()
	environment := append(os.Environ(), "HTTP_PROXY=http://"+address(0), "HTTPS_PROXY=http://"+address(0), "NO_PROXY=127.0.0.1")
	for i, c := range brokered {
		environment = append(environment, c.Env+"="+g.Placeholder(c.Name))
		if variable, path := c.BaseURL(); variable != "" {
			environment = append(environment, variable+"=http://"+address(1+i)+path)
		}
	}
	cmd, listeners, err := start(command, environment, 1+len(brokered))
	if err != nil {
		return err
	}
	err = g.ServeProxy(listeners[0])
	for i, c := range brokered {
		err = errors.Join(err, g.ServeBroker(c.Name, listeners[1+i]))
	}
	if err != nil {
		return err
	}
	return cmd.Wait()
}

// start returns listeners that lie in the command's network.
func start(command, environment []string, count int) (*exec.Cmd, []net.Listener, error) {
	link, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(link[0])
	theirs := os.NewFile(uintptr(link[1]), "link")
	same := func(id int) []syscall.SysProcIDMap {
		return []syscall.SysProcIDMap{{ContainerID: id, HostID: id, Size: 1}}
	}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{insideName, strconv.Itoa(count)}, command...), Env: environment,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNET, UidMappings: same(os.Getuid()), GidMappings: same(os.Getgid()),
			AmbientCaps: []uintptr{unix.CAP_NET_ADMIN}, Pdeathsig: unix.SIGKILL,
		},
	}
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		return nil, nil, err
	}
	listeners := make([]net.Listener, count)
	for i := range listeners {
		if listeners[i], err = receive(link[0]); err != nil {
			return nil, nil, fmt.Errorf("receive a listener: %w", err)
		}
	}
	return cmd, listeners, nil
}

func receive(link int) (net.Listener, error) {
	control := make([]byte, unix.CmsgSpace(4))
	if _, _, _, _, err := unix.Recvmsg(link, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC); err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control)
	if err != nil {
		return nil, err
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(descriptors[0]), "listener")
	defer file.Close()
	return net.FileListener(file)
}

func inside(listeners string, command []string) error {
	const link = 3
	unix.CloseOnExec(link)
	count, err := strconv.Atoi(listeners)
	if err != nil {
		return err
	}
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}); err != nil {
		return fmt.Errorf("bring loopback up: %w", err)
	}
	for i := range count {
		socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		if err := errors.Join(
			unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: proxyPort + i}),
			unix.Listen(socket, unix.SOMAXCONN),
			unix.Sendmsg(link, []byte{0}, unix.UnixRights(socket), nil, 0),
		); err != nil {
			return fmt.Errorf("listen at %s: %w", address(i), err)
		}
	}
	program, err := exec.LookPath(command[0])
	if err != nil {
		return err
	}
	// Capabilities belong to a thread.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return err
	}
	return unix.Exec(program, command, os.Environ())
}
