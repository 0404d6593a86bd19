// Command confine runs a command under a seccomp filter, Landlock or both, with no namespace.
//
//	confine [--deny CALL,...] [--action ACTION] [--read PATH,...] [--write PATH,...] [--no-tcp [--tcp-port PORT]] [--scope] -- COMMAND...
//
// It fails where the kernel cannot enforce what was asked.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/landlock-lsm/go-landlock/landlock"
	"golang.org/x/sys/unix"
)

// The first thread must be the one to restrict itself and exec: it alone has the signal for its parent's death.
func init() { runtime.LockOSThread() }

func main() {
	fmt.Fprintln(os.Stderr, "confine:", run())
	os.Exit(125)
}

// run returns only on failure.
func run() error {
	list := func(name, usage string) *[]string {
		items := new([]string)
		flag.Func(name, usage, func(value string) error { *items = append(*items, strings.Split(value, ",")...); return nil })
		return items
	}
	deny := list("deny", "system calls to deny, or clone-user, unshare-user, packet-socket, vsock-socket, mptcp-socket, inet-socket, stream-socket")
	read := list("read", "Landlock: the only folders that may be read")
	write := list("write", "Landlock: the only folders that may be written")
	noTCP := flag.Bool("no-tcp", false, "Landlock: deny TCP")
	port := flag.Uint("tcp-port", 0, "Landlock: the one port that --no-tcp leaves open")
	scope := flag.Bool("scope", false, "Landlock: deny signals and abstract sockets that leave the sandbox")
	action := seccomp.ActionErrno
	flag.Func("action", "what a denied call does: errno, trap, kill_thread or kill_process", action.Unpack)
	if flag.Parse(); flag.NArg() == 0 {
		return errors.New("no command to run")
	}
	program, err := exec.LookPath(flag.Arg(0))
	if err != nil {
		return err
	}

	if len(*read)+len(*write) > 0 {
		err = landlock.V2.RestrictPaths(landlock.RODirs(*read...).IgnoreIfMissing(), landlock.RWDirs(*write...))
	}
	if *noTCP {
		var open []landlock.Rule
		if *port != 0 {
			open = append(open, landlock.ConnectTCP(uint16(*port)))
		}
		err = errors.Join(err, landlock.V4.RestrictNet(open...))
	}
	if *scope {
		err = errors.Join(err, landlock.V6.RestrictScoped())
	}
	if len(*deny) > 0 {
		policy := seccomp.Policy{DefaultAction: seccomp.ActionAllow, Syscalls: []seccomp.SyscallGroup{denied(*deny, action)}}
		err = errors.Join(err, seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Policy: policy}))
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("run %s: %w", program, unix.Exec(program, flag.Args(), os.Environ()))
}

func denied(names []string, action seccomp.Action) seccomp.SyscallGroup {
	when := func(call string, argument uint32, operation seccomp.Operation, value uint64) seccomp.NameWithConditions {
		return seccomp.NameWithConditions{Name: call, Conditions: seccomp.ArgumentConditions{{Argument: argument, Operation: operation, Value: value}}}
	}
	byArgument := map[string][]seccomp.NameWithConditions{
		"clone-user":    {when("clone", 0, seccomp.BitsSet, unix.CLONE_NEWUSER)},
		"unshare-user":  {when("unshare", 0, seccomp.BitsSet, unix.CLONE_NEWUSER)},
		"packet-socket": {when("socket", 0, seccomp.Equal, unix.AF_PACKET)},
		"vsock-socket":  {when("socket", 0, seccomp.Equal, unix.AF_VSOCK)},
		"mptcp-socket":  {when("socket", 2, seccomp.Equal, unix.IPPROTO_MPTCP)},
		"inet-socket":   {when("socket", 0, seccomp.Equal, unix.AF_INET), when("socket", 0, seccomp.Equal, unix.AF_INET6)},
		"stream-socket": {when("socket", 1, seccomp.Equal, unix.SOCK_STREAM)},
	}
	group := seccomp.SyscallGroup{Action: action}
	for _, name := range names {
		if rules, ok := byArgument[name]; ok {
			group.NamesWithCondtions = append(group.NamesWithCondtions, rules...)
		} else {
			group.Names = append(group.Names, name)
		}
	}
	return group
}
